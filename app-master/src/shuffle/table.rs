//! The hash table behind combining.
//!
//! A large table costs two cache misses per record. This one takes records a batch at a time and prefetches for the
//! whole batch before it touches any of them, so that the misses overlap. General-purpose maps offer no way to do
//! that. Entries keep the order in which their keys first came, which makes a rerun write the same bytes.

use std::hash::{BuildHasher, Hash};

use branches::prefetch_read_data;
use foldhash::fast::RandomState;

use crate::plan::BATCH;

const FIRST_LEVEL_CACHE: i32 = 0;

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// One more than the entry's index, or zero if the slot is vacant.
    entry: u32,
}

pub(crate) struct CombineTable<K, C> {
    /// Linear probing; the length is a power of two, and at least twice the number of entries.
    slots: Vec<Slot>,
    /// `None` only while a combiner has been lent to the user's function.
    entries: Vec<Option<(K, C)>>,
    hasher: RandomState,
}

impl<K: Hash + Eq, C> CombineTable<K, C> {
    pub fn new() -> Self {
        Self { slots: vec![Slot::default(); 16], entries: Vec::new(), hasher: RandomState::default() }
    }

    /// Empties `batch` into the table.
    pub fn absorb<V>(&mut self, batch: &mut Vec<(K, V)>, create: impl Fn(V) -> C, add: impl Fn(C, V) -> C) {
        let mut hashes = [0; 2 * BATCH];
        let mut records = batch.drain(..);
        while records.len() > 0 {
            let count = records.len().min(hashes.len());
            let hashes = &mut hashes[..count];
            self.reserve(count);
            self.prefetch(records.as_slice(), hashes);
            for (&hash, (key, value)) in hashes.iter().zip(&mut records) {
                self.upsert(hash, key, value, &create, &add);
            }
        }
    }

    #[inline]
    fn prefetch<V>(&self, records: &[(K, V)], hashes: &mut [u32]) {
        let mask = self.slots.len() - 1;
        for (hash, (key, _)) in hashes.iter_mut().zip(records) {
            let wide = self.hasher.hash_one(key);
            *hash = (wide ^ (wide >> 32)) as u32;
            prefetch_read_data::<_, FIRST_LEVEL_CACHE>(self.slots.as_ptr().wrapping_add(*hash as usize & mask));
        }
        for &hash in &*hashes {
            let home = self.slots[hash as usize & mask];
            let next = self.slots[(hash as usize + 1) & mask];
            let likely = std::hint::select_unpredictable(home.hash == hash, home.entry, next.entry);
            let entry = self.entries.as_ptr().wrapping_add(likely as usize).wrapping_sub(1);
            prefetch_read_data::<_, FIRST_LEVEL_CACHE>(entry);
        }
    }

    #[inline]
    fn upsert<V>(&mut self, hash: u32, key: K, value: V, create: impl Fn(V) -> C, add: impl Fn(C, V) -> C) {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let slot = self.slots[at];
            if slot.entry == 0 {
                self.entries.push(Some((key, create(value))));
                self.slots[at] = Slot { hash, entry: self.entries.len() as u32 };
                return;
            }
            if slot.hash == hash {
                let entry = &mut self.entries[slot.entry as usize - 1];
                if let Some((held, combiner)) = entry.take_if(|(held, _)| *held == key) {
                    *entry = Some((held, add(combiner, value)));
                    return;
                }
            }
            at = (at + 1) & mask;
        }
    }

    fn reserve(&mut self, more: usize) {
        let entries = self.entries.len() + more;
        if entries * 2 <= self.slots.len() {
            return;
        }
        assert!(entries <= i32::MAX as usize, "one partition has over two billion keys; use more partitions");
        let mut slots = vec![Slot::default(); (entries * 2).next_power_of_two()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|slot| slot.entry != 0) {
            let mut at = slot.hash as usize & mask;
            while slots[at].entry != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
        self.slots = slots;
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, C)> {
        self.entries.iter().flatten()
    }

    pub fn into_records(self) -> impl Iterator<Item = (K, C)> {
        self.entries.into_iter().flatten()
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
            table.absorb(&mut (0..5000u32).rev().map(|key| (key, 1)).collect(), |one| one, |sum, one| sum + one);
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
        table.absorb(&mut (0..600).map(|n| (Colliding(n % 300), n)).collect(), |n| n, |a, b| a + b);
        assert!(table.iter().map(|(key, sum)| (key.0, *sum)).eq((0..300).map(|n| (n, 2 * n + 300))));
    }
}
