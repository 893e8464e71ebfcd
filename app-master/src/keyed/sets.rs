//! RDDs as sets. None of these holds a key's repeats in memory.

use stokehold_scheduler::CallSite;

use super::merge_join::{INNER, LEFT_OUTER};
use super::partitioner::Partitioner;
use super::target::Target;
use crate::data::{Data, Key};
use crate::rdd::{AnyRdd, Rdd};

impl<T: Key> Rdd<T> {
    /// Each record once, in no particular order. It is partitioned like [`reduce_by_key`](Self::reduce_by_key).
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize("banana".chars(), 2);
    /// assert_eq!(letters.distinct().sort().collect()?, ['a', 'b', 'n']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn distinct(&self) -> Rdd<T> {
        self.distinct_at(Target::for_one)
    }

    /// [`distinct`](Self::distinct) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn distinct_in(&self, partitions: impl Partitioner<T>) -> Rdd<T> {
        self.distinct_at(|_| Target::of(partitions))
    }

    /// Each record that is in both RDDs, once.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// assert_eq!(ctx.parallelize([1, 2, 2], 2).intersection(&ctx.parallelize([2, 2, 3], 2)).collect()?, [2]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn intersection(&self, other: &Rdd<T>) -> Rdd<T> {
        self.intersection_at(Target::for_two, other)
    }

    /// [`intersection`](Self::intersection) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn intersection_in(&self, partitions: impl Partitioner<T>, other: &Rdd<T>) -> Rdd<T> {
        self.intersection_at(|_, _| Target::of(partitions), other)
    }

    /// The records that are not in `other`, repeats included.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// assert_eq!(ctx.parallelize([1, 1, 2, 2], 2).subtract(&ctx.parallelize([2, 3], 2)).collect()?, [1, 1]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn subtract(&self, other: &Rdd<T>) -> Rdd<T> {
        self.subtract_at(Target::for_two, other)
    }

    /// [`subtract`](Self::subtract) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn subtract_in(&self, partitions: impl Partitioner<T>, other: &Rdd<T>) -> Rdd<T> {
        self.subtract_at(|_, _| Target::of(partitions), other)
    }

    #[track_caller]
    fn distinct_at(&self, target: impl FnOnce(&AnyRdd) -> Target) -> Rdd<T> {
        let site = CallSite::caller("distinct");
        let keys = self.as_keys(site);
        keys.key_set(site, &target(&keys.any)).keys()
    }

    #[track_caller]
    fn intersection_at(&self, target: impl FnOnce(&AnyRdd, &AnyRdd) -> Target, other: &Rdd<T>) -> Rdd<T> {
        let site = CallSite::caller("intersection");
        let (ours, theirs) = (self.as_keys(site), other.as_keys(site));
        let target = &target(&ours.any, &theirs.any);
        ours.key_set(site, target).join_at(site, target, &theirs.key_set(site, target), INNER, Option::and).keys()
    }

    #[track_caller]
    fn subtract_at(&self, target: impl FnOnce(&AnyRdd, &AnyRdd) -> Target, other: &Rdd<T>) -> Rdd<T> {
        let site = CallSite::caller("subtract");
        let (ours, theirs) = (self.as_keys(site), other.as_keys(site));
        ours.without_keys(site, &target(&ours.any, &theirs.any), &theirs).keys()
    }
}

/// Whole records, in the form that keyed operators take.
type Keys<T> = Rdd<(T, ())>;

impl<T: Data> Rdd<T> {
    pub(super) fn as_keys(&self, site: CallSite) -> Keys<T> {
        self.map_at(site, &(), |(), record| (record, ()))
    }
}

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// The pairs whose keys `other` does not have. It is partitioned like [`join`](Self::join).
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a'), (2, 'b')], 2), ctx.parallelize([(2, 0.5)], 1));
    /// assert_eq!(ours.subtract_by_key(&theirs).collect()?, [(1, 'a')]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn subtract_by_key<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<(K, V)> {
        self.without_keys(CallSite::caller("subtract_by_key"), &Target::for_two(&self.any, &other.any), other)
    }

    /// [`subtract_by_key`](Self::subtract_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn subtract_by_key_in<W: Data>(&self, partitions: impl Partitioner<K>, other: &Rdd<(K, W)>) -> Rdd<(K, V)> {
        self.without_keys(CallSite::caller("subtract_by_key"), &Target::of(partitions), other)
    }

    fn without_keys<W: Data>(&self, site: CallSite, target: &Target, other: &Rdd<(K, W)>) -> Rdd<(K, V)> {
        self.join_at(site, target, &other.key_set(site, target), LEFT_OUTER, |ours, theirs| {
            ours.filter(|_| theirs.is_none())
        })
    }

    fn key_set(&self, site: CallSite, target: &Target) -> Keys<K> {
        self.aggregate_at(site, target, (), |(), _| (), |(), ()| ())
    }
}
