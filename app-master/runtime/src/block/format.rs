//! The bytes of a block, which is made of [chunks](super::chunk) and an [index](super::index).
//!
//! ```text
//! block   = section* index
//! section = chunk+                     one with no records is left out, also from the index
//! ```
//!
//! A checksum is seeded with its chunk's block, section and place, and a section must reach a `last` chunk. So a
//! wrong index or a short file is caught as surely as a flipped bit.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use stokehold_scheduler::{BlockId, BlockSummary, TaskFailure};
use twox_hash::XxHash3_64;

use super::chunk::{Chunk, Framer, RecordTooLarge};
use super::index;
use super::store::{BlockStore, NewBlock};
use crate::failure::TaskResult;

pub(super) fn seed(block: BlockId, section: usize, chunk: u64) -> u64 {
    FixedState::default().hash_one((block, section, chunk))
}

/// Writes a block's sections in order.
pub struct BlockWriter {
    block: NewBlock,
    occupied: Vec<u32>,
    /// Where each of those starts.
    boundaries: Vec<u64>,
    digest: u64,
    /// Of the current section.
    chunks: u64,
    framer: Framer,
    pub records: u64,
    /// The size of the records before compression.
    pub raw_size: u64,
}

impl BlockWriter {
    pub fn new(store: &Arc<BlockStore>, id: BlockId) -> Self {
        let (occupied, boundaries, digest, chunks, framer, records, raw_size) = Default::default();
        Self { block: store.create(id), occupied, boundaries, digest, chunks, framer, records, raw_size }
    }

    /// The sections before this one are ended, and stay empty if they got no chunk.
    pub fn write(&mut self, section: usize, chunk: Chunk) -> TaskResult<()> {
        let last = self.occupied.last().map(|&last| last as usize);
        assert!(last <= Some(section), "sections are written in order");
        if last < Some(section) {
            self.occupied.push(section as u32);
            self.boundaries.push(self.block.len());
            self.chunks = 0;
        }
        let place = FixedState::default().hash_one((self.digest, section, chunk.records));
        self.digest = XxHash3_64::oneshot_with_seed(place, chunk.raw);
        self.raw_size += chunk.raw.len() as u64;
        self.records += u64::from(chunk.records);
        let framed = self.framer.frame(chunk, seed(self.block.id, section, self.chunks))?;
        self.chunks += 1;
        self.block.write(framed)
    }

    /// The sections written so far, with no index, if they are at most `limit` bytes.
    pub fn take_if_small(&mut self, limit: usize) -> Option<Vec<u8>> {
        self.block.take_if_small(limit)
    }

    pub fn store(mut self) -> TaskResult<BlockSummary> {
        self.boundaries.push(self.block.len());
        self.block.write(&index::encode(&self.boundaries))?;
        let size = self.block.len();
        self.block.store().map(|()| BlockSummary {
            size,
            records: self.records,
            digest: self.digest,
            occupied: self.occupied,
        })
    }
}

impl From<RecordTooLarge> for Box<TaskFailure> {
    fn from(_: RecordTooLarge) -> Self {
        TaskFailure::Fatal("a record is over 4 GiB".into()).into()
    }
}
