//! Gathering all the values of each key.

use stokehold_runtime::{Reservation, TaskResult};
use stokehold_scheduler::CallSite;

use super::partitioner::Partitioner;
use super::target::Target;
use crate::batch::{Stream, fills_a_batch};
use crate::data::{Data, Key};
use crate::footprint::heap_size;
use crate::rdd::Rdd;
use crate::shuffle::{SortedByHash, find_key, least_hash, too_large};
use crate::task::{Partition, ship_operator};

type Cogrouped<K, V, W> = (K, (Vec<V>, Vec<W>));

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Gathers the values of each key, in the order in which this RDD has them. It is partitioned like
    /// [`reduce_by_key`](Self::reduce_by_key), which is much cheaper where it will do.
    ///
    /// One key's values must fit in a task's share of the [memory budget](crate::ContextBuilder::memory_budget).
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1), ('b', 2), ('a', 3)], 2);
    /// assert_eq!(pairs.group_by_key().sort_by_key().collect()?, [('a', vec![1, 3]), ('b', vec![2])]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn group_by_key(&self) -> Rdd<(K, Vec<V>)> {
        self.group_at(&Target::for_one(&self.any))
    }

    /// [`group_by_key`](Self::group_by_key) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn group_by_key_in(&self, partitions: impl Partitioner<K>) -> Rdd<(K, Vec<V>)> {
        self.group_at(&Target::of(partitions))
    }

    /// For each key of either RDD, its values in this one and in `other`. It is partitioned like
    /// [`join`](Self::join), and has the limit of [`group_by_key`](Self::group_by_key).
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a'), (1, 'b')], 2), ctx.parallelize([(1, 0.5), (2, 1.5)], 1));
    /// let groups = ours.cogroup(&theirs).sort_by_key().collect()?;
    /// assert_eq!(groups, [(1, (vec!['a', 'b'], vec![0.5])), (2, (vec![], vec![1.5]))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn cogroup<W: Data>(&self, other: &Rdd<(K, W)>) -> Rdd<Cogrouped<K, V, W>> {
        self.cogroup_at(&Target::for_two(&self.any, &other.any), other)
    }

    /// [`cogroup`](Self::cogroup) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn cogroup_in<W: Data>(&self, partitions: impl Partitioner<K>, other: &Rdd<(K, W)>) -> Rdd<Cogrouped<K, V, W>> {
        self.cogroup_at(&Target::of(partitions), other)
    }

    #[track_caller]
    fn group_at(&self, target: &Target) -> Rdd<(K, Vec<V>)> {
        let operator = ship_operator(&(), |_, partition| group::<K, V>(partition));
        Rdd::new(target.rdd(&self.any, CallSite::caller("group_by_key"), operator, vec![target.bring(self)]))
    }

    #[track_caller]
    fn cogroup_at<W: Data>(&self, target: &Target, other: &Rdd<(K, W)>) -> Rdd<Cogrouped<K, V, W>> {
        let operator = ship_operator(&(), |_, partition| cogroup::<K, V, W>(partition));
        Rdd::new(target.rdd(
            &self.any,
            CallSite::caller("cogroup"),
            operator,
            vec![target.bring(self), target.bring(other)],
        ))
    }
}

fn group<K: Key, V: Data>(partition: &Partition) -> TaskResult<Stream> {
    let mut pairs = SortedByHash::<K, V>::of(partition, 0)?;
    Ok(grouped(partition, move |groups: &mut Groups<K, Vec<V>>| {
        let Some(hash) = pairs.hash() else { return Ok(()) };
        groups.gather(&mut pairs, hash, |values| values)
    }))
}

fn cogroup<K: Key, V: Data, W: Data>(partition: &Partition) -> TaskResult<Stream> {
    let (mut left, mut right) = (SortedByHash::of(partition, 0)?, SortedByHash::of(partition, 1)?);
    Ok(grouped(partition, move |groups: &mut Groups<K, (Vec<V>, Vec<W>)>| {
        let Some(hash) = least_hash(left.hash(), right.hash()) else { return Ok(()) };
        groups.gather(&mut left, hash, |(ours, _)| ours)?;
        groups.gather(&mut right, hash, |(_, theirs)| theirs)
    }))
}

/// `next` gathers the groups of the next hash, or none at the end.
fn grouped<K: Key, G: 'static>(
    partition: &Partition,
    mut next: impl FnMut(&mut Groups<K, G>) -> TaskResult<()> + 'static,
) -> Stream {
    let mut reservation = partition.task.handle.reservation();
    Stream::of(move |batch: &mut Vec<(K, G)>| {
        let mut batch_bytes = 0;
        while !fills_a_batch(batch.len(), batch_bytes) {
            let mut groups = Groups { first: batch.len(), batch, bytes: 0, reservation: &mut reservation };
            next(&mut groups)?;
            if groups.batch.len() == groups.first {
                break;
            }
            batch_bytes += groups.bytes;
        }
        if batch.is_empty() {
            reservation.release();
        }
        Ok(())
    })
}

/// The groups of the keys with one hash, which is nearly always one key, at the end of a batch.
struct Groups<'a, K, G> {
    first: usize,
    batch: &'a mut Vec<(K, G)>,
    bytes: usize,
    reservation: &'a mut Reservation,
}

impl<K: Key, G: Default> Groups<'_, K, G> {
    fn gather<V: Data>(
        &mut self,
        pairs: &mut SortedByHash<K, V>,
        hash: u64,
        side: impl Fn(&mut G) -> &mut Vec<V>,
    ) -> TaskResult<()> {
        while let Some((key, value)) = pairs.next_at(hash)? {
            self.bytes += size_of::<V>() + heap_size(&value);
            if !self.reservation.cover_group(self.bytes) {
                return Err(too_large(&key, self.bytes + pairs.weigh_rest_at(hash)?, self.reservation));
            }
            let group = match find_key(&self.batch[self.first..], &key) {
                Some(at) => &mut self.batch[self.first + at],
                None => self.batch.push_mut((key, G::default())),
            };
            side(&mut group.1).push(value);
        }
        Ok(())
    }
}
