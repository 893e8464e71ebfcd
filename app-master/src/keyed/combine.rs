//! Aggregating the values of each key: once in every map task, and again after the shuffle.

use std::collections::HashMap;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Partitioner;
use super::input::Input;
use super::partitioning::Target;
use super::route::Route;
use crate::block::BlockWriter;
use crate::data::{Closure, Data, Key};
use crate::error::Result;
use crate::plan::{Batches, Code, Operator, Partition, Sink, Site, Stream, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{Combiner, Reducer};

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
        self.reduce_at(Site::caller("reduce_by_key"), &Target::for_one(self), f)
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
        self.reduce_at(Site::caller("reduce_by_key"), &Target::of(partitions), f)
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
        self.aggregate_at(Site::caller("fold_by_key"), &Target::for_one(self), zero, f, f)
    }

    /// [`fold_by_key`](Self::fold_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn fold_by_key_in<F>(&self, partitions: impl Partitioner<K>, zero: V, f: F) -> Rdd<(K, V)>
    where
        F: Fn(V, V) -> V + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.aggregate_at(Site::caller("fold_by_key"), &Target::of(partitions), zero, f, f)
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
        self.aggregate_at(Site::caller("aggregate_by_key"), &Target::for_one(self), zero, add, merge)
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
        self.aggregate_at(Site::caller("aggregate_by_key"), &Target::of(partitions), zero, add, merge)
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
        let site = Site::caller("combine_by_key");
        self.combine_at(site, &Target::for_one(self), (), move |(), value| create(value), add, merge)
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
        let site = Site::caller("combine_by_key");
        self.combine_at(site, &Target::of(partitions), (), move |(), value| create(value), add, merge)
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
        let site = Site::caller("count_by_key");
        let counts = self.aggregate_at(site, &Target::for_one(self), 0, |count, _| count + 1, |a, b| a + b);
        counts.collect().map(HashMap::from_iter)
    }

    pub(super) fn reduce_at(&self, site: Site, target: &Target, f: impl Fn(V, V) -> V + Closure) -> Rdd<(K, V)> {
        self.combine_at(site, target, (), |(), value| value, f, f)
    }

    pub(super) fn aggregate_at<C: Data>(
        &self,
        site: Site,
        target: &Target,
        zero: C,
        add: impl Fn(C, V) -> C + Closure,
        merge: impl Fn(C, C) -> C + Closure,
    ) -> Rdd<(K, C)> {
        self.combine_at(site, target, zero, move |zero, value| add(zero.clone(), value), add, merge)
    }

    fn combine_at<Z: Data, C: Data>(
        &self,
        site: Site,
        target: &Target,
        zero: Z,
        create: impl Fn(&Z, V) -> C + Closure,
        add: impl Fn(C, V) -> C + Closure,
        merge: impl Fn(C, C) -> C + Closure,
    ) -> Rdd<(K, C)> {
        let fold = Fold { zero, create: Code::new(create), add: Code::new(add), types: PhantomData };
        let (fold, dependency) = match target.route_for(self) {
            Some(route) => (None, self.shuffled_by(CombineValues { fold, route })),
            None => (Some(fold), Input::in_place(self).1),
        };
        target.rdd(self, site, Combine { fold, merge: Code::new(merge) }, vec![dependency])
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
        self.as_keys(Site::caller("count_by_value")).count_by_key()
    }
}

/// How values of type `V` become combiners of type `C`.
#[derive(Serialize, Deserialize)]
#[serde(bound = "Z: Data, Create: Closure, Add: Closure")]
struct Fold<K, V, C, Z, Create, Add> {
    zero: Z,
    create: Code<Create>,
    add: Code<Add>,
    types: PhantomData<(K, V, C)>,
}

#[derive(Serialize, Deserialize)]
struct CombineValues<F> {
    fold: F,
    route: Route,
}

impl<K: Key, V: Data, C: Data, Z: Data, Create, Add> Sink for CombineValues<Fold<K, V, C, Z, Create, Add>>
where
    Create: Fn(&Z, V) -> C + Closure,
    Add: Fn(C, V) -> C + Closure,
{
    type In = (K, V);

    fn consume(&self, pairs: Batches<(K, V)>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let Fold { zero, create, add, .. } = &self.fold;
        let (mut combiner, mut router) = (Combiner::new(task), self.route.open(task, out)?);
        pairs.for_each(|batch| {
            while !batch.is_empty() {
                if !combiner.absorb(batch, |value| create(zero, value), **add) {
                    combiner.drain(|pair| router.push(&pair))?;
                }
            }
            Ok(())
        })?;
        combiner.drain(|pair| router.push(&pair))?;
        router.finish(out)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "F: Serialize + serde::de::DeserializeOwned, Merge: Closure")]
struct Combine<F, Merge> {
    /// `None` if map tasks have done this already.
    fold: Option<F>,
    merge: Code<Merge>,
}

impl<K: Key, V: Data, C: Data, Z: Data, Create, Add, Merge> Operator for Combine<Fold<K, V, C, Z, Create, Add>, Merge>
where
    Create: Fn(&Z, V) -> C + Closure,
    Add: Fn(C, V) -> C + Closure,
    Merge: Fn(C, C) -> C + Closure,
{
    type Out = (K, C);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(K, C)> + 'a> {
        let mut reducer = Reducer::new(partition.task);
        match &self.fold {
            None => {
                Input::Shuffled.for_each(partition, 0, |batch| reducer.absorb(batch, |first| first, *self.merge))?
            }
            Some(Fold { zero, create, add, .. }) => {
                Input::InPlace
                    .for_each(partition, 0, |batch| reducer.absorb(batch, |value| create(zero, value), **add))?;
            }
        }
        reducer.finish(*self.merge)
    }
}
