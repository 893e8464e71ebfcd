//! JSON lines: one value on each line.

mod members;
mod read;
mod write;

pub use read::{open, sample_binding};
#[cfg(feature = "csv")]
pub(crate) use write::with_types;
pub use write::writer;
