//! Actions that bring records to the driver, in partition order.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::block::BlockWriter;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::plan::{Batches, Sink, Site, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::{JobWaiter, TaskFailure, TaskResult};

/// How often `take` starts again because its input changed between two rounds.
const MAX_RESTARTS: usize = 3;

impl<T: Data> Rdd<T> {
    /// Brings every record to the driver, in partition order. It fails if they are over the context's
    /// [`max_result_size`](crate::ContextBuilder::max_result_size).
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize('a'..='c', 3);
    /// assert_eq!(letters.collect()?, ['a', 'b', 'c']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>> {
        let partitions: Vec<Vec<T>> =
            self.context.run_job(self, Site::caller("collect"), self.first_of_each(usize::MAX))?;
        let mut records = Vec::with_capacity(partitions.iter().map(Vec::len).sum());
        partitions.into_iter().for_each(|partition| records.extend(partition));
        Ok(records)
    }

    /// The first `count` records, or all if there are fewer. It reads one partition, then more in growing rounds.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize(1..=100, 50).take(3)?, [1, 2, 3]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        self.take_at(Site::caller("take"), count)
    }

    /// The first record, or `None` if there is none.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=9, 3);
    /// assert_eq!(numbers.filter(|n| *n > 7).first()?, Some(8));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn first(&self) -> Result<Option<T>> {
        Ok(self.take_at(Site::caller("first"), 1)?.pop())
    }

    /// Whether there are no records. It stops at the first that it finds.
    ///
    /// ```
    /// assert!(stokehold::Context::local()?.parallelize(1..=9, 3).filter(|n| *n > 9).is_empty()?);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.map(drop).take_at(Site::caller("is_empty"), 1)?.is_empty())
    }

    /// Iterates over the records on the driver, which computes and holds one partition at a time. The
    /// [`max_result_size`](crate::ContextBuilder::max_result_size) applies to each partition.
    ///
    /// If lost shuffle output is recomputed meanwhile and comes out differently, the iterator ends with
    /// [`Error::InputChanged`] rather than mix two versions of the data.
    ///
    /// ```
    /// let mut total = 0;
    /// for number in stokehold::Context::local()?.parallelize(1..=4, 2).to_local_iterator() {
    ///     total += number?;
    /// }
    /// assert_eq!(total, 10);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn to_local_iterator(&self) -> LocalIterator<T> {
        let (site, records) = (Site::caller("to_local_iterator"), Vec::new().into_iter());
        LocalIterator { job: None, rdd: self.clone(), site, next_partition: Some(0), records }
    }

    fn take_at(&self, site: Site, count: usize) -> Result<Vec<T>> {
        for _ in 0..MAX_RESTARTS {
            match self.take_once(site, count) {
                Err(Error::InputChanged { .. }) => {}
                outcome => return outcome,
            }
        }
        self.take_once(site, count)
    }

    fn take_once(&self, site: Site, count: usize) -> Result<Vec<T>> {
        let mut records = Vec::new();
        if count == 0 {
            return Ok(records);
        }
        let mut job = self.context.jobs().start(&self.node, site)?;
        let (partitions, mut scanned) = (self.node.partition_count(), 0);
        while records.len() < count && scanned < partitions {
            let missing = count - records.len();
            let end = partitions.min(scanned + next_round(scanned, records.len(), missing));
            records.extend(job.round(scanned..end, &self.first_of_each(missing))?.into_iter().flatten().take(missing));
            scanned = end;
        }
        Ok(records)
    }

    fn first_of_each(&self, records: usize) -> Collect<T> {
        Collect { records, max_bytes: self.context.jobs().max_result_size, types: PhantomData }
    }
}

/// How many more partitions to read: half again as many as the yield so far suggests, and at most four times those read.
fn next_round(scanned: usize, found: usize, missing: usize) -> usize {
    let estimate = (1.5 * missing as f64 * scanned as f64 / found as f64).ceil() as usize;
    estimate.min(4 * scanned).max(1)
}

/// The iterator of [`Rdd::to_local_iterator`]. It ends after its first error.
#[must_use = "iterators are lazy: nothing runs until a record is asked for"]
pub struct LocalIterator<T> {
    job: Option<JobWaiter>,
    rdd: Rdd<T>,
    site: Site,
    next_partition: Option<usize>,
    records: std::vec::IntoIter<T>,
}

impl<T: Data> LocalIterator<T> {
    fn fetch(&mut self, partition: usize) -> Result<()> {
        // The last partition's memory is given back before the next one comes.
        self.records = Vec::new().into_iter();
        let mut job = self.job.take().map_or_else(|| self.rdd.context.jobs().start(&self.rdd.node, self.site), Ok)?;
        if partition < self.rdd.node.partition_count() {
            let mut results = job.round(partition..partition + 1, &self.rdd.first_of_each(usize::MAX))?;
            self.records = results.remove(0).into_iter();
            (self.job, self.next_partition) = (Some(job), Some(partition + 1));
        }
        Ok(())
    }
}

impl<T: Data> Iterator for LocalIterator<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        loop {
            if let Some(record) = self.records.next() {
                return Some(Ok(record));
            }
            let partition = self.next_partition.take()?;
            if let Err(error) = self.fetch(partition) {
                return Some(Err(error));
            }
        }
    }
}

impl<T: Data> FusedIterator for LocalIterator<T> {}

impl<T> fmt::Debug for LocalIterator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalIterator").field("rdd", &self.rdd).finish_non_exhaustive()
    }
}

/// Returns the first records of each partition.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Collect<T> {
    records: usize,
    /// The driver checks the sum. A partition that is too large by itself need not be finished first.
    max_bytes: u64,
    types: PhantomData<T>,
}

impl<T: Data> Sink for Collect<T> {
    type In = T;

    fn consume(&self, mut records: Batches<T>, out: &mut BlockWriter, _: &TaskContext) -> TaskResult<()> {
        let (mut batch, mut missing) = (Vec::new(), self.records);
        while missing > 0 && records.pull(&mut batch)? {
            batch.iter().take(missing).try_for_each(|record| out.push(record))?;
            missing = missing.saturating_sub(batch.len());
            if out.raw_len() > self.max_bytes {
                return Err(TaskFailure::ResultTooLarge { limit: self.max_bytes });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::next_round;

    #[test]
    fn take_reads_one_partition_and_then_as_many_as_its_yield_suggests() {
        assert_eq!(next_round(0, 0, 10), 1);
        assert_eq!(next_round(5, 0, 10), 20);
        assert_eq!(next_round(2, 6, 4), 2);
        assert_eq!(next_round(2, 1, usize::MAX), 8);
    }
}
