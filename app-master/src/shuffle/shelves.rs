//! Holds the pairs that are being sorted. Their [`Ticket`]s are sorted and merged in their place, by code that is
//! compiled once. So this is all of a sort that depends on the user's types.

use std::cmp::Ordering;

use branches::prefetch_read_data;

use super::order::SortOrder;
use crate::batch::{AnyBatch, BatchLimit, NewBatch, new_batch, typed};
use crate::data::Data;
use crate::footprint::{FIRST_LEVEL_CACHE, prefetch_heap};

/// How many pairs ahead of the one that is taken another is fetched.
const LEAD: usize = 16;

/// A key's prefix, and then where its pair lies. So tickets with equal prefixes sort in the order that their pairs
/// came.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u128);

impl Ticket {
    #[inline]
    fn new(prefix: u64, shelf: usize, index: usize) -> Self {
        Self(u128::from(prefix) << 64 | (shelf as u128) << 48 | index as u128)
    }

    #[inline]
    pub fn prefix(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub fn shelf(self) -> usize {
        usize::from((self.0 >> 48) as u16)
    }

    #[inline]
    fn index(self) -> usize {
        (self.0 as u64 & u64::MAX >> 16) as usize
    }
}

/// A sort in memory uses one shelf, and a merge one for each run.
pub(crate) trait Shelves {
    fn new_batch(&self) -> NewBatch;

    /// What a pair takes here beyond its own size, with its ticket and the room that a growing shelf keeps free.
    fn overhead(&self) -> usize;

    /// Moves a batch to the end of a shelf, and appends a ticket for each pair.
    fn put(&mut self, shelf: usize, batch: &mut dyn AnyBatch, tickets: &mut Vec<Ticket>);

    /// Decides between keys with equal prefixes.
    fn break_tie(&self, a: Ticket, b: Ticket) -> Ordering;

    /// Given the first shelf's tickets in the order of their prefixes, finishes the sort.
    fn sort_ties(&mut self, tickets: &mut [Ticket]);

    /// Moves the pairs of the first tickets to `out`, as many as make a batch.
    fn take(&mut self, tickets: &[Ticket], out: &mut dyn AnyBatch);

    /// Frees a shelf, to start it anew.
    fn clear(&mut self, shelf: usize);
}

pub(crate) fn new_shelves<K: Data, V: Data>(order: impl SortOrder<K>) -> Box<dyn Shelves> {
    Box::new(Pairs::<K, V, _, false> { shelves: Vec::new(), order })
}

/// Shelves for few pairs. They sort ties more slowly, but no sort is compiled for them.
pub(crate) fn small_shelves<K: Data, V: Data>(order: impl SortOrder<K>) -> Box<dyn Shelves> {
    Box::new(Pairs::<K, V, _, true> { shelves: Vec::new(), order })
}

struct Pairs<K, V, O, const SMALL: bool> {
    shelves: Vec<Vec<Option<(K, V)>>>,
    order: O,
}

impl<K: Data, V: Data, O: SortOrder<K>, const SMALL: bool> Shelves for Pairs<K, V, O, SMALL> {
    fn new_batch(&self) -> NewBatch {
        new_batch::<(K, V)>
    }

    fn overhead(&self) -> usize {
        2 * size_of::<Option<(K, V)>>() - size_of::<(K, V)>() + size_of::<Ticket>()
    }

    fn put(&mut self, shelf: usize, batch: &mut dyn AnyBatch, tickets: &mut Vec<Ticket>) {
        while self.shelves.len() <= shelf {
            self.shelves.push(Vec::new());
        }
        let pairs = &mut self.shelves[shelf];
        for pair in typed::<(K, V)>(batch).drain(..) {
            tickets.push(Ticket::new(self.order.prefix(&pair.0), shelf, pairs.len()));
            pairs.push(Some(pair));
        }
    }

    fn break_tie(&self, a: Ticket, b: Ticket) -> Ordering {
        let pair = |ticket: Ticket| &self.shelves[ticket.shelf()][ticket.index()];
        if O::BREAKS_TIES { break_tie(self.order, pair(a), pair(b)) } else { Ordering::Equal }
    }

    fn sort_ties(&mut self, tickets: &mut [Ticket]) {
        if const { !O::BREAKS_TIES } {
            return;
        } else if SMALL {
            return sort_tickets(self, tickets);
        }
        // Many keys have no prefix, or all the same one, and sorting their tickets would miss the cache at each step.
        let (order, mut gathered) = (self.order, Vec::new());
        let sort = |pairs: &mut [Option<(K, V)>]| pairs.sort_by(|a, b| break_tie(order, a, b));
        let Some(pairs) = self.shelves.first_mut() else { return };
        for tied in tickets.chunk_by(|a, b| a.prefix() == b.prefix()) {
            // A copy of so many, and the sort's own buffer, would take more than `overhead` allows.
            if tied.len() > pairs.len() / 2 {
                sort(pairs);
                for (index, ticket) in tickets.iter_mut().enumerate() {
                    *ticket = Ticket::new(ticket.prefix(), 0, index);
                }
                return;
            } else if tied.len() > 1 {
                gathered.reserve_exact(tied.len());
                for ticket in tied {
                    gathered.push(pairs[ticket.index()].take());
                }
                sort(&mut gathered);
                for ticket in tied.iter().rev() {
                    pairs[ticket.index()] = gathered.pop().flatten();
                }
            }
        }
    }

    fn take(&mut self, tickets: &[Ticket], out: &mut dyn AnyBatch) {
        let (out, mut limit) = (typed::<(K, V)>(out), BatchLimit::default());
        while !limit.is_full()
            && let Some(ticket) = tickets.get(out.len())
        {
            // Sorted pairs, and what they own, are scattered over the heap.
            if let Some(later) = tickets.get(out.len() + LEAD) {
                prefetch_read_data::<_, FIRST_LEVEL_CACHE>(
                    self.shelves[later.shelf()].as_ptr().wrapping_add(later.index()),
                );
            }
            let pair =
                out.push_mut(self.shelves[ticket.shelf()][ticket.index()].take().expect("a ticket is used once"));
            prefetch_heap(pair);
            limit.is_full_with(pair);
        }
    }

    fn clear(&mut self, shelf: usize) {
        if let Some(pairs) = self.shelves.get_mut(shelf) {
            *pairs = Vec::new();
        }
    }
}

#[inline]
fn break_tie<K, V>(order: impl SortOrder<K>, a: &Option<(K, V)>, b: &Option<(K, V)>) -> Ordering {
    match (a, b) {
        (Some((a, _)), Some((b, _))) => order.break_tie(a, b),
        _ => Ordering::Equal,
    }
}

/// Sorts by whole keys, and then by the order in which the pairs came.
pub(super) fn sort_tickets(shelves: &dyn Shelves, tickets: &mut [Ticket]) {
    tickets.sort_by(|&a, &b| compare(shelves, a, b));
}

#[inline]
pub(super) fn compare(shelves: &dyn Shelves, a: Ticket, b: Ticket) -> Ordering {
    a.prefix().cmp(&b.prefix()).then_with(|| shelves.break_tie(a, b).then(a.cmp(&b)))
}

#[cfg(test)]
mod tests {
    use crate::Context;

    #[test]
    fn a_sort_is_stable_however_many_keys_share_a_prefix() {
        let (ctx, mut random) = (Context::local().unwrap(), fastrand::Rng::with_seed(1));
        for percent in [0, 30, 50, 51, 90, 100] {
            let mut key = || {
                let start = if random.u8(..100) < percent {
                    "https://"
                } else {
                    ["aaaaaaaa", "zzzzzzzz", ""][random.usize(..3)]
                };
                format!("{start}{}", random.u8(..40))
            };
            let mut pairs = Vec::from_iter((0..600).map(|place| (key(), place)));
            let sorted = ctx.parallelize(pairs.clone(), 3).sort_by_key_in(1).collect().unwrap();
            pairs.sort();
            assert_eq!(sorted, pairs, "{percent}");
        }
    }
}
