//! Moving records from map tasks to reducers. A map task's output is one block with a section per reducer.

mod combiner;
mod merge;
mod order;
mod run;
mod sorter;
mod table;
mod writer;

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

pub(crate) use combiner::{Combiner, Reducer};
pub(crate) use order::{ByComparator, ByHash, Natural, Order};
pub(crate) use sorter::{Sorted, Sorter};
pub(crate) use writer::ShuffleWriter;

use crate::block::{BlockId, BlockLocation, BlockSummary, ReadError, Sections};
use crate::data::Data;
use crate::ids::{ShuffleId, TaskId};
use crate::plan::{Stream, TaskContext};
use crate::report::meter;
use crate::scheduler::{TaskFailure, TaskResult};

/// Where one map task's output is, and what is in it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MapStatus {
    pub location: BlockLocation,
    pub task: TaskId,
    pub size: u64,
    /// Covers which records went to which reducer, in which order.
    pub digest: u64,
    /// A bit per reducer, set if it has records here.
    occupied: Bytes,
}

impl MapStatus {
    pub fn new(location: BlockLocation, task: TaskId, block: &BlockSummary) -> Self {
        let byte = |bits: &[bool]| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
        let occupied = block.occupied.chunks(8).map(byte).collect();
        Self { location, task, size: block.size, digest: block.digest, occupied }
    }

    pub fn has_records_for(&self, reducer: usize) -> bool {
        self.occupied[reducer / 8] >> (reducer % 8) & 1 == 1
    }
}

/// Equal in every process of one executable.
#[inline]
fn fixed_hash(key: &impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

#[inline]
pub(crate) fn partition_by_hash(key: &impl Hash, partitions: usize) -> usize {
    ((u128::from(fixed_hash(key)) * partitions as u128) >> 64) as usize
}

/// One reducer's records from every map task, in map order so that a rerun merges them the same way.
pub(crate) struct ShuffleReader<'a> {
    task: &'a TaskContext<'a>,
    sections: Sections<'a>,
}

impl<'a> ShuffleReader<'a> {
    pub fn open(
        task: &'a TaskContext<'a>,
        shuffle: ShuffleId,
        maps: &[Arc<MapStatus>],
        reducer: usize,
    ) -> TaskResult<Self> {
        let maps = maps.iter().filter(|map| map.has_records_for(reducer));
        let blocks = maps.map(|map| (&map.location, BlockId::MapOutput(shuffle, map.task))).collect();
        Ok(Self { task, sections: task.blocks.fetch(blocks, reducer) })
    }
}

impl<T: Data> Stream<T> for ShuffleReader<'_> {
    fn fill(&mut self, out: &mut Vec<T>) -> TaskResult<()> {
        self.task.check_killed()?;
        self.sections.read_chunk(out)?;
        meter::count(|task| task.records_read += out.len() as u64);
        Ok(())
    }
}

impl From<ReadError> for TaskFailure {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Unavailable { executor, cause } => Self::FetchFailed { executor, cause: cause.to_string() },
            ReadError::Codec(error) => error.into(),
        }
    }
}
