//! Aggregating the values of each key: once in every map task, and again after the shuffle.

use std::collections::HashMap;
use std::sync::Arc;

use stokehold_scheduler::{CallSite, Result};

use super::partitioner::Partitioner;
use super::target::Target;
use crate::data::{Closure, Data, Key};
use crate::rdd::Rdd;
use crate::shipping::{Code, Maker};
use crate::shuffle::{MapSide, Table, combine, merging_table, table};
use crate::task::ship_operator;

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Merges the values of each key with `f`, which must be associative. The order of the keys is unspecified.
    ///
    /// If an earlier operator has placed the keys, they stay where they are and nothing is shuffled. Otherwise they are
    /// hashed into the context's [`parallelism`](crate::ContextBuilder::parallelism) if that was set, or else into as
    /// many partitions as this RDD has.
    ///
    /// ```
    /// let sales = stokehold::Context::local()?.parallelize([('a', 1), ('b', 2), ('a', 3)], 2);
    /// let mut totals = sales.reduce_by_key(|a, b| a + b).collect()?;
    /// totals.sort();
    /// assert_eq!(totals, [('a', 4), ('b', 2)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by_key<F: Fn(V, V) -> V + Closure>(&self, f: F) -> Rdd<(K, V)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.reduce_at(CallSite::caller("reduce_by_key"), &Target::for_one(&self.any), f)
    }

    /// [`reduce_by_key`](Self::reduce_by_key) in a number of partitions, or in those of any [`Partitioner`].
    ///
    /// ```
    /// let sales = stokehold::Context::local()?.parallelize([('a', 1), ('a', 3)], 2);
    /// assert_eq!(sales.reduce_by_key_in(8, |a, b| a + b).num_partitions()?, 8);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce_by_key_in<F: Fn(V, V) -> V + Closure>(&self, partitions: impl Partitioner<K>, f: F) -> Rdd<(K, V)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.reduce_at(CallSite::caller("reduce_by_key"), &Target::of(partitions), f)
    }

    /// Like [`reduce_by_key`](Self::reduce_by_key), starting from `zero`. That may be used any number of times for one
    /// key, so it must change nothing.
    ///
    /// ```
    /// let factors = stokehold::Context::local()?.parallelize([('a', 2), ('a', 3)], 2);
    /// assert_eq!(factors.fold_by_key(1, |a, b| a * b).collect()?, [('a', 6)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_by_key<F: Fn(V, V) -> V + Closure>(&self, zero: V, f: F) -> Rdd<(K, V)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.aggregate_at(CallSite::caller("fold_by_key"), &Target::for_one(&self.any), zero, f, f)
    }

    /// [`fold_by_key`](Self::fold_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn fold_by_key_in<F>(&self, partitions: impl Partitioner<K>, zero: V, f: F) -> Rdd<(K, V)>
    where
        F: Fn(V, V) -> V + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.aggregate_at(CallSite::caller("fold_by_key"), &Target::of(partitions), zero, f, f)
    }

    /// Like [`fold_by_key`](Self::fold_by_key), into another type: `add` folds values into a copy of `zero`, and
    /// `merge` joins two such results.
    ///
    /// ```
    /// let marks = stokehold::Context::local()?.parallelize([('a', 1), ('a', 2), ('a', 6)], 2);
    /// let sums = marks.aggregate_by_key((0, 0), |(sum, n), x| (sum + x, n + 1), |a, b| (a.0 + b.0, a.1 + b.1));
    /// assert_eq!(sums.collect()?, [('a', (9, 3))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn aggregate_by_key<C: Data, Add, Merge>(&self, zero: C, add: Add, merge: Merge) -> Rdd<(K, C)>
    where
        Add: Fn(C, V) -> C + Closure,
        Merge: Fn(C, C) -> C + Closure,
    {
        let () = Code::<(Add, Merge)>::CAPTURES_NOTHING;
        self.aggregate_at(CallSite::caller("aggregate_by_key"), &Target::for_one(&self.any), zero, add, merge)
    }

    /// [`aggregate_by_key`](Self::aggregate_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn aggregate_by_key_in<C: Data, Add, Merge>(
        &self,
        partitions: impl Partitioner<K>,
        zero: C,
        add: Add,
        merge: Merge,
    ) -> Rdd<(K, C)>
    where
        Add: Fn(C, V) -> C + Closure,
        Merge: Fn(C, C) -> C + Closure,
    {
        let () = Code::<(Add, Merge)>::CAPTURES_NOTHING;
        self.aggregate_at(CallSite::caller("aggregate_by_key"), &Target::of(partitions), zero, add, merge)
    }

    /// Aggregates the values of each key into a combiner of another type.
    ///
    /// `create` turns the first value of a stretch of the input into a combiner, and `add` folds in the others. `merge`
    /// joins the combiners of neighbouring stretches, the earlier one first. It is partitioned like
    /// [`reduce_by_key`](Self::reduce_by_key).
    ///
    /// ```
    /// let marks = stokehold::Context::local()?.parallelize([('a', 1.0), ('a', 2.0), ('a', 6.0)], 2);
    /// let means = marks
    ///     .combine_by_key(|x| (x, 1.0), |(sum, n), x| (sum + x, n + 1.0), |a, b| (a.0 + b.0, a.1 + b.1))
    ///     .map_values(|(sum, n)| sum / n);
    /// assert_eq!(means.collect()?, [('a', 3.0)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn combine_by_key<C: Data, Create, Add, Merge>(&self, create: Create, add: Add, merge: Merge) -> Rdd<(K, C)>
    where
        Create: Fn(V) -> C + Closure,
        Add: Fn(C, V) -> C + Closure,
        Merge: Fn(C, C) -> C + Closure,
    {
        let () = Code::<(Create, Add, Merge)>::CAPTURES_NOTHING;
        let site = CallSite::caller("combine_by_key");
        self.combine_at(site, &Target::for_one(&self.any), &(), move |_| table::<K, V, C>(create, add), merge)
    }

    /// [`combine_by_key`](Self::combine_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn combine_by_key_in<C: Data, Create, Add, Merge>(
        &self,
        partitions: impl Partitioner<K>,
        create: Create,
        add: Add,
        merge: Merge,
    ) -> Rdd<(K, C)>
    where
        Create: Fn(V) -> C + Closure,
        Add: Fn(C, V) -> C + Closure,
        Merge: Fn(C, C) -> C + Closure,
    {
        let () = Code::<(Create, Add, Merge)>::CAPTURES_NOTHING;
        let site = CallSite::caller("combine_by_key");
        self.combine_at(site, &Target::of(partitions), &(), move |_| table::<K, V, C>(create, add), merge)
    }

    /// Brings the number of pairs with each key to the driver.
    ///
    /// ```
    /// let visits = stokehold::Context::local()?.parallelize([('a', 1), ('b', 2), ('a', 3)], 2);
    /// assert_eq!(visits.count_by_key()?, [('a', 2), ('b', 1)].into());
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn count_by_key(&self) -> Result<HashMap<K, u64>> {
        let site = CallSite::caller("count_by_key");
        let counts = self.aggregate_at(site, &Target::for_one(&self.any), 0, |count, _| count + 1, |a, b| a + b);
        counts.collect().map(HashMap::from_iter)
    }

    pub(super) fn reduce_at(&self, site: CallSite, target: &Target, f: impl Fn(V, V) -> V + Closure) -> Rdd<(K, V)> {
        self.combine_at(site, target, &(), move |_| merging_table::<K, V>(f), f)
    }

    pub(super) fn aggregate_at<C: Data>(
        &self,
        site: CallSite,
        target: &Target,
        zero: C,
        add: impl Fn(C, V) -> C + Closure,
        merge: impl Fn(C, C) -> C + Closure,
    ) -> Rdd<(K, C)> {
        let fold = move |zero: Arc<C>| table::<K, V, C>(move |value| add(C::clone(&zero), value), add);
        self.combine_at(site, target, &zero, fold, merge)
    }

    /// `fold` makes the table that turns values into combiners. Map tasks use it, unless the keys are in place already.
    fn combine_at<Z: Data, C: Data>(
        &self,
        site: CallSite,
        target: &Target,
        zero: &Z,
        fold: impl Fn(Arc<Z>) -> Box<dyn Table> + Closure,
        merge: impl Fn(C, C) -> C + Closure,
    ) -> Rdd<(K, C)> {
        let input =
            target.bring_by(&self.any, Maker::new(zero, move |zero, ()| MapSide::new::<K, C>(Some(fold(zero)))));
        let operator = ship_operator(zero, move |zero, partition| {
            let table = if partition.is_shuffled(0) { merging_table::<K, C>(merge) } else { fold(zero) };
            combine::<K, C>(partition, table, merge)
        });
        Rdd::new(target.rdd(&self.any, site, operator, vec![input]))
    }
}

impl<T: Key> Rdd<T> {
    /// Brings each distinct record to the driver, with the number of times that it occurs.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize("aba".chars(), 2);
    /// assert_eq!(letters.count_by_value()?, [('a', 2), ('b', 1)].into());
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn count_by_value(&self) -> Result<HashMap<T, u64>> {
        self.as_keys(CallSite::caller("count_by_value")).count_by_key()
    }
}
