//! The compact encoding of records, and of the values that closures take along.
//!
//! Like other compact serde formats it writes no field names or type tags. Those formats silently misread a type
//! whose `Serialize` and `Deserialize` disagree, which one attribute is enough to cause. Here both sides fold the
//! calls that serde makes into a [`Shape`], and a run of values is accepted only if the two shapes are equal.

mod decoder;
mod encoder;
#[cfg(test)]
mod tests;

use std::any::type_name;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_scheduler::{Error, Result, TaskFailure};

use decoder::Decoder;
pub(crate) use encoder::Encoder;

#[inline(never)]
pub(crate) fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
    let mut encoder = Encoder::default();
    encoder.push(value)?;
    encoder.seal();
    Ok(encoder.into_bytes())
}

#[inline(never)]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    let mut decoder = Decoder::new(bytes);
    T::deserialize(&mut decoder).and_then(|value| decoder.finish().map(|()| value)).map_err(Fault::of::<T>)
}

/// Appends the `count` values of one sealed run. After an error, what was appended must not be used.
pub(crate) fn decode_run<T: DeserializeOwned>(bytes: &[u8], count: usize, out: &mut Vec<T>) -> Result<(), CodecError> {
    let mut decoder = Decoder::new(bytes);
    out.reserve(count);
    for _ in 0..count {
        out.push(T::deserialize(&mut decoder).map_err(Fault::of::<T>)?);
    }
    decoder.finish().map_err(Fault::of::<T>)
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the type `{type_name}` cannot travel between processes: {fault}")]
pub(crate) struct CodecError {
    type_name: &'static str,
    fault: Fault,
}

impl From<CodecError> for Error {
    fn from(error: CodecError) -> Self {
        Self::Encoding(error.to_string())
    }
}

impl From<CodecError> for Box<TaskFailure> {
    fn from(error: CodecError) -> Self {
        TaskFailure::Fatal(error.to_string()).into()
    }
}

/// Boxed twice over so that the `Result` of every serde call fits in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Fault(Box<Box<str>>);

impl Fault {
    #[cold]
    fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(message.to_string().into()))
    }

    #[cold]
    fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(format_args!("{what}; wrap it in `stokehold::Json`"))
    }

    #[cold]
    fn mismatch() -> Self {
        Self::unsupported("it does not read back what it wrote, as with `skip_serializing` or `skip_deserializing`")
    }

    fn of<T>(self) -> CodecError {
        CodecError { type_name: type_name::<T>(), fault: self }
    }
}

impl serde::ser::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

/// The kinds of call that serde makes.
#[derive(Clone, Copy)]
enum Kind {
    Bool = 1,
    Byte,
    SignedByte,
    Unsigned,
    Signed,
    Wide,
    SignedWide,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    Option,
    Seq,
    Map,
    Variant,
    End,
}

/// Fingerprints of the calls and of the struct fields behind a run of values.
#[derive(Clone, Copy, Default)]
struct Shape {
    calls: u32,
    fields: u32,
}

impl Shape {
    #[inline]
    fn call(&mut self, kind: Kind) {
        self.calls = Self::fold(self.calls, kind as u32);
    }

    #[inline]
    fn field(&mut self, name: &str) {
        let name = name.bytes().fold(0u32, |sum, byte| sum.rotate_left(5) ^ u32::from(byte));
        self.fields = Self::fold(self.fields, name);
    }

    #[inline]
    fn fold(state: u32, value: u32) -> u32 {
        (state.rotate_left(5) ^ value).wrapping_mul(0x9e37_79b9)
    }
}
