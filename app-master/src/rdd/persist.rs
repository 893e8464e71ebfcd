//! Keeping an RDD's records, so that later jobs need not compute them.

use stokehold_scheduler::{Result, Shipped, StorageLevel};

use super::Rdd;
use super::any::AnyRdd;
use crate::batch::{NewBatch, new_batch};
use crate::data::Data;
use crate::shipping::ship;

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
        self.any.persist(level, ship(&(), |_, (): &()| new_batch::<T> as NewBatch));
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
        self.any.context.jobs().unpersist(&self.any.node);
    }
}

impl AnyRdd {
    /// Only now is it known that tasks will need to encode and decode this RDD's records, which `format` lets them.
    fn persist(&self, level: StorageLevel, format: Result<Shipped>) {
        self.node.cache_format.get_or_init(|| format.expect("it takes no value along"));
        self.context.jobs().persist(&self.node, level);
    }
}
