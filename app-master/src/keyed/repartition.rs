//! Moving records without changing them.

use stokehold_scheduler::{CallSite, Dependency, Partitions, Result, Shipped};

use super::partitioner::Partitioner;
use super::target::Target;
use crate::batch::new_batch;
use crate::data::{Data, Key};
use crate::rdd::{AnyRdd, Rdd};
use crate::shuffle::deal;
use crate::task::{ship_consumer, ship_operator};

impl<T: Data> Rdd<T> {
    /// Deals the records evenly into that many partitions, through a shuffle.
    ///
    /// No record is lost or doubled by a retry, even if the input comes in another order the second time.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(0..100, 1).repartition(4);
    /// assert_eq!((numbers.num_partitions()?, numbers.count()?), (4, 100));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Rdd<T> {
        let (site, partitions) = (CallSite::caller("repartition"), Partitions::Fixed(partitions));
        Rdd::new(AnyRdd::new(&self.any.context, site, receiver::<T>(), vec![self.dealt()], partitions))
    }

    /// A dependency through a shuffle that takes turns among its reducers.
    pub(super) fn dealt(&self) -> Dependency {
        self.any.shuffled_by(ship_consumer(&(), |_, task| deal(task, new_batch::<T>)))
    }
}

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Moves each pair to the partition that `partitioner` names for its key, unless it has placed them already.
    /// Later operators on the same keys then need no shuffle.
    ///
    /// ```
    /// use stokehold::{Context, RangePartitioner};
    ///
    /// let pairs = Context::local()?.parallelize([(30, 'a'), (5, 'b'), (20, 'c')], 2);
    /// assert_eq!(pairs.partition_by(8).num_partitions()?, 8);
    /// assert_eq!(pairs.partition_by(RangePartitioner::new([10])).values().collect()?, ['b', 'a', 'c']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn partition_by(&self, partitioner: impl Partitioner<K>) -> Rdd<(K, V)> {
        let target = Target::of(partitioner);
        let input = target.bring(self);
        if input.shuffle.is_none() {
            return self.clone();
        }
        Rdd::new(target.rdd(&self.any, CallSite::caller("partition_by"), receiver::<(K, V)>(), vec![input]))
    }
}

/// The operator that passes on what a shuffle brings.
fn receiver<T: Data>() -> Result<Shipped> {
    ship_operator(&(), |_, partition| partition.input(0, new_batch::<T>))
}
