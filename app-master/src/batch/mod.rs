//! Records travel between operators in batches. A batch is a `Vec`, which most of the library sees without its type.
//!
//! Users pay for generic code each time that they build their job. So only the loops over records are generic, and all
//! else is compiled once, against the traits here.

mod chunks;
mod limit;
mod stream;

use std::any::Any;
use std::ops::Range;

use stokehold_runtime::Chunk;

pub(crate) use chunks::{Chunker, fills_a_chunk};
pub(crate) use limit::{BATCH, BatchLimit, fill_batch, fills_a_batch};
pub(crate) use stream::{OneByOne, Stream};

use crate::codec::{self, CodecError, Encoder};
use crate::data::Data;
use crate::footprint::heap_size;

/// A `Vec` of any type of record.
pub(crate) trait AnyBatch: Any {
    fn len(&self) -> usize;
    fn clear(&mut self);
}

impl<T: 'static> AnyBatch for Vec<T> {
    fn len(&self) -> usize {
        self.len()
    }

    fn clear(&mut self) {
        self.clear();
    }
}

#[inline(never)]
pub(crate) fn typed<T: 'static>(batch: &mut dyn AnyBatch) -> &mut Vec<T> {
    <dyn Any>::downcast_mut(batch).expect("an operator is given the type of record that its parent makes")
}

/// A batch that can leave its task. It is a trait of its own so that other records need no encoder and decoder
/// compiled.
pub(crate) trait DataBatch: AnyBatch {
    fn encode(&self, record: usize, encoder: &mut Encoder) -> Result<(), CodecError>;

    /// Appends the records of a chunk.
    fn decode(&mut self, chunk: Chunk) -> Result<(), CodecError>;

    /// The memory that those records take, with what they own.
    fn weight(&self, records: Range<usize>) -> usize;

    /// Moves the records to the end of `other`.
    fn move_to(&mut self, other: &mut dyn AnyBatch);
}

impl<T: Data> DataBatch for Vec<T> {
    fn encode(&self, record: usize, encoder: &mut Encoder) -> Result<(), CodecError> {
        encoder.push(&self[record])
    }

    fn decode(&mut self, chunk: Chunk) -> Result<(), CodecError> {
        codec::decode_run(chunk.raw, chunk.records.into(), self)
    }

    fn weight(&self, records: Range<usize>) -> usize {
        let mut bytes = 0;
        for record in &self[records] {
            bytes += size_of::<T>() + heap_size(record);
        }
        bytes
    }

    fn move_to(&mut self, other: &mut dyn AnyBatch) {
        match typed(other) {
            empty if empty.is_empty() => std::mem::swap(self, empty),
            other => other.append(self),
        }
    }
}

/// Stands for a type of record, in code that is not generic.
pub(crate) type NewBatch = fn() -> Box<dyn DataBatch>;

pub(crate) fn new_batch<T: Data>() -> Box<dyn DataBatch> {
    Box::new(Vec::<T>::new())
}
