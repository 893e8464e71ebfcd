//! Cutting a lineage short by saving its records.

use std::path::Path;

use super::Rdd;
use crate::data::Data;
use crate::error::Result;
use crate::plan::Site;
use crate::storage::write_checkpoint;

impl<T: Data> Rdd<T> {
    /// Runs a job that saves the records inside `folder`, and returns an RDD that reads them from there. That has the
    /// same partitions and partitioning but no lineage, so its records can never change, and dropping this one frees
    /// all that it held.
    ///
    /// The folder may be local, `s3://` or `hdfs://`, and every executor must see it. The files are deleted once the
    /// new RDD and all that were made from it have been dropped.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let mut numbers = stokehold::Context::local()?.parallelize(0..3, 2);
    /// for round in 1..=100 {
    ///     numbers = numbers.map(|n| n + 1);
    ///     if round % 40 == 0 {
    ///         numbers = numbers.checkpoint(&folder)?;
    ///     }
    /// }
    /// assert_eq!(numbers.collect()?, [100, 101, 102]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn checkpoint(&self, folder: impl AsRef<Path>) -> Result<Self> {
        Ok(write_checkpoint(self, Site::caller("checkpoint"), folder.as_ref())?.partitioned_like(self))
    }
}
