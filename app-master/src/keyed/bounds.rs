//! Cuts keys into even ranges by sampling them.
//!
//! This is part of the lineage like any other work, so it is lazy, and is recovered and cancelled with its job:
//!
//! ```text
//! input ── Sample ─▷ ChooseBounds ── Publish ─▷ ┐
//!   └───────────────────────────────────────── Locate ── Dispatch ─▷ the ranges
//! ```

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::input::{Input, for_each_batch};
use crate::block::BlockWriter;
use crate::data::Data;
use crate::memory::heap_size;
use crate::plan::{Batches, Dependency, Operator, Partition, Partitions, Sink, Site, Stream, TaskContext, batched};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{Order, ShuffleWriter, Sorter};

/// With a hundred keys for each, ranges differ in size by about a tenth.
const KEYS_PER_RANGE: usize = 100;
const LEAST_KEYS: usize = 10_000;
const MOST_KEYS: usize = 1_000_000;
/// A task keeps fewer keys if they are large.
const SAMPLE_BYTES: usize = 2 << 20;

/// At most `ranges - 1` distinct keys in ascending order, each the greatest of its range.
pub(super) fn sample_bounds<K: Data, V: Data>(
    pairs: &Rdd<(K, V)>,
    site: Site,
    order: impl Order<K>,
    ranges: usize,
) -> Rdd<K> {
    let keys = ranges.saturating_mul(KEYS_PER_RANGE).clamp(LEAST_KEYS, MOST_KEYS).div_ceil(pairs.likely_partitions());
    let samples = pairs.shuffled_by(Sample { keys, types: PhantomData });
    Rdd::new(
        &pairs.context,
        site,
        ChooseBounds { order, ranges, keys: PhantomData },
        vec![samples],
        Partitions::Fixed(1),
    )
}

/// A shuffle of `pairs` into ranges of about the same size.
pub(super) fn by_sampled_ranges<K: Data, V: Data>(
    pairs: &Rdd<(K, V)>,
    site: Site,
    order: impl Order<K>,
    ranges: usize,
) -> Dependency {
    let bounds = sample_bounds(pairs, site, order, ranges).shuffled_by(Publish(PhantomData));
    let (locate, inputs) = (Locate { order, types: PhantomData }, vec![Input::in_place(pairs).1, bounds]);
    Rdd::new(&pairs.context, site, locate, inputs, Partitions::Inherited).shuffled_by(Dispatch::<(K, V)>(PhantomData))
}

/// Writes one to two times `keys` keys, each with the number of pairs that it stands for.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Sample<K, V> {
    keys: usize,
    types: PhantomData<(K, V)>,
}

impl<K: Data, V: Data> Sink for Sample<K, V> {
    type In = (K, V);

    /// Every key has the same chance, which is halved whenever the sample grows too large. The gaps between picks are
    /// drawn from the geometric distribution, so that the keys in between cost nothing.
    fn consume(&self, pairs: Batches<(K, V)>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let mut random = fastrand::Rng::with_seed(task.partition as u64);
        let (mut sample, mut bytes) = (Vec::new(), 0);
        let (mut seen, mut next, mut chance) = (0, 0, 1f64);
        pairs.for_each(|batch| {
            while let Some((key, _)) = batch.get(next - seen) {
                bytes += heap_size(key);
                sample.push(key.clone());
                if sample.len() > 2 * self.keys || (bytes > SAMPLE_BYTES && sample.len() > 8) {
                    sample.retain(|_| random.bool());
                    bytes = sample.iter().map(heap_size).sum();
                    chance /= 2.0;
                }
                next += 1 + (1.0 - random.f64()).log(1.0 - chance) as usize;
            }
            seen += batch.len();
            Ok(())
        })?;
        let weight = seen as f64 / sample.len() as f64;
        sample.into_iter().try_for_each(|key| out.push(&(key, weight)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "O: Order<K>")]
struct ChooseBounds<K, O> {
    order: O,
    ranges: usize,
    keys: PhantomData<K>,
}

impl<K: Data, O: Order<K>> Operator for ChooseBounds<K, O> {
    type Out = K;

    /// A range ends when it has its share of what is left, so one very common key does not starve the later ranges.
    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<K> + 'a> {
        let order = self.order;
        let (mut sorter, mut weight_left) = (Sorter::<K, f64, O>::new(partition.task, order), 0.0);
        Input::Shuffled.for_each(partition, 0, |batch: &mut Vec<(K, f64)>| {
            weight_left += batch.iter().map(|(_, weight)| weight).sum::<f64>();
            sorter.absorb(batch)
        })?;
        let (mut samples, mut ranges_left) = (sorter.finish()?, self.ranges);
        let (mut previous, mut range_weight) = (None::<K>, 0.0);
        Ok(batched(move || {
            while ranges_left > 1
                && let Some((key, weight)) = samples.next()?
            {
                let is_full = range_weight >= weight_left / ranges_left as f64;
                let differs =
                    |bound: &K| order.compare((order.prefix(bound), bound), (order.prefix(&key), &key)).is_ne();
                let bound = previous.take().filter(|bound| is_full && differs(bound));
                previous = Some(key);
                if bound.is_some() {
                    (weight_left, ranges_left, range_weight) = (weight_left - range_weight, ranges_left - 1, weight);
                    return Ok(bound);
                }
                range_weight += weight;
            }
            Ok(None)
        }))
    }
}

/// Writes everything to the first section, which all readers share.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Publish<T>(PhantomData<T>);

impl<T: Data> Sink for Publish<T> {
    type In = T;

    fn consume(&self, records: Batches<T>, out: &mut BlockWriter, _: &TaskContext) -> TaskResult<()> {
        records.for_each(|batch| batch.iter().try_for_each(|record| out.push(record)))
    }
}

/// Gives each pair the number of its range.
#[derive(Serialize, Deserialize)]
#[serde(bound = "O: Order<K>")]
struct Locate<K, V, O> {
    order: O,
    types: PhantomData<(K, V)>,
}

impl<K: Data, V: Data, O: Order<K>> Operator for Locate<K, V, O> {
    type Out = (usize, (K, V));

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a> {
        let (order, mut bounds) = (self.order, Vec::new());
        for_each_batch(partition.shuffled_section::<K>(1, 0)?, |batch| {
            bounds.extend(batch.drain(..).map(|bound| (order.prefix(&bound), bound)));
            Ok(())
        })?;
        let (mut parent, mut batch) = (partition.parent::<(K, V)>(0)?, Vec::new());
        Ok(move |out: &mut Vec<Self::Out>| {
            parent.pull(&mut batch)?;
            out.extend(batch.drain(..).map(|pair| {
                let key = (order.prefix(&pair.0), &pair.0);
                (bounds.partition_point(|(prefix, bound)| order.compare((*prefix, bound), key).is_lt()), pair)
            }));
            Ok(())
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Dispatch<T>(PhantomData<T>);

impl<T: Data> Sink for Dispatch<T> {
    type In = (usize, T);

    fn consume(&self, records: Batches<(usize, T)>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let mut writer = ShuffleWriter::new(task, out.sections());
        records.for_each(|batch| batch.iter().try_for_each(|(range, record)| writer.push(*range, record)))?;
        writer.finish(out)
    }
}
