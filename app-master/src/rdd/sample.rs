//! Random samples that come out the same on every attempt.

use std::hash::BuildHasher;

use fastrand::Rng;
use foldhash::quality::FixedState;
use stokehold_runtime::TaskResult;
use stokehold_scheduler::CallSite;

use super::Rdd;
use super::elementwise::filtered;
use crate::batch::{OneByOne, Stream};
use crate::data::Data;
use crate::task::Partition;

impl<T: Data> Rdd<T> {
    /// Keeps each record with probability `fraction`, from 0 to 1. The same seed keeps the same records of the same
    /// partitions, in every job and on every retry.
    ///
    /// ```
    /// let tenth = stokehold::Context::local()?.parallelize(0..10_000, 4).sample(0.1, 7);
    /// assert!((900..1100).contains(&tenth.count()?));
    /// assert_eq!(tenth.collect()?, tenth.collect()?);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Rdd<T> {
        let site = CallSite::caller("sample");
        if !(0.0..=1.0).contains(&fraction) {
            return self.refused(site, format_args!("needs a fraction from 0 to 1, not {fraction}"));
        }
        let sample = self.narrow(site, &(fraction, seed), |settings, partition| {
            let (fraction, mut random) = (settings.0, generator(settings.1, partition));
            Ok(filtered(partition.parent(0)?, move |_: &T| random.f64() < fraction))
        });
        sample.partitioned_like(&self.any)
    }

    /// Repeats each record a random number of times, `fraction` on average, which may be over 1. It is as repeatable
    /// as [`sample`](Self::sample).
    ///
    /// ```
    /// let resampled = stokehold::Context::local()?.parallelize(0..1000, 4).sample_with_replacement(3.0, 7);
    /// assert!((2800..3200).contains(&resampled.count()?));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sample_with_replacement(&self, fraction: f64, seed: u64) -> Rdd<T> {
        let site = CallSite::caller("sample_with_replacement");
        if !(0.0..f64::INFINITY).contains(&fraction) {
            return self.refused(site, format_args!("needs a finite fraction of 0 or more, not {fraction}"));
        }
        let sample = self.narrow(site, &(fraction, seed), |settings, partition| {
            poisson::<T>(partition.parent(0)?.one_by_one(), settings.0, generator(settings.1, partition))
        });
        sample.partitioned_like(&self.any)
    }
}

/// Hashed, so that neighbouring seeds and partitions share no sequence.
fn generator(seed: u64, partition: &Partition) -> Rng {
    Rng::with_seed(FixedState::default().hash_one((seed, partition.index as u64)))
}

/// Lays the records along a line, `fraction` long each, and emits whichever lies under each point of a Poisson process.
fn poisson<T: Data>(mut parent: OneByOne<T>, fraction: f64, mut random: Rng) -> TaskResult<Stream> {
    let mut gap = move || -(1.0 - random.f64()).ln();
    let (mut record, mut point) = (parent.next()?, gap());
    Ok(Stream::of_each(move || {
        while record.is_some() && point >= fraction {
            record = parent.next()?;
            point -= fraction;
        }
        point += gap();
        Ok(record.clone())
    }))
}
