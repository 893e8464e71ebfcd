//! A user's own output, committed in two phases.

use stokehold_runtime::{TaskResult, confirm_attempt};
use stokehold_scheduler::{CallSite, Result, TaskFailure};

use super::BoxError;
use super::source::{in_task, on_driver};
use crate::data::Data;
use crate::rdd::Rdd;
use crate::task::{Task, ship_consumer};

/// An output of your own, such as a table, for [`Rdd::save`]. Its fields travel to the executors.
///
/// Tasks only *stage* their records. Once every partition has succeeded, the driver *commits* one attempt of each, so
/// retries never double a record and a failed job publishes nothing.
///
/// ```
/// use std::fs;
/// use std::path::PathBuf;
/// use stokehold::storage::{Attempt, BoxError, Sink};
///
/// /// Joins all the partitions into one file.
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct OneFile {
///     staging: PathBuf,
///     file: PathBuf,
/// }
///
/// impl Sink<char> for OneFile {
///     type Staged = PathBuf;
///
///     fn begin(&mut self) -> Result<(), BoxError> {
///         Ok(fs::create_dir(&self.staging)?)
///     }
///
///     fn stage(&self, attempt: Attempt, records: impl Iterator<Item = char>) -> Result<PathBuf, BoxError> {
///         let piece = self.staging.join(attempt.id.to_string());
///         fs::write(&piece, records.collect::<String>())?;
///         Ok(piece)
///     }
///
///     fn commit(&self, pieces: Vec<PathBuf>) -> Result<(), BoxError> {
///         let whole = self.staging.join("whole");
///         fs::write(&whole, pieces.iter().map(fs::read_to_string).collect::<Result<String, _>>()?)?;
///         fs::rename(whole, &self.file)?;
///         Ok(fs::remove_dir_all(&self.staging)?)
///     }
///
///     fn abort(&self) -> Result<(), BoxError> {
///         Ok(fs::remove_dir_all(&self.staging)?)
///     }
/// }
///
/// # let scratch = tempfile::tempdir()?;
/// # let (staging, file) = (scratch.path().join("staging"), scratch.path().join("letters"));
/// stokehold::Context::local()?.parallelize('a'..='e', 3).save(OneFile { staging, file: file.clone() })?;
/// assert_eq!(fs::read_to_string(file)?, "abcde");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Sink<T>: Data {
    /// What an attempt tells the driver about the records that it staged.
    type Staged: Data;

    /// Runs on the driver, before any task. The tasks see what it changes in `self`, such as a transaction's name.
    fn begin(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Writes all of one partition where readers do not see it, on an executor. An error fails the attempt.
    ///
    /// Attempts at one partition may run at the same time, and one may still be running after the job has ended. If
    /// computing the records fails, they end early and what this returns is ignored.
    fn stage(&self, attempt: Attempt, records: impl Iterator<Item = T>) -> Result<Self::Staged, BoxError>;

    /// Publishes the winning attempts, which are given in partition order, and drops what the others staged. It runs
    /// once, on the driver.
    fn commit(&self, staged: Vec<Self::Staged>) -> Result<(), BoxError>;

    /// Drops all that was staged. It runs on the driver, if the job or its commit has failed.
    fn abort(&self) -> Result<(), BoxError>;
}

/// One try at staging one partition.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The partition's index.
    pub partition: usize,
    /// No other attempt of the job has it, whatever its partition.
    pub id: u64,
}

impl<T: Data> Rdd<T> {
    /// Writes the records to a [`Sink`] of your own, and commits them.
    #[track_caller]
    pub fn save<S: Sink<T>>(&self, mut sink: S) -> Result<()> {
        let site = CallSite::caller("save");
        self.num_partitions()?;
        let confirm = || confirm_attempt().map_err(|error| on_driver(site)(error.into()));
        confirm()?;
        sink.begin().map_err(on_driver(site))?;
        let staged = self.any.run_job(site, ship_consumer(&sink, |sink, task| stage::<T, S>(&sink, task)));
        // Not even `abort` is safe for a driver that has been replaced.
        confirm()?;
        let outcome = staged.and_then(|staged| sink.commit(staged).map_err(on_driver(site)));
        if outcome.is_err()
            && let Err(error) = sink.abort()
        {
            tracing::warn!(%site, %error, "cannot abort a failed job's output");
        }
        outcome
    }
}

fn stage<T: Data, S: Sink<T>>(sink: &S, task: &Task) -> TaskResult<()> {
    let (mut batches, mut pulled) = (task.records()?, Ok(true));
    let next_batch = || {
        let mut batch = Vec::new();
        pulled = batches.pull(&mut batch);
        matches!(pulled, Ok(true)).then_some(batch)
    };
    let mut records = std::iter::from_fn(next_batch).fuse().flatten();
    let staged = sink.stage(Attempt { partition: task.partition, id: task.attempt() }, &mut records);
    let left_some = staged.is_ok() && records.next().is_some();
    drop(records);
    pulled?;
    if left_some {
        return Err(TaskFailure::Fatal("the sink's `stage` returned before it had taken every record".into()).into());
    }
    task.write(&vec![staged.map_err(in_task)?])
}
