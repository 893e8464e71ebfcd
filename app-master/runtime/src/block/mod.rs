//! Blocks: what a task leaves on its executor for others to fetch.

mod cache;
mod chunk;
mod client;
mod format;
mod index;
mod kept;
#[cfg(test)]
mod properties;
mod server;
mod share;
mod spool;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use cache::{CacheNews, Lookup};
pub(crate) use chunk::Framer;
pub(crate) use client::{BlockClient, ReadError, Sections};
pub(crate) use format::{BlockSummary, BlockWriter, ChunkError, SectionReader, fills_a_chunk};
pub(crate) use kept::{Keeper, KeeperClient};
pub(crate) use server::serve;
pub(crate) use spool::{Replay, Spool, SpoolWriter};
pub(crate) use store::BlockStore;

use crate::ids::{CacheId, ExecutorId, ShuffleId, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum BlockId {
    MapOutput(ShuffleId, TaskId),
    Result(TaskId),
    /// One partition of a persisted RDD.
    Cached(CacheId, usize),
    /// A [`Spool`] that only its own task reads.
    Private,
}

/// What one map task wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct OutputId {
    pub shuffle: ShuffleId,
    pub task: TaskId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BlockLocation {
    pub executor: ExecutorId,
    /// Its `host:port`, or `None` for the executor inside a local driver.
    pub address: Option<Arc<str>>,
}

/// Asks for the same section of several blocks.
#[derive(Serialize, Deserialize)]
struct FetchRequest {
    blocks: Vec<BlockId>,
    section: usize,
    /// How much of the first block's section came before an earlier connection broke.
    skip: u64,
}

/// Comes before the bytes of each section.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Heading {
    /// What is skipped counts too.
    length: u64,
    /// Tells a cached partition from a later one that was computed in its place, which may differ.
    edition: u64,
}

/// Sent per block, in order, or else why there is none.
type FetchReply = Result<Heading, String>;
