//! Sends code to another process by naming it. All the `unsafe` that this takes is here.
//!
//! # Why this is sound
//!
//! A shipped closure is the offset of a monomorphized [`Decoder`] in the executable, followed by the value that the
//! closure takes along. In any process of the same executable, that offset leads to the same function.
//!
//! - Every decoder has the one type `Decoder`. What it returns is downcast, so a plan that is wired wrongly is an error
//!   and not undefined behaviour.
//! - An offset comes only from this process's own bytes, or from checksummed frames of a peer that has proved the
//!   application's secret and the same executable. Such a peer is as trusted as the binary.
//! - As a last guard, an address outside the executable's code is refused.
//!
//! The closure has size zero and is `Copy`. It is made only by code that was instantiated for its type, which was
//! shipped because the driver held a value of that type. Making another is what `Copy` permits.

mod variables;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stokehold_runtime::{TaskResult, code_address, code_offset};
use stokehold_scheduler::{Result, Shipped, TaskFailure, VariableKind};

pub(crate) use variables::{BROADCASTS, serialize_handle};
use variables::{named_by, note};

use crate::codec::{self, CodecError};
use crate::data::{Closure, Data};

pub(crate) type Value = Arc<dyn Any + Send + Sync>;
type Received = Box<dyn Any + Send + Sync>;
type Decoder = fn(&[u8]) -> Result<Received, CodecError>;

pub(crate) struct Code<F>(PhantomData<F>);

impl<F: Closure> Code<F> {
    /// Public methods name this themselves, so that the compiler points at the caller's line.
    pub const CAPTURES_NOTHING: () = assert!(
        size_of::<F>() == 0,
        "a closure that runs on executors cannot capture variables or be a function pointer; \
         pass the value instead: `rdd.with(limit).filter(|limit, n| n > limit)`"
    );
}

/// Packs a closure that captures nothing, with the value that it is given first. It arrives as a [`Remote<A, R>`].
pub(crate) fn ship<W: Data, A: 'static, R: 'static, F: Fn(Arc<W>, &A) -> R + Closure>(
    value: &W,
    _: F,
) -> Result<Shipped> {
    fn call<W: Data, A, R, F: Fn(Arc<W>, &A) -> R + Closure>(value: &Value, argument: &A) -> R {
        assert!(size_of::<F>() == 0, "only a closure that captures nothing can be shipped");
        // SAFETY: `F` has no bytes to get wrong, is `Copy`, and the driver held a value of it.
        let closure: F = unsafe { std::mem::zeroed() };
        closure(downcast(value), argument)
    }
    fn decoder<W: Data, A: 'static, R: 'static, F: Fn(Arc<W>, &A) -> R + Closure>(
        bytes: &[u8],
    ) -> Result<Received, CodecError> {
        Remote::decode(bytes, decode_shared::<W>, call::<W, A, R, F>)
    }
    pack(value, decoder::<W, A, R, F>)
}

#[inline(never)]
fn pack<W: Data>(value: &W, decoder: Decoder) -> Result<Shipped> {
    fn pack_encoded(encode: &dyn Fn() -> Result<Vec<u8>, CodecError>, decoder: Decoder) -> Result<Shipped> {
        let (value, variables) = named_by(encode);
        let accumulators = variables.iter().filter(|variable| matches!(variable.kind, VariableKind::Accumulator(_)));
        let accumulators = accumulators.map(|variable| variable.id).collect();
        let bytes = [&code_offset(decoder as usize).to_ne_bytes()[..], &value?].concat().into();
        Ok(Shipped { bytes, accumulators, variables, ..Shipped::default() })
    }
    pack_encoded(&|| codec::encode(value), decoder)
}

pub(crate) fn decode_shared<W: Data>(bytes: &[u8]) -> Result<Value, CodecError> {
    Ok(Arc::new(codec::decode::<W>(bytes)?))
}

#[inline(never)]
pub(crate) fn downcast<W: Data>(value: &Value) -> Arc<W> {
    Arc::clone(value).downcast().expect("a value is decoded as the type that it is used as")
}

/// A closure that has arrived, with its value.
pub(crate) struct Remote<A, R> {
    value: Value,
    call: fn(&Value, &A) -> R,
}

impl<A: 'static, R: 'static> Remote<A, R> {
    pub fn receive(bytes: &[u8]) -> TaskResult<Self> {
        let (offset, value) = bytes.split_first_chunk().ok_or_else(miswired)?;
        let outside =
            || TaskFailure::Fatal("the plan names code outside this executable; link operators statically".into());
        let address = code_address(isize::from_ne_bytes(*offset)).ok_or_else(outside)?;
        // SAFETY: the offset was taken from a `Decoder` in this same executable, as the module's notes argue.
        let decoder = unsafe { std::mem::transmute::<*const (), Decoder>(std::ptr::with_exposed_provenance(address)) };
        decoder(value)?.downcast().map(|remote| *remote).map_err(|_| miswired())
    }

    #[inline(never)]
    fn decode(
        bytes: &[u8],
        decode: fn(&[u8]) -> Result<Value, CodecError>,
        call: fn(&Value, &A) -> R,
    ) -> Result<Received, CodecError> {
        Ok(Box::new(Self { value: decode(bytes)?, call }))
    }

    pub fn call(&self, argument: &A) -> R {
        (self.call)(&self.value, argument)
    }
}

pub(crate) fn miswired() -> Box<TaskFailure> {
    TaskFailure::Fatal("the plan's operators do not fit together, which is a bug in stokehold".into()).into()
}

/// A shipped closure that makes an `R`, as a part of another closure's value. This is how an operator that is compiled
/// once takes along the few pieces that depend on the user's types.
pub(crate) struct Maker<R>(pub Shipped, PhantomData<fn() -> R>);

impl<R: 'static> Maker<R> {
    pub fn new<W: Data>(value: &W, make: impl Fn(Arc<W>, &()) -> R + Closure) -> Result<Self> {
        ship(value, make).map(Self::from)
    }

    pub fn make(&self) -> TaskResult<R> {
        Ok(Remote::receive(&self.0.bytes)?.call(&()))
    }
}

impl<R> From<Shipped> for Maker<R> {
    fn from(shipped: Shipped) -> Self {
        Self(shipped, PhantomData)
    }
}

impl<R> Clone for Maker<R> {
    fn clone(&self) -> Self {
        self.0.clone().into()
    }
}

impl<R> Serialize for Maker<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.variables.iter().for_each(|variable| _ = note(variable));
        self.0.bytes.serialize(serializer)
    }
}

impl<'de, R> Deserialize<'de> for Maker<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Bytes::deserialize(deserializer).map(|bytes| Shipped { bytes, ..Shipped::default() }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_arrives_through_its_own_decoder() {
        let shipped = Maker::new(&7u32, |number, ()| *number).unwrap();
        let arrived: Maker<u32> = codec::decode(&codec::encode(&shipped).unwrap()).unwrap();
        assert_eq!(arrived.make().unwrap(), 7u32);
    }

    #[test]
    fn an_offset_outside_the_code_is_refused() {
        let heap = Box::new(0u8);
        let offset = code_offset(&raw const *heap as usize);
        let error = Remote::<(), ()>::receive(&offset.to_ne_bytes()).err().unwrap().to_string();
        assert!(error.contains("outside this executable"), "{error}");
    }
}
