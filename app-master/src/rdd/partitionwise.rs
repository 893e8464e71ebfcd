//! Operators whose closure takes a whole partition.

use std::sync::Arc;

use stokehold_scheduler::CallSite;

use super::Rdd;
use super::records::{Lender, Records};
use super::with::With;
use crate::batch::{Stream, fill_batch};
use crate::data::{Closure, Data};
use crate::shipping::Code;

impl<T: Data> Rdd<T> {
    /// Replaces each partition with the items that `f` returns for its records. Both are pulled lazily, so a
    /// partition need not fit in memory. Use it to share a costly set-up among many records.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 2);
    /// assert_eq!(numbers.map_partitions(|records| [records.sum::<i32>()]).collect()?, [3, 7]);
    /// assert_eq!(numbers.map_partitions(|records| records.skip(1)).collect()?, [2, 4]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Records<T>) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.with(()).each_partition(CallSite::caller("map_partitions"), move |_, _, records| f(records))
    }

    /// Like [`map_partitions`](Self::map_partitions), and `f` is also given the partition's index.
    ///
    /// ```
    /// let rows = stokehold::Context::local()?.parallelize(['#', 'a', 'b', 'c'], 2);
    /// let body = rows.map_partitions_with_index(|index, rows| rows.skip(usize::from(index == 0)));
    /// assert_eq!(body.collect()?, ['a', 'b', 'c']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions_with_index<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(usize, Records<T>) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        let site = CallSite::caller("map_partitions_with_index");
        self.with(()).each_partition(site, move |_, index, records| f(index, records))
    }

    /// Gathers each partition into one record.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// assert_eq!(numbers.glom().collect()?, [vec![1], vec![2, 3]]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn glom(&self) -> Rdd<Vec<T>> {
        self.with(()).each_partition(CallSite::caller("glom"), |_, _, records| [records.collect()])
    }
}

impl<T: Data, W: Data> With<T, W> {
    /// [`Rdd::map_partitions`], with the value. It comes in an `Arc`, so that the iterator returned can own it.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// let scaled = numbers.with(10).map_partitions(|factor, records| records.map(move |n| n * *factor));
    /// assert_eq!(scaled.collect()?, [10, 20, 30]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions<I, F>(self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Arc<W>, Records<T>) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.each_partition(CallSite::caller("map_partitions"), move |value, _, records| f(value, records))
    }

    /// [`Rdd::map_partitions_with_index`], with the value in an `Arc`.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 2);
    /// let heads = numbers.with([2, 1]).map_partitions_with_index(|keep, index, records| records.take(keep[index]));
    /// assert_eq!(heads.collect()?, [1, 2, 3]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_partitions_with_index<I, F>(self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Arc<W>, usize, Records<T>) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.each_partition(CallSite::caller("map_partitions_with_index"), f)
    }

    pub(super) fn each_partition<I>(
        self,
        site: CallSite,
        f: impl Fn(Arc<W>, usize, Records<T>) -> I + Closure,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.rdd.narrow(site, &self.value, move |value, partition| {
            let (mut parent, records) = Lender::new(partition.parent(0)?);
            let mut items = parent.lend(|| Some(f(value, partition.index, records).into_iter()))?;
            Ok(Stream::of(move |out: &mut Vec<I::Item>| parent.lend(|| next_batch(&mut items, out))))
        })
    }
}

/// Drops the user's iterator as soon as it ends, since it need not be fused and may hold a resource.
pub(super) fn next_batch<I: Iterator<Item: Data>>(items: &mut Option<I>, out: &mut Vec<I::Item>) {
    items.take_if(|items| !fill_batch(out, items));
}
