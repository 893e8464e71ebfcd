//! Joins two inputs by sorting both on their keys' hashes and walking them together.
//!
//! At each hash the two sides are read in turn until one of them ends. That one is held, and the other is streamed past
//! it, so a key may have any number of values on either side as long as it has few on the other.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::input::Input;
use super::partitioning::Target;
use crate::data::{Closure, Data, Key};
use crate::memory::{Reservation, heap_size};
use crate::plan::{Code, Operator, Partition, Site, Stream, batched};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{ByHash, Sorted};

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// `keep` sees each row of the full outer join, and makes a value of those that it wants.
    pub(super) fn join_at<W: Data, U: Data>(
        &self,
        site: Site,
        target: &Target,
        other: &Rdd<(K, W)>,
        keep: impl Fn(Option<V>, Option<W>) -> Option<U> + Closure,
    ) -> Rdd<(K, U)> {
        let ((left, first), (right, second)) = (Input::at(target, self), Input::at(target, other));
        target.rdd(self, site, Join { left, right, keep: Code::new(keep), types: PhantomData }, vec![first, second])
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "F: Closure")]
struct Join<K, V, W, F> {
    left: Input,
    right: Input,
    keep: Code<F>,
    types: PhantomData<(K, V, W)>,
}

impl<K: Key, V: Data, W: Data, U: Data, F> Operator for Join<K, V, W, F>
where
    F: Fn(Option<V>, Option<W>) -> Option<U> + Closure,
{
    type Out = (K, U);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(K, U)> + 'a> {
        let mut rows = Rows {
            left: Side::new(self.left.sorted(partition, 0, ByHash)?),
            right: Side::new(self.right.sorted(partition, 1, ByHash)?),
            hash: 0,
            streams_left: true,
            reservation: partition.task.memory.reservation(),
        };
        Ok(batched(move || {
            while let Some((key, left, right)) = rows.next()? {
                if let Some(value) = (self.keep)(left, right) {
                    return Ok(Some((key, value)));
                }
                partition.task.check_killed()?;
            }
            Ok(None)
        }))
    }
}

type Row<K, V, W> = (K, Option<V>, Option<W>);

/// The full outer join.
struct Rows<'a, K, V, W> {
    left: Side<'a, K, V>,
    right: Side<'a, K, W>,
    hash: u64,
    streams_left: bool,
    reservation: Reservation<'a>,
}

impl<K: Key, V: Data, W: Data> Rows<'_, K, V, W> {
    #[inline]
    fn next(&mut self) -> TaskResult<Option<Row<K, V, W>>> {
        loop {
            if self.left.taken.is_empty() && self.right.taken.is_empty() && !self.start_hash()? {
                self.reservation.release();
                return Ok(None);
            }
            let row = if self.streams_left {
                self.left.stream_past(&mut self.right, self.hash)?
            } else {
                self.right.stream_past(&mut self.left, self.hash)?.map(|(key, right, left)| (key, left, right))
            };
            if row.is_some() {
                return Ok(row);
            }
        }
    }

    /// False at the end of both sides.
    fn start_hash(&mut self) -> TaskResult<bool> {
        let Some(hash) = self.left.rest.prefix().into_iter().chain(self.right.rest.prefix()).min() else {
            return Ok(false);
        };
        let mut bytes = 0;
        while self.left.has_more(hash) && self.right.has_more(hash) {
            // A lone pair from each side is in memory already, however large.
            if !self.reservation.cover_group(bytes) {
                let rest = self.left.rest.weigh_rest_at(hash)? + self.right.rest.weigh_rest_at(hash)?;
                return Err(self.reservation.too_large(&self.left.taken[0].pair.0, bytes + rest));
            }
            self.left.take(hash)?;
            self.right.take(hash)?;
            bytes += self.left.last_weight() + self.right.last_weight();
        }
        (self.hash, self.streams_left) = (hash, !self.right.has_more(hash));
        if self.left.taken.is_empty() {
            self.left.take(hash)?;
            self.right.take(hash)?;
        }
        Ok(true)
    }
}

struct Side<'a, K, V> {
    rest: Sorted<'a, K, V, ByHash>,
    /// All of the current hash if this side is held, and the next few if it is streamed.
    taken: VecDeque<Taken<K, V>>,
    /// Where on the held side the first of `taken` looks for its next partner.
    resume_at: usize,
}

struct Taken<K, V> {
    pair: (K, V),
    has_partner: bool,
}

impl<'a, K: Key, V: Data> Side<'a, K, V> {
    fn new(rest: Sorted<'a, K, V, ByHash>) -> Self {
        Self { rest, taken: VecDeque::new(), resume_at: 0 }
    }

    #[inline]
    fn has_more(&self, hash: u64) -> bool {
        self.rest.prefix() == Some(hash)
    }

    #[inline]
    fn take(&mut self, hash: u64) -> TaskResult<()> {
        if let Some(pair) = self.rest.next_at(hash)? {
            self.taken.push_back(Taken { pair, has_partner: false });
        }
        Ok(())
    }

    #[inline]
    fn last_weight(&self) -> usize {
        self.taken.back().map_or(0, |last| size_of_val(last) + heap_size(&last.pair))
    }

    /// Takes one step, which may give a row. A value is moved into its last row, and cloned into the others.
    #[inline]
    fn stream_past<W: Data>(&mut self, held: &mut Side<K, W>, hash: u64) -> TaskResult<Option<Row<K, V, W>>> {
        let Some(current) = self.taken.pop_front() else {
            let leftover = held.taken.pop_front().filter(|taken| !taken.has_partner);
            return Ok(leftover.map(|Taken { pair: (key, value), .. }| (key, None, Some(value))));
        };
        if self.taken.is_empty() {
            self.take(hash)?;
        }
        let mut partners = (self.resume_at..held.taken.len()).filter(|&at| held.taken[at].pair.0 == current.pair.0);
        let (partner, next) = (partners.next(), partners.next());
        self.resume_at = next.unwrap_or(0);

        let theirs = match partner {
            None => None,
            Some(at) if next.is_none() && self.taken.is_empty() => held.taken.remove(at).map(|taken| taken.pair.1),
            Some(at) => {
                held.taken[at].has_partner = true;
                Some(held.taken[at].pair.1.clone())
            }
        };
        let (key, ours) = if next.is_some() { self.taken.push_front_mut(current).pair.clone() } else { current.pair };
        Ok(Some((key, Some(ours), theirs)))
    }
}
