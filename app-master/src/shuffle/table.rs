//! The hash table behind combining.
//!
//! A large table costs two cache misses per record. This one hashes a whole batch first and prefetches some records
//! ahead, so that the misses overlap with each other and with useful work. General-purpose maps offer no way to do
//! that. Entries keep the order in which their keys first came, which makes a rerun write the same bytes.

use std::hash::{BuildHasher, Hash};

use branches::prefetch_read_data;
use foldhash::fast::RandomState;

use crate::footprint::FIRST_LEVEL_CACHE;

/// How many records ahead a slot is prefetched, and then the entry that it names.
const SLOT_LEAD: usize = 32;
const ENTRY_LEAD: usize = 16;

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// One more than the entry's index, or zero if the slot is vacant.
    entry: u32,
}

pub(crate) struct CombineTable<K, C> {
    /// Linear probing; the length is a power of two, and at least twice the number of entries.
    slots: Vec<Slot>,
    /// A combiner is `None` only while it is lent to the user's function.
    entries: Vec<(K, Option<C>)>,
    hasher: RandomState,
    /// Those of the current batch; kept for its allocation.
    hashes: Vec<u32>,
}

impl<K: Hash + Eq, C> CombineTable<K, C> {
    pub fn new() -> Self {
        Self {
            slots: vec![Slot::default(); 16],
            entries: Vec::new(),
            hasher: RandomState::default(),
            hashes: Vec::new(),
        }
    }

    /// Moves `batch` into the table. It stops early once `is_enough` has said so of a new combiner.
    pub fn absorb<V>(
        &mut self,
        batch: &mut std::vec::IntoIter<(K, V)>,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
        mut is_enough: impl FnMut(&K, &C) -> bool,
    ) {
        let mut hashes = std::mem::take(&mut self.hashes);
        hashes.clear();
        hashes.resize(batch.len() + SLOT_LEAD, 0);
        for (hash, (key, _)) in std::iter::zip(&mut hashes[..], batch.as_slice()) {
            let wide = self.hasher.hash_one(key);
            *hash = (wide ^ (wide >> 32)) as u32;
        }
        reserve(&mut self.slots, self.entries.len() + batch.len());
        for &hash in &hashes[..SLOT_LEAD] {
            self.prefetch_slot(hash);
        }
        for &hash in &hashes[..ENTRY_LEAD] {
            self.prefetch_entry(hash);
        }
        for ahead in hashes.array_windows::<{ SLOT_LEAD + 1 }>() {
            let Some(record) = batch.next() else { break };
            self.prefetch_slot(ahead[SLOT_LEAD]);
            self.prefetch_entry(ahead[ENTRY_LEAD]);
            match self.find(ahead[0], &record.0) {
                Ok(combiner) => *combiner = combiner.take().map(|combiner| add(combiner, record.1)),
                Err(vacant) => {
                    let combiner = create(record.1);
                    let is_last = is_enough(&record.0, &combiner);
                    self.entries.push((record.0, Some(combiner)));
                    self.slots[vacant] = Slot { hash: ahead[0], entry: self.entries.len() as u32 };
                    if is_last {
                        break;
                    }
                }
            }
        }
        self.hashes = hashes;
    }

    #[inline]
    fn slot_index(&self, position: usize) -> usize {
        position & (self.slots.len() - 1)
    }

    #[inline]
    fn prefetch_slot(&self, hash: u32) {
        prefetch_read_data::<_, FIRST_LEVEL_CACHE>(self.slots.as_ptr().wrapping_add(self.slot_index(hash as usize)));
    }

    /// Guesses between the key's first two slots, without a branch.
    #[inline]
    fn prefetch_entry(&self, hash: u32) {
        let [home, next] = [0, 1].map(|step| self.slots[self.slot_index(hash as usize + step)]);
        let likely = std::hint::select_unpredictable(home.hash == hash, home.entry, next.entry);
        // An entry may straddle two cache lines.
        let end = self.entries.as_ptr().wrapping_add(likely as usize);
        prefetch_read_data::<_, FIRST_LEVEL_CACHE>(end.wrapping_sub(1));
        prefetch_read_data::<_, FIRST_LEVEL_CACHE>(end.wrapping_byte_sub(1));
    }

    /// The key's combiner, or the vacant slot where the key belongs.
    #[inline]
    fn find(&mut self, hash: u32, key: &K) -> Result<&mut Option<C>, usize> {
        let mut at = self.slot_index(hash as usize);
        loop {
            let slot = self.slots[at];
            let Some(entry) = (slot.entry as usize).checked_sub(1) else { return Err(at) };
            if slot.hash == hash && self.entries[entry].0 == *key {
                return Ok(&mut self.entries[entry].1);
            }
            at = self.slot_index(at + 1);
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &C)> {
        self.entries.iter().filter_map(|(key, combiner)| Some((key, combiner.as_ref()?)))
    }

    pub fn into_records(self) -> impl Iterator<Item = (K, C)> {
        self.entries.into_iter().filter_map(|(key, combiner)| Some((key, combiner?)))
    }
}

fn reserve(slots: &mut Vec<Slot>, entries: usize) {
    if entries * 2 <= slots.len() {
        return;
    }
    assert!(entries <= i32::MAX as usize, "one partition has over two billion keys; use more partitions");
    let old = std::mem::replace(slots, vec![Slot::default(); (entries * 2).next_power_of_two()]);
    let mask = slots.len() - 1;
    for slot in old.into_iter().filter(|slot| slot.entry != 0) {
        let mut at = slot.hash as usize & mask;
        while slots[at].entry != 0 {
            at = (at + 1) & mask;
        }
        slots[at] = slot;
    }
}

#[cfg(test)]
mod tests {
    use std::hash::Hasher;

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
        assert!(table.into_records().eq((0..5000).rev().map(|key| (key, 3))));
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
        assert!(table.iter().map(|(key, sum)| (key.0, *sum)).eq((0..300).map(|n| (n, 2 * n + 300))));
    }
}
