//! From batches to the chunks that the runtime moves, and back.

use stokehold_runtime::{Chunk, ChunkReader, TaskResult};

use super::stream::Stream;
use super::{DataBatch, NewBatch};
use crate::codec::Encoder;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_RECORDS: u16 = 4096;

/// Whether a run of records has reached the size of a chunk.
pub(crate) fn fills_a_chunk(records: u16, bytes: usize) -> bool {
    records == CHUNK_RECORDS || bytes >= CHUNK_BYTES
}

/// Cuts the records of one section into chunks.
#[derive(Default)]
pub(crate) struct Chunker {
    encoder: Encoder,
    records: u16,
    written: u64,
}

type Write<'a> = &'a mut dyn FnMut(Chunk) -> TaskResult<()>;

impl Chunker {
    /// Takes the first `count` records of `batch`. A full chunk is written once a record follows it.
    pub fn push(&mut self, batch: &dyn DataBatch, count: usize, write: Write) -> TaskResult<()> {
        for record in 0..count {
            if fills_a_chunk(self.records, self.encoder.len()) {
                self.end_chunk(false, write)?;
            }
            self.records += 1;
            batch.encode(record, &mut self.encoder)?;
        }
        Ok(())
    }

    /// The encoded size of the records so far.
    pub fn size(&self) -> u64 {
        self.written + self.encoder.len() as u64
    }

    pub fn finish(mut self, write: Write) -> TaskResult<()> {
        if self.records > 0 { self.end_chunk(true, write) } else { Ok(()) }
    }

    fn end_chunk(&mut self, last: bool, write: Write) -> TaskResult<()> {
        let raw = self.encoder.seal();
        self.written += raw.len() as u64;
        write(Chunk { raw, records: std::mem::take(&mut self.records), last })?;
        self.encoder.clear();
        Ok(())
    }
}

impl Stream {
    /// A batch for each chunk.
    pub fn decoded(mut chunks: ChunkReader, new_batch: NewBatch) -> Self {
        let mut batch = new_batch();
        Self::untyped(move |out| {
            if let Some(chunk) = chunks.read()? {
                batch.decode(chunk)?;
                batch.move_to(out);
            }
            Ok(())
        })
    }
}
