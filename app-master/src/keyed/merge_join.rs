//! Joins two inputs by sorting both on their keys' hashes and walking them together.
//!
//! At each hash the two sides are read in turn until one of them ends. That one is held, and the other is streamed past
//! it, so a key may have any number of values on either side as long as it has few on the other.

use std::collections::VecDeque;

use stokehold_runtime::{Reservation, TaskResult};
use stokehold_scheduler::{CallSite, Sharing, Shipped};

use super::join_inputs::{JoinInput, open_inputs};
use super::target::Target;
use crate::batch::Stream;
use crate::data::{Closure, Data, Key};
use crate::footprint::heap_size;
use crate::rdd::Rdd;
use crate::shuffle::{SortedByHash, least_hash, too_large};
use crate::task::ship_operator;

/// Which inputs may be cut among tasks: those whose partners are dropped if they find no match.
type CanCut = [bool; 2];
pub(super) const INNER: CanCut = [true, true];
pub(super) const LEFT_OUTER: CanCut = [true, false];
pub(super) const RIGHT_OUTER: CanCut = [false, true];
pub(super) const FULL_OUTER: CanCut = [false, false];

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// `keep` sees each row of the full outer join, and makes a value of those that it wants.
    pub(super) fn join_at<W: Data, U: Data>(
        &self,
        site: CallSite,
        target: &Target,
        other: &Rdd<(K, W)>,
        can_cut: CanCut,
        keep: impl Fn(Option<V>, Option<W>) -> Option<U> + Closure,
    ) -> Rdd<(K, U)> {
        let operator = ship_operator(&(), move |_, partition| {
            let ([left, right], cut) = open_inputs(partition, [JoinInput::of::<K, V>(), JoinInput::of::<K, W>()])?;
            let mut rows = Rows::<K, V, W> {
                left: Side::new(left)?,
                right: Side::new(right)?,
                cut,
                hash: 0,
                streams_left: true,
                reservation: partition.task.handle.reservation(),
            };
            Ok(Stream::of_each(move || {
                while let Some((key, left, right)) = rows.next()? {
                    if let Some(value) = keep(left, right) {
                        return Ok(Some((key, value)));
                    }
                }
                Ok(None)
            }))
        });
        let operator = operator.map(|code| Shipped { sharing: Sharing::Join { can_cut }, ..code });
        let inputs = vec![target.bring_to_join(self, can_cut[0]), target.bring_to_join(other, can_cut[1])];
        Rdd::new(target.rdd(&self.any, site, operator, inputs))
    }
}

type Row<K, V, W> = (K, Option<V>, Option<W>);

/// The full outer join.
struct Rows<K, V, W> {
    left: Side<K, V>,
    right: Side<K, W>,
    /// The side of which this task has only a part. It is streamed, as the whole of it would be.
    cut: Option<usize>,
    hash: u64,
    streams_left: bool,
    reservation: Reservation,
}

impl<K: Key, V: Data, W: Data> Rows<K, V, W> {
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
        let Some(hash) = least_hash(self.left.rest.hash(), self.right.rest.hash()) else {
            return Ok(false);
        };
        let mut bytes = 0;
        while (self.cut == Some(0) || self.left.has_more(hash)) && (self.cut == Some(1) || self.right.has_more(hash)) {
            // A lone pair from each side is in memory already, however large.
            if !self.reservation.cover_group(bytes) {
                let rest = self.left.rest.weigh_rest_at(hash)? + self.right.rest.weigh_rest_at(hash)?;
                let key = self.left.taken.front().map_or_else(|| &self.right.taken[0].pair.0, |first| &first.pair.0);
                return Err(too_large(key, bytes + rest, &self.reservation));
            }
            self.left.take(hash)?;
            self.right.take(hash)?;
            bytes += self.left.last_weight() + self.right.last_weight();
        }
        (self.hash, self.streams_left) = (hash, self.cut.map_or(!self.right.has_more(hash), |cut| cut == 0));
        if self.left.taken.is_empty() && self.right.taken.is_empty() {
            self.left.take(hash)?;
            self.right.take(hash)?;
        }
        Ok(true)
    }
}

struct Side<K, V> {
    rest: SortedByHash<K, V>,
    /// All of the current hash if this side is held, and the next few if it is streamed.
    taken: VecDeque<Taken<K, V>>,
    /// Where on the held side the first of `taken` looks for its next partner.
    resume_at: usize,
}

struct Taken<K, V> {
    pair: (K, V),
    has_partner: bool,
}

impl<K: Key, V: Data> Side<K, V> {
    fn new(sorted: Stream) -> TaskResult<Self> {
        Ok(Self { rest: SortedByHash::new(sorted)?, taken: VecDeque::new(), resume_at: 0 })
    }

    #[inline]
    fn has_more(&self, hash: u64) -> bool {
        self.rest.hash() == Some(hash)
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
