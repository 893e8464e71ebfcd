//! Cuts keys into even ranges by sampling them.
//!
//! This is part of the lineage like any other work, so it is lazy, and is recovered and cancelled with its job:
//!
//! ```text
//! input ── sample ─▷ choose_bounds ─▷ ┐
//!   └─────────────────────────────── locate ── dispatch ─▷ the ranges
//! ```

use std::cell::Cell;
use std::rc::Rc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Dependency, Partitions};

use crate::batch::{DataBatch, Stream, new_batch, typed};
use crate::data::Data;
use crate::footprint::heap_size;
use crate::rdd::{AnyRdd, Rdd};
use crate::shuffle::{SortOrder, small_shelves, sort, write_shuffle};
use crate::task::{Partition, Task, ship_consumer, ship_operator};

/// With a hundred keys for each, ranges differ in size by about a tenth.
const KEYS_PER_RANGE: usize = 100;
const LEAST_KEYS: usize = 10_000;
const MOST_KEYS: usize = 1_000_000;
/// A task keeps fewer keys if they are large.
const SAMPLE_BYTES: usize = 2 << 20;

/// At most `ranges - 1` distinct keys in ascending order, each the greatest of its range.
pub(super) fn sample_bounds<K: Data, V: Data>(
    pairs: &Rdd<(K, V)>,
    site: CallSite,
    order: impl SortOrder<K>,
    ranges: usize,
) -> Rdd<K> {
    let (input, keys) = (&pairs.any, ranges.saturating_mul(KEYS_PER_RANGE).clamp(LEAST_KEYS, MOST_KEYS));
    let samples = ship_consumer(&keys.div_ceil(input.likely_partitions()), |keys, task| sample::<K, V>(task, *keys));
    let operator = ship_operator(&ranges, move |ranges, partition| choose_bounds(partition, order, *ranges));
    Rdd::new(AnyRdd::new(&input.context, site, operator, vec![input.shuffled_by(samples)], Partitions::Fixed(1)))
}

/// A shuffle of `pairs` into ranges of about the same size.
pub(super) fn by_sampled_ranges<K: Data, V: Data>(
    pairs: &Rdd<(K, V)>,
    site: CallSite,
    order: impl SortOrder<K>,
    ranges: usize,
) -> Dependency {
    // The bounds go to the first section, which all readers share.
    let publish = ship_consumer(&(), |_, task| task.write_records(new_batch::<K>, usize::MAX, u64::MAX));
    let inputs = vec![pairs.any.dependency(), sample_bounds(pairs, site, order, ranges).any.shuffled_by(publish)];
    let operator = ship_operator(&(), move |_, partition| locate::<K, V>(partition, order));
    let located = AnyRdd::new(&pairs.any.context, site, operator, inputs, Partitions::Inherited);
    located.shuffled_by(ship_consumer(&(), |_, task| dispatch::<(K, V)>(task)))
}

/// Writes one to two times `keys` keys, each with the number of pairs that it stands for.
///
/// Every key has the same chance, which is halved whenever the sample grows too large. The gaps between picks are
/// drawn from the geometric distribution, so that the keys in between cost nothing.
fn sample<K: Data, V: Data>(task: &Task, keys: usize) -> TaskResult<()> {
    let (mut pairs, mut batch) = (task.records()?, Vec::<(K, V)>::new());
    let mut random = fastrand::Rng::with_seed(task.partition as u64);
    let (mut sample, mut bytes) = (Vec::<(K, f64)>::new(), 0);
    let (mut seen, mut next, mut chance) = (0, 0, 1f64);
    while pairs.pull(&mut batch)? {
        while let Some((key, _)) = batch.get(next - seen) {
            bytes += heap_size(key);
            sample.push((key.clone(), 0.0));
            if sample.len() > 2 * keys || (bytes > SAMPLE_BYTES && sample.len() > 8) {
                sample.retain(|_| random.bool());
                bytes = sample.weight(0..sample.len()) - size_of_val(&*sample);
                chance /= 2.0;
            }
            next += 1 + (1.0 - random.f64()).log(1.0 - chance) as usize;
        }
        seen += batch.len();
    }
    let each = seen as f64 / sample.len() as f64;
    for (_, weight) in &mut sample {
        *weight = each;
    }
    task.write(&sample)
}

/// A range ends when it has its share of what is left, so one very common key does not starve the later ranges.
fn choose_bounds<K: Data>(
    partition: &Partition,
    order: impl SortOrder<K>,
    mut ranges_left: usize,
) -> TaskResult<Stream> {
    let (mut input, total) = (partition.input(0, new_batch::<(K, f64)>)?, Rc::new(Cell::new(0.0)));
    let sum = Rc::clone(&total);
    let weighed = Stream::of(move |batch: &mut Vec<(K, f64)>| {
        input.pull(batch)?;
        sum.set(sum.get() + batch.iter().map(|(_, weight)| weight).sum::<f64>());
        Ok(())
    });
    let mut samples = sort(&partition.task.handle, weighed, small_shelves::<K, f64>(order))?.one_by_one::<(K, f64)>();
    let (mut previous, mut range_weight, mut weight_left) = (None::<K>, 0.0, total.get());
    Ok(Stream::of_each(move || {
        while ranges_left > 1
            && let Some((key, weight)) = samples.next()?
        {
            let is_full = range_weight >= weight_left / ranges_left as f64;
            let bound = previous.take().filter(|bound| {
                is_full && order.compare((order.prefix(bound), bound), (order.prefix(&key), &key)).is_ne()
            });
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

/// Gives each pair the number of its range.
fn locate<K: Data, V: Data>(partition: &Partition, order: impl SortOrder<K>) -> TaskResult<Stream> {
    let (mut published, mut bounds) = (partition.section(1, 0, new_batch::<K>)?.one_by_one::<K>(), Vec::new());
    while let Some(bound) = published.next()? {
        bounds.push((order.prefix(&bound), bound));
    }
    let mut parent = partition.parent(0)?.one_by_one::<(K, V)>();
    Ok(Stream::of(move |out: &mut Vec<(usize, (K, V))>| {
        for pair in parent.rest()? {
            let key = (order.prefix(&pair.0), &pair.0);
            out.push((bounds.partition_point(|(prefix, bound)| order.compare((*prefix, bound), key).is_lt()), pair));
        }
        Ok(())
    }))
}

fn dispatch<T: Data>(task: &Task) -> TaskResult<()> {
    let mut located = task.records()?.one_by_one::<(usize, T)>();
    write_shuffle(task, new_batch::<T>, &mut |batch, ranges| {
        let batch = typed(batch);
        for (range, record) in located.rest()? {
            ranges.push(range);
            batch.push(record);
        }
        Ok(())
    })
}
