//! The spread of a figure over any number of tasks, in fixed memory.

use stokehold_protocol::history::Spread;

const SIZE: usize = 512;

/// Exact extremes, and a uniform sample for the quartiles.
#[derive(Default)]
pub(super) struct Sample {
    values: Vec<u64>,
    seen: usize,
    min: u64,
    max: u64,
}

impl Sample {
    pub fn add(&mut self, value: u64) {
        (self.min, self.max) = if self.seen == 0 { (value, value) } else { (self.min.min(value), self.max.max(value)) };
        self.seen += 1;
        if self.values.len() < SIZE {
            self.values.push(value);
        } else if let Some(kept) = self.values.get_mut(fastrand::Rng::with_seed(self.seen as u64).usize(..self.seen)) {
            *kept = value;
        }
    }

    pub fn spread(&mut self) -> Option<Spread> {
        self.values.sort_unstable();
        let last = self.values.len().checked_sub(1)?;
        let [p25, median, p75] = [1, 2, 3].map(|quarters| self.values[last * quarters / 4]);
        Some(Spread { min: self.min, p25, median, p75, max: self.max })
    }
}
