//! Sends code to another process by naming it. All the `unsafe` that this takes is here.
//!
//! # Why this is sound
//!
//! A [`Shipped`] value holds the distance from [`anchor`] to a monomorphized decoder. The loader moves an executable
//! as one piece, so in any process of the same executable that distance leads to the same function.
//!
//! - Every decoder has the one type [`Decoder`], and [`Shipped::new`] accepts nothing else. What it returns is
//!   downcast, so a plan that is wired wrongly is an error and not undefined behaviour.
//! - A `Shipped` is decoded only from this process's own bytes, or from checksummed frames of a peer that has proved
//!   the application's secret and the same [`executable_identity`]. Such a peer is as trusted as the binary.
//! - As a last guard, an address outside the executable's code is refused.
//!
//! A [`Code`] is a closure of size zero that is `Copy`. It is decoded only by a decoder instantiated for its type,
//! which was shipped because the driver held a value of that type. Making another is what `Copy` permits.

use std::any::Any;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::sync::Arc;

use aws_lc_rs::digest;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{self, CodecError};
use crate::data::Closure;
use crate::ids::VariableId;
use crate::shared::{Variable, VariableKind};

pub(crate) type Received = Box<dyn Any + Send + Sync>;
type Decoder = fn(&[u8]) -> Result<Received, CodecError>;

/// Neither generic nor inlined, so it has exactly one address.
#[inline(never)]
fn anchor() -> usize {
    std::hint::black_box(anchor as fn() -> usize as usize)
}

/// A value together with the code that decodes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shipped {
    offset: isize,
    fields: Bytes,
    pub(super) accumulators: Vec<VariableId>,
    /// On the driver, the broadcasts and accumulators that the value names.
    #[serde(skip)]
    pub(super) variables: Vec<Arc<Variable>>,
}

impl Shipped {
    pub fn new(value: &impl Serialize, decoder: Decoder) -> Result<Self, CodecError> {
        let offset = (decoder as usize).wrapping_sub(anchor()) as isize;
        let (fields, variables) = Variable::named_by(|| codec::encode(value));
        let accumulators = variables.iter().filter(|variable| matches!(variable.kind, VariableKind::Accumulator(_)));
        let accumulators = accumulators.map(|variable| variable.id).collect();
        Ok(Self { offset, fields: fields?.into(), accumulators, variables })
    }

    pub fn receive(&self) -> Result<Received, String> {
        let address = anchor().wrapping_add_signed(self.offset);
        if !image::holds_code_at(address) {
            return Err("the plan names code outside this executable; link operators statically".into());
        }
        // SAFETY: `offset` was taken from a `Decoder` in this same executable, as the module's notes argue.
        let decoder = unsafe { std::mem::transmute::<*const (), Decoder>(std::ptr::with_exposed_provenance(address)) };
        decoder(&self.fields).map_err(|error| error.to_string())
    }
}

/// A closure that captures nothing, and so is encoded as nothing.
#[derive(Clone, Copy)]
pub(crate) struct Code<F>(F);

impl<F: Closure> Code<F> {
    /// Public methods name this themselves, so that the compiler points at the caller's line.
    pub const CAPTURES_NOTHING: () = assert!(
        size_of::<F>() == 0,
        "a closure that runs on executors cannot capture variables or be a function pointer; \
         pass the value instead: `rdd.with(limit).filter(|limit, n| n > limit)`"
    );

    pub fn new(closure: F) -> Self {
        Self(closure)
    }
}

impl<F> Deref for Code<F> {
    type Target = F;

    #[inline]
    fn deref(&self) -> &F {
        &self.0
    }
}

impl<F> Serialize for Code<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit()
    }
}

impl<'de, F: Closure> Deserialize<'de> for Code<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        assert_eq!(size_of::<F>(), 0, "only a closure that captures nothing can be shipped");
        // SAFETY: `F` has no bytes to get wrong, is `Copy`, and the driver held a value of it.
        <()>::deserialize(deserializer).map(|()| Self(unsafe { std::mem::zeroed() }))
    }
}

/// Equal in two processes only if they run the same executable: the linker's build id, or else the file's SHA-256.
pub(crate) fn executable_identity() -> io::Result<[u8; 32]> {
    let mut hash = digest::Context::new(&digest::SHA256);
    if let Some(id) = image::build_id() {
        hash.update(id);
    } else {
        let mut file = File::open(std::env::current_exe()?)?;
        let mut buffer = vec![0; 1 << 16];
        while let read @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..read]);
        }
    }
    hash.finish().as_ref().try_into().map_err(io::Error::other)
}

#[cfg(target_os = "linux")]
mod image {
    use std::ffi::{c_int, c_void};
    use std::ops::Range;
    use std::sync::LazyLock;

    const NT_GNU_BUILD_ID: usize = 3;

    /// The loaded object that holds the anchor.
    #[derive(Default)]
    struct Image {
        code: Vec<Range<usize>>,
        build_id: Option<Vec<u8>>,
    }

    static IMAGE: LazyLock<Image> = LazyLock::new(|| {
        let mut image = Image::default();
        // SAFETY: `visit` expects a pointer to an `Image`, and this one outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut image).cast()) };
        image
    });

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, image: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `image` is the pointer given above.
        let (info, image) = unsafe { (&*info, &mut *image.cast::<Image>()) };
        // SAFETY: the description points at that many program headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segments = |kind, flag| {
            headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flag != 0).map(|header| {
                let start = (info.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
                start..start + header.p_memsz as usize
            })
        };
        if !segments(libc::PT_LOAD, libc::PF_X).any(|code| code.contains(&super::anchor())) {
            return 0;
        }
        image.code = segments(libc::PT_LOAD, libc::PF_X).collect();
        image.build_id = segments(libc::PT_NOTE, libc::PF_R).find_map(|notes| {
            segments(libc::PT_LOAD, libc::PF_R).find(|load| load.start <= notes.start && notes.end <= load.end)?;
            // SAFETY: the notes lie inside a readable, loaded segment, as just checked.
            find_build_id(unsafe { std::slice::from_raw_parts(notes.start as *const u8, notes.len()) })
        });
        1
    }

    fn find_build_id(mut notes: &[u8]) -> Option<Vec<u8>> {
        loop {
            let mut word = || Some(u32::from_ne_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
            let (name_len, id_len, kind) = (word()?, word()?, word()?);
            let name = notes.split_off(..name_len.next_multiple_of(4))?;
            let id = notes.split_off(..id_len.next_multiple_of(4))?;
            if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
                return Some(id.to_vec());
            }
        }
    }

    pub fn holds_code_at(address: usize) -> bool {
        IMAGE.code.iter().any(|code| code.contains(&address))
    }

    pub fn build_id() -> Option<&'static [u8]> {
        IMAGE.build_id.as_deref()
    }
}

/// Elsewhere the loader tells only which object an address belongs to.
#[cfg(not(target_os = "linux"))]
mod image {
    fn object_at(address: usize) -> Option<usize> {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` accepts any address, and has filled `info` when it returns non-zero.
        unsafe { (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase as usize) }
    }

    pub fn holds_code_at(address: usize) -> bool {
        object_at(address).is_some_and(|object| Some(object) == object_at(super::anchor()))
    }

    pub fn build_id() -> Option<&'static [u8]> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_number(bytes: &[u8]) -> Result<Received, CodecError> {
        Ok(Box::new(codec::decode::<u32>(bytes)?))
    }

    #[test]
    fn a_value_arrives_through_its_own_decoder() {
        let shipped = Shipped::new(&7u32, decode_number).unwrap();
        let arrived: Shipped = codec::decode(&codec::encode(&shipped).unwrap()).unwrap();
        assert_eq!(arrived.receive().unwrap().downcast_ref(), Some(&7u32));
    }

    #[test]
    fn an_offset_outside_the_code_is_refused() {
        let heap = Box::new(0u8);
        let offset = (&raw const *heap as usize).wrapping_sub(anchor()) as isize;
        let error = Shipped { offset, ..Shipped::new(&0u32, decode_number).unwrap() }.receive().unwrap_err();
        assert!(error.contains("outside this executable"), "{error}");
    }
}
