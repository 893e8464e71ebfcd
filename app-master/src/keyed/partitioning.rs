//! What the driver knows about where an RDD's keys are.

use crate::data::Data;
use crate::rdd::Rdd;

/// The rule that put each key in its partition. Two RDDs with equal rules and as many partitions are co-partitioned.
#[derive(Clone, PartialEq)]
pub(crate) enum Partitioning {
    Hash,
}

impl<T: Data> Rdd<T> {
    /// Declares that every key is still in the partition where `source` has it.
    pub(crate) fn partitioned_like<U>(mut self, source: &Rdd<U>) -> Self {
        self.partitioning.clone_from(&source.partitioning);
        self
    }

    /// Whether equal keys are known to be in equal partitions. It may list input files, to count partitions.
    pub(crate) fn is_co_partitioned_with<U: Data>(&self, other: &Rdd<U>) -> bool {
        self.partitioning.is_some()
            && self.partitioning == other.partitioning
            && matches!((self.num_partitions(), other.num_partitions()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }
}
