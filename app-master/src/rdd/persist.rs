//! Keeping an RDD's records, so that later jobs need not compute them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Rdd;
use crate::data::Data;
use crate::scheduler::Event;

/// Where [`Rdd::persist`] keeps partitions. At every level they are encoded and compressed.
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

impl<T: Data> Rdd<T> {
    /// [`persist`](Self::persist) at [`StorageLevel::Memory`].
    ///
    /// ```
    /// let squares = stokehold::Context::local()?.parallelize(1..=3, 2).map(|n| n * n).cache();
    /// assert_eq!((squares.count()?, squares.sum()?), (3, 14));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn cache(&self) -> Self {
        self.persist(StorageLevel::Memory)
    }

    /// Keeps each partition on the executor that first computes it, and returns this same RDD. Later tasks go to that
    /// executor, or fetch the partition from it. A lost partition is computed again.
    ///
    /// The partitions are freed by [`unpersist`](Self::unpersist), or once this RDD and all that were made from it
    /// have been dropped. Calling it again sets the level of the partitions that are stored from then on.
    ///
    /// ```
    /// use stokehold::{Context, StorageLevel};
    ///
    /// let numbers = Context::local()?.parallelize(0..1000, 4).persist(StorageLevel::MemoryAndDisk);
    /// assert_eq!((numbers.min()?, numbers.max()?), (Some(0), Some(999)));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn persist(&self, level: StorageLevel) -> Self {
        let (events, id) = (self.context.jobs().events, self.node.id);
        events.send(Event::Persisted(id, Arc::downgrade(&self.node), level));
        self.node.on_drop(move || events.send(Event::Unpersisted(id)));
        self.clone()
    }

    /// Frees the persisted partitions, and keeps no more. It does not wait, and running jobs are not harmed.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(0..1000, 4).cache();
    /// numbers.count()?;
    /// numbers.unpersist();
    /// assert_eq!(numbers.count()?, 1000);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn unpersist(&self) {
        self.context.jobs().events.send(Event::Unpersisted(self.node.id));
    }
}
