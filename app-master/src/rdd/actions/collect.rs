//! Actions that bring records to the driver, in partition order.

use std::fmt;
use std::iter::FusedIterator;

use stokehold_scheduler::{CallSite, Error, Result, Shipped};

use crate::batch::new_batch;
use crate::data::Data;
use crate::job::Job;
use crate::rdd::Rdd;
use crate::task::ship_consumer;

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
        self.any.run_job(CallSite::caller("collect"), self.first_of_each(usize::MAX))
    }

    /// The first `count` records, or all if there are fewer. It reads one partition, then more in growing rounds.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize(1..=100, 50).take(3)?, [1, 2, 3]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        self.take_at(CallSite::caller("take"), count)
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
        Ok(self.take_at(CallSite::caller("first"), 1)?.pop())
    }

    /// Whether there are no records. It stops at the first that it finds.
    ///
    /// ```
    /// assert!(stokehold::Context::local()?.parallelize(1..=9, 3).filter(|n| *n > 9).is_empty()?);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.map(drop).take_at(CallSite::caller("is_empty"), 1)?.is_empty())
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
        let (site, records) = (CallSite::caller("to_local_iterator"), Vec::new().into_iter());
        LocalIterator { job: None, rdd: self.clone(), site, next_partition: Some(0), records }
    }

    pub(super) fn take_at(&self, site: CallSite, count: usize) -> Result<Vec<T>> {
        for _ in 0..MAX_RESTARTS {
            match self.take_once(site, count) {
                Err(Error::InputChanged { .. }) => {}
                outcome => return outcome,
            }
        }
        self.take_once(site, count)
    }

    fn take_once(&self, site: CallSite, count: usize) -> Result<Vec<T>> {
        let mut records = Vec::new();
        if count == 0 {
            return Ok(records);
        }
        let mut job = self.any.start_job(site)?;
        let (partitions, mut scanned) = (self.any.node.partition_count(), 0);
        while records.len() < count && scanned < partitions {
            let missing = count - records.len();
            let end = partitions.min(scanned + next_round(scanned, records.len(), missing));
            job.run(scanned..end, self.first_of_each(missing), false, new_batch::<T>, &mut records)?;
            records.truncate(count);
            scanned = end;
        }
        Ok(records)
    }

    /// The consumer that returns the first records of its partition. The driver checks the size of all the results, but
    /// a partition that is too large by itself need not be finished first.
    fn first_of_each(&self, records: usize) -> Result<Shipped> {
        let limits = (records, self.any.context.jobs().max_result_size);
        ship_consumer(&limits, |limits, task| task.write_records(new_batch::<T>, limits.0, limits.1))
            .map(Shipped::blind)
    }
}

/// How many more partitions to read: half again as many as the yield so far suggests, and at most four times those
/// read.
fn next_round(scanned: usize, found: usize, missing: usize) -> usize {
    let estimate = (1.5 * missing as f64 * scanned as f64 / found as f64).ceil() as usize;
    estimate.min(4 * scanned).max(1)
}

/// The iterator of [`Rdd::to_local_iterator`]. It ends after its first error.
#[must_use = "iterators are lazy: nothing runs until a record is asked for"]
pub struct LocalIterator<T> {
    job: Option<Job>,
    rdd: Rdd<T>,
    site: CallSite,
    next_partition: Option<usize>,
    records: std::vec::IntoIter<T>,
}

impl<T: Data> LocalIterator<T> {
    fn fetch(&mut self, partition: usize) -> Result<()> {
        // The last partition's memory is given back before the next one comes.
        self.records = Vec::new().into_iter();
        let mut job = self.job.take().map_or_else(|| self.rdd.any.start_job(self.site), Ok)?;
        if partition < self.rdd.any.node.partition_count() {
            let (consumer, mut records) = (self.rdd.first_of_each(usize::MAX), Vec::new());
            job.run(partition..partition + 1, consumer, false, new_batch::<T>, &mut records)?;
            self.records = records.into_iter();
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
