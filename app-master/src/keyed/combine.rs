//! Aggregating the values of each key: once in every map task, and again after the shuffle.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::block::BlockWriter;
use crate::data::{Closure, Data, Key};
use crate::plan::{BATCH, Batches, Code, Operator, Partition, Partitions, Sink, Site, Stream, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{CombineTable, write_by_hash};

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Merges the values of each key with `f`, which must be associative. The order of the keys is unspecified.
    ///
    /// The result has the context's [`parallelism`](crate::ContextBuilder::parallelism) if that was set, and
    /// otherwise as many partitions as this RDD.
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
        self.combine(Site::caller("reduce_by_key"), |value| value, f, f)
    }

    /// Aggregates the values of each key into a combiner of another type.
    ///
    /// In each partition, `create` turns a key's first value into a combiner and `add` folds in the others. After the
    /// shuffle, `merge` joins the combiners in partition order. It is partitioned like
    /// [`reduce_by_key`](Self::reduce_by_key).
    ///
    /// ```
    /// let marks = stokehold::Context::local()?.parallelize([('a', 1.0), ('a', 2.0), ('a', 6.0)], 2);
    /// let means = marks
    ///     .combine_by_key(|x| (x, 1.0), |(sum, n), x| (sum + x, n + 1.0), |a, b| (a.0 + b.0, a.1 + b.1))
    ///     .map(|(key, (sum, n))| (key, sum / n));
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
        self.combine(Site::caller("combine_by_key"), create, add, merge)
    }

    fn combine<C: Data>(
        &self,
        site: Site,
        create: impl Fn(V) -> C + Closure,
        add: impl Fn(C, V) -> C + Closure,
        merge: impl Fn(C, C) -> C + Closure,
    ) -> Rdd<(K, C)> {
        let map_side = CombineValues { create: Code::new(create), add: Code::new(add), types: PhantomData };
        let reduce_side = MergeCombiners { merge: Code::new(merge), types: PhantomData };
        let partitions = self.context.chosen_parallelism().map_or(Partitions::Inherited, Partitions::Fixed);
        Rdd::new(&self.context, site, reduce_side, vec![self.shuffled_by(map_side)], partitions)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "Create: Closure, Add: Closure")]
struct CombineValues<K, V, C, Create, Add> {
    create: Code<Create>,
    add: Code<Add>,
    types: PhantomData<(K, V, C)>,
}

impl<K: Key, V: Data, C: Data, Create, Add> Sink for CombineValues<K, V, C, Create, Add>
where
    Create: Fn(V) -> C + Closure,
    Add: Fn(C, V) -> C + Closure,
{
    type In = (K, V);

    fn consume(&self, records: Batches<(K, V)>, out: &mut BlockWriter, _: &TaskContext) -> TaskResult<()> {
        let mut table = CombineTable::new();
        records.for_each(|batch| {
            table.absorb(batch, *self.create, *self.add);
            Ok(())
        })?;
        write_by_hash(table.iter(), out)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "Merge: Closure")]
struct MergeCombiners<K, C, Merge> {
    merge: Code<Merge>,
    types: PhantomData<(K, C)>,
}

impl<K: Key, C: Data, Merge: Fn(C, C) -> C + Closure> Operator for MergeCombiners<K, C, Merge> {
    type Out = (K, C);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(K, C)> + 'a> {
        let mut shuffled = partition.shuffled::<(K, C)>(0)?;
        let (mut table, mut batch) = (CombineTable::new(), Vec::new());
        loop {
            shuffled.fill(&mut batch)?;
            if batch.is_empty() {
                break;
            }
            table.absorb(&mut batch, |combiner| combiner, *self.merge);
        }
        let mut merged = table.into_records();
        Ok(move |out: &mut Vec<(K, C)>| {
            out.extend(merged.by_ref().take(BATCH));
            Ok(())
        })
    }
}
