//! The bytes of a block, which is made of [chunks](super::chunk) and an [index](super::index).
//!
//! ```text
//! block   = section* index
//! section = chunk*                     nothing, if it has no records
//! ```
//!
//! A checksum is seeded with its chunk's block, section and place, and a section must reach a `last` chunk. So a
//! wrong index or a short file is caught as surely as a flipped bit.

use std::hash::BuildHasher;
use std::io::{self, BufRead};

use foldhash::quality::FixedState;
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use super::chunk::{Chunk, Framer, RecordTooLarge, Verifier};
use super::store::{BlockStore, NewBlock};
use super::{BlockId, index};
use crate::codec::{self, CodecError, Encoder};
use crate::scheduler::{TaskFailure, TaskResult};

const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_RECORDS: u16 = 4096;

fn seed(block: BlockId, section: usize, chunk: u64) -> u64 {
    FixedState::default().hash_one((block, section, chunk))
}

pub(crate) struct BlockSummary {
    pub size: u64,
    /// Equal for two blocks with the same records in the same places, whichever tasks wrote them.
    pub digest: u64,
    /// Whether each section has records.
    pub occupied: Vec<bool>,
}

/// Writes a block's sections in order.
pub(crate) struct BlockWriter<'a> {
    id: BlockId,
    block: NewBlock<'a>,
    sections: usize,
    boundaries: Vec<u64>,
    digest: u64,
    encoder: Encoder,
    records: u16,
    chunks: u64,
    raw_len: u64,
    /// How many records the finished chunks hold.
    pub written: u64,
    framer: Framer,
}

impl<'a> BlockWriter<'a> {
    pub fn new(store: &'a BlockStore, id: BlockId, sections: usize) -> Self {
        let block = store.create(id);
        let (boundaries, encoder, framer) = (vec![0], Encoder::default(), Framer::default());
        Self {
            id,
            block,
            sections,
            boundaries,
            digest: 0,
            encoder,
            records: 0,
            chunks: 0,
            raw_len: 0,
            written: 0,
            framer,
        }
    }

    /// The encoded size of the records so far, before compression.
    pub fn raw_len(&self) -> u64 {
        self.raw_len + self.encoder.len() as u64
    }

    pub fn sections(&self) -> usize {
        self.sections
    }

    #[inline]
    pub fn push<T: Serialize>(&mut self, record: &T) -> TaskResult<()> {
        if fills_a_chunk(self.records, self.encoder.len()) {
            self.write_chunk(false)?;
        }
        self.records += 1;
        Ok(self.encoder.push(record)?)
    }

    pub fn end_section(&mut self) -> TaskResult<()> {
        if self.records > 0 {
            self.write_chunk(true)?;
        }
        self.chunks = 0;
        self.boundaries.push(self.block.len());
        Ok(())
    }

    fn write_chunk(&mut self, last: bool) -> TaskResult<()> {
        let (mut encoder, records) = (std::mem::take(&mut self.encoder), std::mem::take(&mut self.records));
        self.push_chunk(encoder.seal(), records, last)?;
        encoder.clear();
        self.encoder = encoder;
        Ok(())
    }

    /// Adds a sealed run of records that were encoded elsewhere. A section is written either this way or by `push`.
    pub fn push_chunk(&mut self, raw: &[u8], records: u16, last: bool) -> TaskResult<()> {
        let section = self.boundaries.len() - 1;
        let place = FixedState::default().hash_one((self.digest, section, records));
        self.digest = XxHash3_64::oneshot_with_seed(place, raw);
        self.raw_len += raw.len() as u64;
        self.written += u64::from(records);
        let chunk = self.framer.frame(raw, records, last, seed(self.id, section, self.chunks))?;
        self.chunks += 1;
        self.block.write(chunk)
    }

    /// Ends the sections that are still open. The block has no index yet: see [`Self::store`].
    pub fn end(&mut self) -> TaskResult<()> {
        while self.boundaries.len() <= self.sections {
            self.end_section()?;
        }
        Ok(())
    }

    /// The sections written so far, if they are at most `limit` bytes.
    pub fn take_if_small(&mut self, limit: usize) -> Option<Vec<u8>> {
        self.block.take_if_small(limit)
    }

    pub fn store(mut self) -> TaskResult<BlockSummary> {
        self.end()?;
        self.block.write(&index::encode(&self.boundaries))?;
        let size = self.block.len();
        let occupied = self.boundaries.windows(2).map(|bounds| bounds[0] < bounds[1]).collect();
        self.block.store().map(|()| BlockSummary { size, digest: self.digest, occupied })
    }
}

/// Whether a run of records has reached the size of a chunk.
#[inline]
pub(crate) fn fills_a_chunk(records: u16, bytes: usize) -> bool {
    records == CHUNK_RECORDS || bytes >= CHUNK_BYTES
}

impl From<RecordTooLarge> for TaskFailure {
    fn from(_: RecordTooLarge) -> Self {
        Self::Fatal("a record is over 4 GiB".into())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChunkError {
    #[error(transparent)]
    Damaged(#[from] io::Error),
    #[error(transparent)]
    Codec(#[from] CodecError),
}

/// Decodes sections chunk by chunk, reusing its buffers.
#[derive(Default)]
pub(crate) struct SectionReader {
    chunks: u64,
    verifier: Verifier,
}

impl SectionReader {
    /// Appends the records of the next chunk, of which there is at least one. True if that ended the section.
    pub fn read_chunk<T: DeserializeOwned>(
        &mut self,
        block: BlockId,
        section: usize,
        source: &mut dyn BufRead,
        out: &mut Vec<T>,
    ) -> Result<bool, ChunkError> {
        let last = self.read_seeded(seed(block, section, self.chunks), source, out)?;
        self.chunks = if last { 0 } else { self.chunks + 1 };
        Ok(last)
    }

    /// The same for a chunk outside any block, given the seed that it was framed with.
    pub fn read_seeded<T: DeserializeOwned>(
        &mut self,
        seed: u64,
        source: &mut dyn BufRead,
        out: &mut Vec<T>,
    ) -> Result<bool, ChunkError> {
        let Chunk { raw, records, last } = self.verifier.read(seed, source)?;
        codec::decode_run(raw, records.into(), out)?;
        Ok(last)
    }
}
