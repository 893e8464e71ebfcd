//! Gathering all the values of each key.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Partitioner;
use super::input::Input;
use super::partitioning::Target;
use crate::data::{Data, Key};
use crate::memory::{Reservation, heap_size};
use crate::plan::{Operator, Partition, Site, Stream, fills_a_batch};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{ByHash, Sorted};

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
        self.group_at(&Target::for_one(self))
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
        self.cogroup_at(&Target::for_two(self, other), other)
    }

    /// [`cogroup`](Self::cogroup) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn cogroup_in<W: Data>(&self, partitions: impl Partitioner<K>, other: &Rdd<(K, W)>) -> Rdd<Cogrouped<K, V, W>> {
        self.cogroup_at(&Target::of(partitions), other)
    }

    #[track_caller]
    fn group_at(&self, target: &Target) -> Rdd<(K, Vec<V>)> {
        let (input, dependency) = Input::at(target, self);
        target.rdd(self, Site::caller("group_by_key"), Group { input, types: PhantomData }, vec![dependency])
    }

    #[track_caller]
    fn cogroup_at<W: Data>(&self, target: &Target, other: &Rdd<(K, W)>) -> Rdd<Cogrouped<K, V, W>> {
        let ((left, first), (right, second)) = (Input::at(target, self), Input::at(target, other));
        target.rdd(self, Site::caller("cogroup"), Cogroup { left, right, types: PhantomData }, vec![first, second])
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Group<K, V> {
    input: Input,
    types: PhantomData<(K, V)>,
}

impl<K: Key, V: Data> Operator for Group<K, V> {
    type Out = (K, Vec<V>);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a> {
        let mut pairs = self.input.sorted(partition, 0, ByHash)?;
        let mut reservation = partition.task.memory.reservation();
        Ok(move |out: &mut Vec<Self::Out>| {
            let mut batch_bytes = 0;
            while !fills_a_batch(out.len(), batch_bytes)
                && let Some(hash) = pairs.prefix()
            {
                let mut groups = Groups::new(hash, out, &mut reservation);
                groups.gather(&mut pairs, |values| values)?;
                batch_bytes += groups.bytes;
            }
            if out.is_empty() {
                reservation.release();
            }
            Ok(())
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Cogroup<K, V, W> {
    left: Input,
    right: Input,
    types: PhantomData<(K, V, W)>,
}

impl<K: Key, V: Data, W: Data> Operator for Cogroup<K, V, W> {
    type Out = Cogrouped<K, V, W>;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a> {
        let (mut left, mut right) = (self.left.sorted(partition, 0, ByHash)?, self.right.sorted(partition, 1, ByHash)?);
        let mut reservation = partition.task.memory.reservation();
        Ok(move |out: &mut Vec<Self::Out>| {
            let mut batch_bytes = 0;
            while !fills_a_batch(out.len(), batch_bytes)
                && let Some(hash) = left.prefix().into_iter().chain(right.prefix()).min()
            {
                let mut groups = Groups::new(hash, out, &mut reservation);
                groups.gather(&mut left, |(ours, _)| ours)?;
                groups.gather(&mut right, |(_, theirs)| theirs)?;
                batch_bytes += groups.bytes;
            }
            if out.is_empty() {
                reservation.release();
            }
            Ok(())
        })
    }
}

/// The groups of the keys with one hash, which is nearly always one key, at the end of a batch.
struct Groups<'g, 'a, K, G> {
    hash: u64,
    first: usize,
    batch: &'g mut Vec<(K, G)>,
    bytes: usize,
    reservation: &'g mut Reservation<'a>,
}

impl<'g, 'a, K: Key, G: Default> Groups<'g, 'a, K, G> {
    fn new(hash: u64, batch: &'g mut Vec<(K, G)>, reservation: &'g mut Reservation<'a>) -> Self {
        Self { hash, first: batch.len(), batch, bytes: 0, reservation }
    }

    fn gather<V: Data>(
        &mut self,
        pairs: &mut Sorted<K, V, ByHash>,
        side: impl Fn(&mut G) -> &mut Vec<V>,
    ) -> TaskResult<()> {
        while let Some((key, value)) = pairs.next_at(self.hash)? {
            self.bytes += size_of::<V>() + heap_size(&value);
            if !self.reservation.cover_group(self.bytes) {
                return Err(self.reservation.too_large(&key, self.bytes + pairs.weigh_rest_at(self.hash)?));
            }
            let group = match self.batch[self.first..].iter().position(|(known, _)| *known == key) {
                Some(at) => &mut self.batch[self.first + at],
                None => self.batch.push_mut((key, G::default())),
            };
            side(&mut group.1).push(value);
        }
        Ok(())
    }
}
