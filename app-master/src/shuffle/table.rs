//! The hash table behind combining.
//!
//! A large table costs two cache misses per record. This one hashes a whole batch first and prefetches some records
//! ahead, so that the misses overlap with each other and with useful work. General-purpose maps offer no way to do
//! that. Entries keep the order in which their keys first came, which makes a rerun write the same bytes.

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::needs_drop;

use branches::prefetch_read_data;
use foldhash::fast::RandomState;

use crate::footprint::FIRST_LEVEL_CACHE;

/// How many records ahead a slot is prefetched, and then the entry that it names.
const SLOT_LEAD: usize = 64;
const ENTRY_LEAD: usize = 32;
/// A table with no more slots is in the cache already.
const CACHED_SLOTS: usize = 1 << 13;

pub(crate) struct CombineTable<K, C> {
    index: Index,
    entries: Vec<(K, C)>,
    hasher: RandomState,
    /// Those of the current batch; kept for its allocation.
    hashes: Vec<u32>,
}

impl<K: Hash + Eq, C: Clone> CombineTable<K, C> {
    pub fn new() -> Self {
        Self { index: Index::default(), entries: Vec::new(), hasher: RandomState::default(), hashes: Vec::new() }
    }

    /// Moves `batch` into the table. It stops early once `is_enough` has said so of a new combiner.
    #[expect(clippy::manual_hash_one)]
    pub fn absorb<V>(
        &mut self,
        batch: &mut std::vec::IntoIter<(K, V)>,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
        mut is_enough: impl FnMut(&K, &C) -> bool,
    ) {
        let Self { index, entries, hasher, hashes } = self;
        index.reserve(batch.len());
        let prefetches = index.slots.len() > CACHED_SLOTS;
        hashes.clear();
        hashes.resize(batch.len() + SLOT_LEAD, 0);
        for (at, (hash, (key, _))) in std::iter::zip(&mut hashes[..], batch.as_slice()).enumerate() {
            // `hash_one` would not be inlined.
            let mut state = hasher.build_hasher();
            key.hash(&mut state);
            let wide = state.finish();
            *hash = (wide ^ (wide >> 32)) as u32;
            if prefetches && at < SLOT_LEAD {
                index.prefetch(*hash);
            }
        }
        let prefetch_entry = |entries: &[(K, C)], end: usize| {
            let end = entries.as_ptr().wrapping_add(end);
            prefetch_read_data::<_, FIRST_LEVEL_CACHE>(end.wrapping_sub(1));
            // It may straddle two cache lines.
            prefetch_read_data::<_, FIRST_LEVEL_CACHE>(end.wrapping_byte_sub(1));
        };
        if prefetches {
            hashes[..ENTRY_LEAD].iter().for_each(|&hash| prefetch_entry(entries, index.guess(hash)));
        }
        for ahead in hashes.array_windows::<{ SLOT_LEAD + 1 }>() {
            let Some((key, value)) = batch.next() else { break };
            if prefetches {
                index.prefetch(ahead[SLOT_LEAD]);
                prefetch_entry(entries, index.guess(ahead[ENTRY_LEAD]));
            }
            match index.find(ahead[0], |at| entries[at].0 == key) {
                // The user's function takes its combiner by value, and an `Option` round each would make the table
                // larger. One that owns nothing is cloned, which is a copy.
                Ok(at) if const { !needs_drop::<C>() } => entries[at].1 = add(entries[at].1.clone(), value),
                Ok(at) => {
                    let (key, combiner) = entries.swap_remove(at);
                    let last = entries.len();
                    entries.push((key, add(combiner, value)));
                    entries.swap(at, last);
                }
                Err(vacant) => {
                    index.fill(vacant, ahead[0]);
                    let (key, combiner) = entries.push_mut((key, create(value)));
                    if is_enough(key, combiner) {
                        break;
                    }
                }
            }
        }
    }

    /// In the order in which their keys first came.
    pub fn entries(&self) -> &[(K, C)] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<(K, C)> {
        self.entries
    }
}

/// Finds the number of an entry by linear probing.
#[derive(Default)]
struct Index {
    /// A power of two, and at least twice the number of entries. A hash's low bits choose a slot, so a slot keeps only
    /// its high bits, and has one more than the entry's number in place of the low ones. A vacant slot is zero.
    slots: Vec<u32>,
    /// Each entry's, for when the slots grow.
    hashes: Vec<u32>,
}

impl Index {
    #[inline]
    fn low_bits(&self) -> u32 {
        self.slots.len().wrapping_sub(1) as u32
    }

    #[inline]
    fn prefetch(&self, hash: u32) {
        prefetch_read_data::<_, FIRST_LEVEL_CACHE>(self.slots.as_ptr().wrapping_add((hash & self.low_bits()) as usize));
    }

    /// One more than the number of the likelier entry in the hash's first two slots, without a branch.
    #[inline]
    fn guess(&self, hash: u32) -> usize {
        let low = self.low_bits();
        let [home, next] = [hash, hash.wrapping_add(1)].map(|at| self.slots[(at & low) as usize]);
        (std::hint::select_unpredictable(home ^ hash <= low, home, next) & low) as usize
    }

    /// The number of the entry, or the vacant slot where it belongs.
    #[inline]
    fn find(&self, hash: u32, is_it: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let (low, mut at) = (self.low_bits(), hash);
        loop {
            let slot = self.slots[(at & low) as usize];
            let Some(entry) = ((slot & low) as usize).checked_sub(1) else { return Err((at & low) as usize) };
            if slot ^ hash <= low && is_it(entry) {
                return Ok(entry);
            }
            at = at.wrapping_add(1);
        }
    }

    /// Gives a vacant slot to the next entry.
    #[inline]
    fn fill(&mut self, vacant: usize, hash: u32) {
        self.hashes.push(hash);
        self.slots[vacant] = hash & !self.low_bits() | self.hashes.len() as u32;
    }

    fn reserve(&mut self, more: usize) {
        let entries = self.hashes.len() + more;
        if entries * 2 < self.slots.len() {
            return;
        }
        assert!(entries <= i32::MAX as usize, "one partition has over two billion keys; use more partitions");
        let grown = Self { slots: vec![0; (entries * 2 + 1).next_power_of_two()], hashes: Vec::with_capacity(entries) };
        let hashes = std::mem::replace(self, grown).hashes;
        for (number, &hash) in hashes.iter().enumerate() {
            hashes.get(number + SLOT_LEAD).into_iter().for_each(|&later| self.prefetch(later));
            let (Ok(vacant) | Err(vacant)) = self.find(hash, |_| false);
            self.fill(vacant, hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_first_order_through_growth() {
        let mut table = CombineTable::new();
        for _ in 0..3 {
            table.absorb(
                &mut Vec::from_iter((0..5000u32).rev().map(|key| (key, 1))).into_iter(),
                |one| one,
                |sum, one| sum + one,
                |_, _| false,
            );
        }
        assert!(table.into_entries().into_iter().eq((0..5000).rev().map(|key| (key, 3))));
    }

    #[test]
    fn combiners_that_own_memory_keep_their_places() {
        let (mut table, pairs) = (CombineTable::new(), Vec::from_iter((0..90_000u32).map(|n| (n % 30_000, n))));
        for batch in pairs.chunks(256) {
            let add = |values: Vec<u32>, n| [values, vec![n]].concat();
            table.absorb(&mut Vec::from(batch).into_iter(), |n| vec![n], add, |_, _| false);
        }
        assert!(table.into_entries().into_iter().eq((0..30_000).map(|n| (n, vec![n, n + 30_000, n + 60_000]))));
    }

    #[test]
    fn keys_with_equal_hashes_stay_apart() {
        #[derive(PartialEq, Eq)]
        struct Colliding(u32);
        impl Hash for Colliding {
            fn hash<H: Hasher>(&self, _: &mut H) {}
        }
        let mut table = CombineTable::new();
        table.absorb(
            &mut Vec::from_iter((0..600).map(|n| (Colliding(n % 300), n))).into_iter(),
            |n| n,
            |a, b| a + b,
            |_, _| false,
        );
        assert!(table.entries().iter().map(|(key, sum)| (key.0, *sum)).eq((0..300).map(|n| (n, 2 * n + 300))));
    }
}
