//! Counting distinct records in fixed memory, with a HyperLogLog sketch whose registers are the keys of a shuffle.

use stokehold_scheduler::{CallSite, Error, Result};
use twox_hash::XxHash3_64;

use super::target::Target;
use crate::data::Key;
use crate::rdd::Rdd;
use crate::shuffle::fixed_hash;

impl<T: Key> Rdd<T> {
    /// About how many distinct records there are. It shuffles little, however many that is.
    ///
    /// `error` is the relative standard error, from 0.001 to 0.25: with 0.01, two counts in three are within 1%, and
    /// nearly all within 3%. With 0 the count is exact, and costs what [`distinct`](Self::distinct) does.
    ///
    /// ```
    /// let visitors = stokehold::Context::local()?.parallelize(0..30_000, 4).map(|n| n % 10_000);
    /// assert!(visitors.count_approx_distinct(0.01)?.abs_diff(10_000) < 400);
    /// assert_eq!(visitors.count_approx_distinct(0.0)?, 10_000);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn count_approx_distinct(&self, error: f64) -> Result<u64> {
        if error == 0.0 {
            return self.distinct().count();
        }
        let site = CallSite::caller("count_approx_distinct");
        if !(0.001..=0.25).contains(&error) {
            return Err(Error::InvalidArgument(format!("{site} needs an error of 0, or 0.001 to 0.25, not {error}")));
        }
        let bits = (2.0 * (1.04 / error).log2()).ceil() as u32;
        // The shuffle's hash is quick, but not even enough for this by itself.
        let ranks = self.map_at(site, &bits, |&bits, record| {
            let hash = XxHash3_64::oneshot(&fixed_hash(&record).to_le_bytes());
            ((hash >> (64 - bits)) as u32, (hash << bits).leading_zeros().min(64 - bits) as u8 + 1)
        });
        Ok(estimate(bits, &ranks.reduce_at(site, &Target::of::<u32, _>(1usize), u8::max).values().collect()?))
    }
}

/// Ertl's estimator, which needs no correction for small counts. `ranks` are those of the registers that were hit.
fn estimate(bits: u32, ranks: &[u8]) -> u64 {
    let registers = f64::from(1u32 << bits);
    if ranks.is_empty() {
        return 0;
    }
    let empty = 1.0 - ranks.len() as f64 / registers;
    let series = (1..64).map(|k| empty.powf(2f64.powi(k)) * 2f64.powi(k - 1)).sum::<f64>();
    let sum = registers * (empty + series) + ranks.iter().map(|&rank| 0.5f64.powi(rank.into())).sum::<f64>();
    (registers * registers / (2.0 * std::f64::consts::LN_2 * sum)).round() as u64
}
