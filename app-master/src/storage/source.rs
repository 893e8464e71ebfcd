//! A user's own input.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Error, TaskFailure};

use super::{BoxError, splits};
use crate::batch::Stream;
use crate::context::Context;
use crate::data::Data;
use crate::rdd::Rdd;
use crate::task::ship_operator;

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

/// What [`Context::read`] takes: a [`Source`] of your own, or the options of a table's format, such as `Csv`.
pub trait Input: Sized {
    /// What the RDD holds.
    type Record: Data;

    #[doc(hidden)]
    fn read_at(self, context: &Context, site: CallSite) -> Rdd<Self::Record>;
}

impl<S: Source> Input for S {
    type Record = S::Record;

    fn read_at(self, context: &Context, site: CallSite) -> Rdd<S::Record> {
        let operator = ship_operator(&self, |source, partition| read_split(source, partition.split()?));
        Rdd::new(splits::source(context, site, operator, move || self.splits().map_err(on_driver(site))))
    }
}

impl Context {
    /// The records of a table that is read with options, or of a [`Source`] of your own, which has a partition for
    /// each of its splits.
    #[track_caller]
    pub fn read<S: Input>(&self, source: S) -> Rdd<S::Record> {
        source.read_at(self, CallSite::caller("read"))
    }
}

fn read_split<S: Source>(source: Arc<S>, split: S::Split) -> TaskResult<Stream> {
    /// An iterator, and the source that it borrows from. Fields are dropped in order.
    struct Reading<I, S>(I, #[expect(dead_code, reason = "it is only kept alive")] Arc<S>);
    impl<I: Iterator, S> Reading<I, S> {
        fn next(&mut self) -> Option<I::Item> {
            self.0.next()
        }
    }
    // SAFETY: `read` works for any lifetime, so only its iterator can keep the reference, and the source outlives that.
    let borrowed: &'static S = unsafe { &*Arc::as_ptr(&source) };
    let mut reading = Reading(borrowed.read(split).map_err(in_task)?.fuse(), Arc::clone(&source));
    Ok(Stream::of_each(move || reading.next().transpose().map_err(in_task)))
}

pub(super) fn on_driver(site: CallSite) -> impl Fn(BoxError) -> Error {
    move |error| Error::connector(site.to_string(), with_causes(&error))
}

pub(super) fn in_task(error: BoxError) -> Box<TaskFailure> {
    TaskFailure::Error(with_causes(&error)).into()
}

fn with_causes(error: &BoxError) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"))
}
