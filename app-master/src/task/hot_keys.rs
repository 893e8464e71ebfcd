//! Notices the keys that hold much of a map task's records, so that the driver can share them among a join's tasks.
//!
//! It goes by nothing but the records and their order, so a task that runs again sets the same keys apart.

use foldhash::HashMap;
use stokehold_scheduler::HotKey;

/// A key is hot once it has one in so many of the samples, and at least [`LEAST_SAMPLES`].
const ONE_IN: u32 = 32;
const LEAST_SAMPLES: u32 = 8;
/// Misra and Gries's counts, of which this many miss no key that has twice the share of a hot one.
const COUNTERS: usize = ONE_IN as usize;

type Key = (usize, u64);

#[derive(Default)]
pub(super) struct HotKeys {
    pub found: Vec<HotKey>,
    places: HashMap<Key, usize>,
    first_section: usize,
    records: u64,
    samples: u32,
    counts: HashMap<Key, u32>,
}

impl HotKeys {
    pub const MOST: usize = 64;

    /// Their sections follow those of the reducers.
    pub fn after(reducers: usize) -> Self {
        Self { first_section: reducers, ..Self::default() }
    }

    #[inline]
    pub fn section_of(&mut self, reducer: usize, hash: u64) -> usize {
        self.records += 1;
        // One record in 16, at steps that no pattern in the data keeps time with.
        if self.records.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60 == 0 {
            self.sample((reducer, hash));
        }
        let Some(&place) = self.places.get(&(reducer, hash)) else { return reducer };
        self.found[place].records += 1;
        self.first_section + place
    }

    fn sample(&mut self, key: Key) {
        self.samples = self.samples.saturating_add(1);
        if self.places.contains_key(&key) || self.found.len() == Self::MOST {
            return;
        }
        let count = self.counts.entry(key).or_default();
        *count += 1;
        if *count >= LEAST_SAMPLES.max(self.samples / ONE_IN) {
            self.counts.remove(&key);
            self.places.insert(key, self.found.len());
            self.found.push(HotKey { reducer: key.0, hash: key.1, records: 0 });
        } else if self.counts.len() > COUNTERS {
            self.counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(hashes: impl Iterator<Item = u64>) -> Vec<(u64, u64)> {
        let mut keys = HotKeys::after(1);
        hashes.for_each(|hash| _ = keys.section_of(0, hash));
        keys.found.iter().map(|key| (key.hash, key.records)).collect()
    }

    #[test]
    fn a_common_key_is_found_in_any_pattern_and_rare_ones_are_not() {
        assert_eq!(found(0..100_000), []);
        for period in [2, 4, 8] {
            let [(0, records)] = found((0..80_000).map(|n| if n % period == 0 { 0 } else { n }))[..] else { panic!() };
            assert!(records > 78_000 / period);
        }
        let late = found((0..200_000).map(|n| if n < 100_000 { n / 200 } else { 7777 }));
        assert!(late.iter().any(|&(hash, records)| hash == 7777 && records > 90_000), "{late:?}");
    }
}
