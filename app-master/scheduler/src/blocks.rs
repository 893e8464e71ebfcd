//! The names and places of blocks: what a task leaves on its executor for others to fetch.

use std::net::Ipv6Addr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::{CacheId, ExecutorId, ShuffleId, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum BlockId {
    MapOutput(ShuffleId, TaskId),
    Result(TaskId),
    /// One partition of a persisted RDD.
    Cached(CacheId, usize),
    /// A spool that only its own task reads.
    Private,
}

/// What one map task wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OutputId {
    pub shuffle: ShuffleId,
    pub task: TaskId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockLocation {
    pub executor: ExecutorId,
    /// Its `host:port`, or `None` for the executor inside a local driver.
    pub address: Option<Arc<str>>,
}

/// A node's agent, as the holder of the map outputs of executors that have left.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Keeper {
    /// Its `host:port`.
    pub address: Arc<str>,
    /// The pin of the key with which it serves TLS.
    pub key: [u8; 32],
}

pub fn authority(host: &str, port: u16) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Where `Rdd::persist` keeps partitions. At every level they are encoded and compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StorageLevel {
    /// In the executors' memory. A partition that does not fit, or is evicted, is computed again when it is needed.
    Memory,
    /// In memory, and on the executor's disk for a partition that does not fit or is evicted.
    MemoryAndDisk,
    /// On the executors' disks.
    Disk,
}

/// What the driver is told with the next status update.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CacheNews {
    Stored { cache: CacheId, partition: usize, size: u64 },
    Dropped { cache: CacheId, partition: usize },
}
