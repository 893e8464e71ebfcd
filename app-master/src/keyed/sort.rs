//! Sorting: cut the keys into ranges, send each pair to its range, and sort each range.

use std::cmp::Ordering;

use stokehold_scheduler::{CallSite, Partitions, Result, Shipped};

use super::bounds::by_sampled_ranges;
use super::partitioner::Partitioner;
use super::target::Target;
use crate::data::{Closure, Data, Key};
use crate::rdd::{AnyRdd, Partitioning, Rdd};
use crate::shipping::Code;
use crate::shuffle::{ByComparator, Natural, SortOrder, new_shelves, sorted};
use crate::task::ship_operator;

impl<T: Data + Ord> Rdd<T> {
    /// Sorts the records across all partitions. Equal records keep their order.
    ///
    /// The result has the context's [`parallelism`](crate::ContextBuilder::parallelism) if that was set, and otherwise
    /// as many partitions as this RDD. To count those, this call lists the input files.
    ///
    /// The input is computed twice, once to sample it, so cache it if it is costly.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize("coal".chars(), 2);
    /// assert_eq!(letters.sort().collect()?, ['a', 'c', 'l', 'o']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sort(&self) -> Rdd<T> {
        self.sort_in(self.sorted_partitions())
    }

    /// [`sort`](Self::sort) in that many partitions.
    #[track_caller]
    pub fn sort_in(&self, partitions: usize) -> Rdd<T> {
        let site = CallSite::caller("sort");
        self.as_keys(site).sort_at(site, partitions, Natural).keys()
    }
}

impl<T: Data> Rdd<T> {
    /// [Sorts](Self::sort) by the key that `f` makes of each record. Wrap it in [`Reverse`](std::cmp::Reverse) to
    /// descend.
    ///
    /// ```
    /// use std::cmp::Reverse;
    ///
    /// let counts = stokehold::Context::local()?.parallelize([('a', 1), ('b', 9), ('c', 1)], 2);
    /// assert_eq!(counts.sort_by(|&(_, n)| Reverse(n)).collect()?, [('b', 9), ('a', 1), ('c', 1)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by<K: Data + Ord, F: Fn(&T) -> K + Closure>(&self, f: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.sort_by_in(self.sorted_partitions(), f)
    }

    /// [`sort_by`](Self::sort_by) in that many partitions.
    #[track_caller]
    pub fn sort_by_in<K: Data + Ord, F: Fn(&T) -> K + Closure>(&self, partitions: usize, f: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        let site = CallSite::caller("sort_by");
        self.map_at(site, &(), move |(), record| (f(&record), record)).sort_at(site, partitions, Natural).values()
    }

    /// [Sorts](Self::sort) with a comparison, which must be a total order. This is the way to sort floats.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize([2.5, -1.0, 0.5], 2);
    /// assert_eq!(numbers.sort_by_cmp(f64::total_cmp).collect()?, [-1.0, 0.5, 2.5]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by_cmp<F: Fn(&T, &T) -> Ordering + Closure>(&self, compare: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.sort_by_cmp_in(self.sorted_partitions(), compare)
    }

    /// [`sort_by_cmp`](Self::sort_by_cmp) in that many partitions.
    #[track_caller]
    pub fn sort_by_cmp_in<F: Fn(&T, &T) -> Ordering + Closure>(&self, partitions: usize, compare: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        let site = CallSite::caller("sort_by_cmp");
        self.as_keys(site).sort_at(site, partitions, ByComparator(compare)).keys()
    }

    fn sorted_partitions(&self) -> usize {
        self.any.context.chosen_parallelism().unwrap_or_else(|| self.any.likely_partitions())
    }
}

impl<K: Data + Ord, V: Data> Rdd<(K, V)> {
    /// [Sorts](Self::sort) pairs by their keys. Each key ends up in one partition, so grouping or combining the result
    /// needs no further shuffle.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([(2, 0.9), (1, 0.5), (2, 0.1)], 2);
    /// assert_eq!(pairs.sort_by_key().collect()?, [(1, 0.5), (2, 0.9), (2, 0.1)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by_key(&self) -> Rdd<(K, V)> {
        self.sort_by_key_in(self.sorted_partitions())
    }

    /// [`sort_by_key`](Self::sort_by_key) in that many partitions.
    #[track_caller]
    pub fn sort_by_key_in(&self, partitions: usize) -> Rdd<(K, V)> {
        let sorted = self.sort_at(CallSite::caller("sort_by_key"), partitions, Natural).any;
        Rdd::new(sorted.placed_by(Some(&Partitioning::Sampled(sorted.node.id))))
    }
}

impl<K: Key + Ord, V: Data> Rdd<(K, V)> {
    /// [`partition_by`](Self::partition_by), and then sorts each partition by key. Equal keys keep their order.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([(2, 'a'), (1, 'b')], 2);
    /// assert_eq!(pairs.repartition_and_sort_within_partitions(1).collect()?, [(1, 'b'), (2, 'a')]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn repartition_and_sort_within_partitions(&self, partitioner: impl Partitioner<K>) -> Rdd<(K, V)> {
        let (site, target) = (CallSite::caller("repartition_and_sort_within_partitions"), Target::of(partitioner));
        Rdd::new(target.rdd(&self.any, site, sorter::<K, V>(Natural), vec![target.bring(self)]))
    }
}

impl<K: Data, V: Data> Rdd<(K, V)> {
    fn sort_at(&self, site: CallSite, partitions: usize, order: impl SortOrder<K>) -> Rdd<(K, V)> {
        let ranges = if partitions == 1 { self.dealt() } else { by_sampled_ranges(self, site, order, partitions) };
        Rdd::new(AnyRdd::new(
            &self.any.context,
            site,
            sorter::<K, V>(order),
            vec![ranges],
            Partitions::Fixed(partitions),
        ))
    }
}

fn sorter<K: Data, V: Data>(order: impl SortOrder<K>) -> Result<Shipped> {
    ship_operator(&(), move |_, partition| sorted(partition, 0, new_shelves::<K, V>(order)))
}
