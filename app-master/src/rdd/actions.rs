//! Actions that bring values back to the driver.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Rdd;
use crate::block::BlockWriter;
use crate::data::Data;
use crate::error::Result;
use crate::plan::{Batches, Sink, Site, TaskContext};
use crate::scheduler::TaskResult;

impl<T: Data> Rdd<T> {
    /// Brings every record to the driver, in partition order.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize('a'..='c', 3);
    /// assert_eq!(letters.collect()?, ['a', 'b', 'c']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>> {
        let partitions: Vec<Vec<T>> = self.context.run_job(self, Site::caller("collect"), Collect(PhantomData))?;
        let mut records = Vec::with_capacity(partitions.iter().map(Vec::len).sum());
        partitions.into_iter().for_each(|partition| records.extend(partition));
        Ok(records)
    }

    /// The number of records.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize(0..1000, 4).count()?, 1000);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        let counts: Vec<Vec<u64>> = self.context.run_job(self, Site::caller("count"), Count(PhantomData))?;
        Ok(counts.iter().flatten().sum())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Collect<T>(PhantomData<T>);

impl<T: Data> Sink for Collect<T> {
    type In = T;

    fn consume(&self, records: Batches<T>, out: &mut BlockWriter, _: &TaskContext) -> TaskResult<()> {
        records.for_each(|batch| batch.iter().try_for_each(|record| out.push(record)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Count<T>(PhantomData<T>);

impl<T: Data> Sink for Count<T> {
    type In = T;

    fn consume(&self, records: Batches<T>, out: &mut BlockWriter, _: &TaskContext) -> TaskResult<()> {
        let mut count = 0u64;
        records.for_each(|batch| {
            count += batch.len() as u64;
            Ok(())
        })?;
        out.push(&count)
    }
}
