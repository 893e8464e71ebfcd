//! How many records make a batch: it is bounded by count and by bytes, and each record is weighed as it comes.

use std::mem::needs_drop;

use serde::Serialize;

use crate::footprint::heap_size_up_to;

/// Enough to hide a dynamic call and a cache miss, few enough to stay in the first-level cache.
pub(crate) const BATCH: usize = 256;
const BATCH_BYTES: usize = 256 << 10;

#[inline]
pub(crate) fn fills_a_batch(records: usize, bytes: usize) -> bool {
    records >= BATCH || bytes >= BATCH_BYTES
}

/// Tells when a batch that is being filled is full.
pub(crate) struct BatchLimit {
    /// How many more records it may get.
    room: usize,
    bytes: usize,
}

impl Default for BatchLimit {
    #[inline]
    fn default() -> Self {
        Self { room: BATCH, bytes: 0 }
    }
}

impl BatchLimit {
    /// One that is made of a parent's batch, record for record. A count of its own would only cut small ends off.
    #[inline]
    pub fn one_for_one() -> Self {
        Self { room: usize::MAX, bytes: 0 }
    }

    /// Counts a record in. True if it is the last that the batch should get.
    #[inline]
    pub fn is_full_with<T: Serialize>(&mut self, record: &T) -> bool {
        self.room = self.room.saturating_sub(1);
        self.bytes += size_of::<T>() + heap_size_up_to(record, BATCH_BYTES);
        self.is_full()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.room == 0 || self.bytes >= BATCH_BYTES
    }

    /// Moves records to `out` until the batch is full, and takes none beyond that. False if they ended first.
    #[inline]
    pub fn fill<T: Serialize>(&mut self, out: &mut Vec<T>, records: &mut impl Iterator<Item = T>) -> bool {
        if const { needs_drop::<T>() } {
            while !self.is_full()
                && let Some(record) = records.next()
            {
                self.is_full_with(out.push_mut(record));
            }
        } else {
            // They own nothing, so their number says it all, and the loop can be vectorised.
            let (room, before) = (BATCH_BYTES.saturating_sub(self.bytes).div_ceil(size_of::<T>().max(1)), out.len());
            out.extend(records.take(room.min(self.room)));
            self.room -= out.len() - before;
            self.bytes += (out.len() - before) * size_of::<T>();
        }
        self.is_full()
    }
}

/// [`BatchLimit::fill`] for a new batch.
#[inline]
pub(crate) fn fill_batch<T: Serialize>(out: &mut Vec<T>, records: &mut impl Iterator<Item = T>) -> bool {
    BatchLimit::default().fill(out, records)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths<T: Serialize>(mut records: impl Iterator<Item = T>) -> Vec<usize> {
        let next = || {
            let mut out = Vec::new();
            fill_batch(&mut out, &mut records);
            Some(out.len()).filter(|&length| length > 0)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_batch_ends_at_its_count_or_with_the_record_that_passes_its_bytes() {
        assert_eq!(lengths(0..600), [256, 256, 88]);
        assert_eq!(lengths(std::iter::repeat_n((), 257)), [256, 1]);
        assert_eq!(lengths(std::iter::repeat_n([[0u64; 32]; 32], 70)), [32, 32, 6]);
        assert_eq!(lengths((0..304).map(|n| vec![0u8; if n < 300 { 1 } else { 1 << 20 }])), [256, 45, 1, 1, 1]);
    }
}
