//! A user's own input.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{BoxError, input};
use crate::context::Context;
use crate::data::Data;
use crate::error::Error;
use crate::plan::{Operator, Partition, Site, Stream, batched};
use crate::rdd::Rdd;
use crate::scheduler::{TaskFailure, TaskResult};

/// An input of your own, such as a table or a queue, for [`Context::read`]. Its fields travel to the executors.
///
/// ```
/// use stokehold::storage::{BoxError, Source};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Pages {
///     count: u32,
/// }
///
/// impl Source for Pages {
///     type Split = u32;
///     type Record = String;
///
///     fn splits(&self) -> Result<Vec<u32>, BoxError> {
///         Ok((0..self.count).collect())
///     }
///
///     fn read(&self, page: u32) -> Result<impl Iterator<Item = Result<String, BoxError>>, BoxError> {
///         Ok(('a'..='b').map(move |row| Ok(format!("{page}{row}"))))
///     }
/// }
///
/// let rows = stokehold::Context::local()?.read(Pages { count: 2 });
/// assert_eq!(rows.collect()?, ["0a", "0b", "1a", "1b"]);
/// # Ok::<(), stokehold::Error>(())
/// ```
pub trait Source: Data {
    /// What one partition is to read. It travels with its task, so keep it small.
    type Split: Serialize + DeserializeOwned;
    /// What the RDD holds.
    type Record: Data;

    /// Lists the partitions. It runs on the driver, for the first action.
    fn splits(&self) -> Result<Vec<Self::Split>, BoxError>;

    /// Reads one partition, on an executor. An error fails the attempt, so this may run again for the same split,
    /// and should then give the same records.
    fn read(&self, split: Self::Split) -> Result<impl Iterator<Item = Result<Self::Record, BoxError>>, BoxError>;
}

impl Context {
    /// The records of a [`Source`] of your own, with a partition for each of its splits.
    #[track_caller]
    pub fn read<S: Source>(&self, source: S) -> Rdd<S::Record> {
        let site = Site::caller("read");
        input::source(self, site, ReadSource(source.clone()), move || source.splits().map_err(on_driver(site)))
    }
}

#[derive(Serialize, Deserialize)]
struct ReadSource<S>(S);

impl<S: Source> Operator for ReadSource<S> {
    type Out = S::Record;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<S::Record> + 'a> {
        let mut records = self.0.read(partition.split()?).map_err(in_task)?.fuse();
        Ok(batched(move || records.next().transpose().map_err(in_task)))
    }
}

pub(super) fn on_driver(site: Site) -> impl Fn(BoxError) -> Error {
    move |error| Error::Connector { operator: site.to_string(), cause: with_causes(&error) }
}

pub(super) fn in_task(error: BoxError) -> TaskFailure {
    TaskFailure::Error(with_causes(&error))
}

fn with_causes(error: &BoxError) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"))
}
