//! The rules by which a user places keys.

use std::hash::Hash;

use serde::{Deserialize, Serialize};
use stokehold_scheduler::{CallSite, Result};

use super::bounds::sample_bounds;
use crate::data::Data;
use crate::rdd::Rdd;
use crate::shuffle::{Natural, partition_by_hash};

/// Says which partition each key belongs to. A plain number is short for a [`HashPartitioner`] of that many.
///
/// A partitioner travels to the executors like any value. Two of one type that serialize alike count as equal, and an
/// RDD that one of them has placed is not shuffled again for the other.
///
/// ```
/// use stokehold::{Context, Partitioner};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct EvenFirst;
///
/// impl Partitioner<u32> for EvenFirst {
///     fn num_partitions(&self) -> usize {
///         2
///     }
///
///     fn partition_of(&self, key: &u32) -> usize {
///         *key as usize % 2
///     }
/// }
///
/// let numbers = Context::local()?.parallelize(1..=4u32, 3).key_by(|n| *n);
/// assert_eq!(numbers.partition_by(EvenFirst).keys().collect()?, [2, 4, 1, 3]);
/// # Ok::<(), stokehold::Error>(())
/// ```
pub trait Partitioner<K>: Data {
    /// How many partitions there are.
    fn num_partitions(&self) -> usize;

    /// A number below [`num_partitions`](Self::num_partitions), which must be the same for equal keys in every process.
    fn partition_of(&self, key: &K) -> usize;
}

/// Spreads keys by a hash that is the same in every process of one executable, though not from build to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashPartitioner {
    partitions: usize,
}

impl HashPartitioner {
    /// Spreads keys over that many partitions.
    pub fn new(partitions: usize) -> Self {
        Self { partitions }
    }
}

impl<K: Hash> Partitioner<K> for HashPartitioner {
    fn num_partitions(&self) -> usize {
        self.partitions
    }

    fn partition_of(&self, key: &K) -> usize {
        partition_by_hash(key, self.partitions)
    }
}

impl<K: Hash> Partitioner<K> for usize {
    fn num_partitions(&self) -> usize {
        *self
    }

    fn partition_of(&self, key: &K) -> usize {
        partition_by_hash(key, *self)
    }
}

/// Gives each partition a range of keys, in ascending order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangePartitioner<K> {
    bounds: Vec<K>,
}

impl<K: Data + Ord> RangePartitioner<K> {
    /// Each distinct bound is the greatest key of one partition, and a last partition takes the keys above them all.
    ///
    /// ```
    /// use stokehold::{Partitioner, RangePartitioner};
    ///
    /// let ages = RangePartitioner::new([17, 64]);
    /// assert_eq!([17, 18, 99].map(|age| ages.partition_of(&age)), [0, 1, 2]);
    /// ```
    pub fn new(bounds: impl IntoIterator<Item = K>) -> Self {
        let mut bounds = Vec::from_iter(bounds);
        bounds.sort();
        bounds.dedup();
        Self { bounds }
    }

    /// Runs a job that samples `pairs`, to cut its keys into about even ranges. There are fewer than `partitions` if
    /// the sample has too few distinct keys.
    ///
    /// ```
    /// use stokehold::{Context, RangePartitioner};
    ///
    /// let pairs = Context::local()?.parallelize(0..1000, 3).key_by(|n| *n);
    /// let halves = RangePartitioner::sample(&pairs, 2)?;
    /// assert!((450..550).contains(&halves.bounds()[0]));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sample<V: Data>(pairs: &Rdd<(K, V)>, partitions: usize) -> Result<Self> {
        let site = CallSite::caller("RangePartitioner::sample");
        sample_bounds(pairs, site, Natural, site.check_partitions(partitions)?).collect().map(Self::new)
    }

    /// The greatest key of each partition but the last.
    pub fn bounds(&self) -> &[K] {
        &self.bounds
    }
}

impl<K: Data + Ord> Partitioner<K> for RangePartitioner<K> {
    fn num_partitions(&self) -> usize {
        self.bounds.len() + 1
    }

    fn partition_of(&self, key: &K) -> usize {
        self.bounds.partition_point(|bound| bound < key)
    }
}
