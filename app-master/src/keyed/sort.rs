//! Sorting: cut the keys into ranges, send each pair to its range, and sort each range.

use std::cmp::Ordering;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::bounds::by_sampled_ranges;
use super::input::Input;
use super::partitioning::Target;
use super::repartition::Deal;
use super::{Partitioner, Partitioning};
use crate::data::{Closure, Data, Key};
use crate::plan::{Code, Operator, Partition, Partitions, Site, Stream, batched};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{ByComparator, Natural, Order};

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
        let site = Site::caller("sort");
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
        let site = Site::caller("sort_by");
        self.map_at(site, move |record| (f(&record), record)).sort_at(site, partitions, Natural).values()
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
        let site = Site::caller("sort_by_cmp");
        self.as_keys(site).sort_at(site, partitions, ByComparator(Code::new(compare))).keys()
    }

    fn sorted_partitions(&self) -> usize {
        self.context.chosen_parallelism().unwrap_or_else(|| self.likely_partitions())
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
        let mut sorted = self.sort_at(Site::caller("sort_by_key"), partitions, Natural);
        sorted.partitioning = Some(Partitioning::Sampled(sorted.node.id));
        sorted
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
        let (site, target) = (Site::caller("repartition_and_sort_within_partitions"), Target::of(partitioner));
        let (input, dependency) = Input::at(&target, self);
        target.rdd(self, site, Sort { input, order: Natural, types: PhantomData }, vec![dependency])
    }
}

impl<K: Data, V: Data> Rdd<(K, V)> {
    fn sort_at(&self, site: Site, partitions: usize, order: impl Order<K>) -> Rdd<(K, V)> {
        let ranges = match partitions {
            1 => self.shuffled_by(Deal(PhantomData)),
            _ => by_sampled_ranges(self, site, order, partitions),
        };
        let sort = Sort { input: Input::Shuffled, order, types: PhantomData };
        Rdd::new(&self.context, site, sort, vec![ranges], Partitions::Fixed(partitions))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "O: Order<K>")]
struct Sort<K, V, O> {
    input: Input,
    order: O,
    types: PhantomData<(K, V)>,
}

impl<K: Data, V: Data, O: Order<K>> Operator for Sort<K, V, O> {
    type Out = (K, V);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(K, V)> + 'a> {
        let mut sorted = self.input.sorted(partition, 0, self.order)?;
        Ok(batched(move || sorted.next()))
    }
}
