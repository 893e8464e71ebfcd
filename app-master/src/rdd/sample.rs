//! Random samples that come out the same on every attempt.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use fastrand::Rng;
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::Rdd;
use crate::data::Data;
use crate::plan::{Batch, Operator, Partition, Site, Stream};
use crate::scheduler::TaskResult;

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
        let site = Site::caller("sample");
        if !(0.0..=1.0).contains(&fraction) {
            return self.refused(site, format_args!("needs a fraction from 0 to 1, not {fraction}"));
        }
        self.narrow(site, Bernoulli(Sampling { fraction, seed, records: PhantomData })).partitioned_like(self)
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
        let site = Site::caller("sample_with_replacement");
        if !(0.0..f64::INFINITY).contains(&fraction) {
            return self.refused(site, format_args!("needs a finite fraction of 0 or more, not {fraction}"));
        }
        self.narrow(site, Poisson(Sampling { fraction, seed, records: PhantomData })).partitioned_like(self)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Sampling<T> {
    fraction: f64,
    seed: u64,
    records: PhantomData<T>,
}

impl<T> Sampling<T> {
    /// Hashed, so that neighbouring seeds and partitions share no sequence.
    fn generator(&self, partition: Partition) -> Rng {
        Rng::with_seed(FixedState::default().hash_one((self.seed, partition.index as u64)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Bernoulli<T>(Sampling<T>);

impl<T: Data> Operator for Bernoulli<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let (mut parent, mut random) = (partition.parent::<T>(0)?, self.0.generator(partition));
        Ok(move |out: &mut Vec<T>| {
            while out.is_empty() && parent.pull(out)? {
                out.retain(|_| random.f64() < self.0.fraction);
            }
            Ok(())
        })
    }
}

/// Lays the records along a line, `fraction` long each, and emits whichever lies under each point of a Poisson process.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Poisson<T>(Sampling<T>);

impl<T: Data> Operator for Poisson<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let (mut parent, mut random) = (partition.parent::<T>(0)?.one_by_one(), self.0.generator(partition));
        let mut gap = move || -(1.0 - random.f64()).ln();
        let (mut record, mut point) = (parent.next()?, gap());
        Ok(move |out: &mut Vec<T>| {
            let mut batch = Batch::default();
            while let Some(current) = record.as_ref().filter(|_| !batch.is_full()) {
                if point < self.0.fraction {
                    batch.is_full_with(out.push_mut(current.clone()));
                    point += gap();
                } else {
                    record = parent.next()?;
                    point -= self.0.fraction;
                }
            }
            Ok(())
        })
    }
}
