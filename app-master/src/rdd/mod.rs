//! The [`Rdd`] handle. Each family of operators has its own file.
//!
//! An operator is a method that ships a closure, which opens one partition as a stream. `sample.rs` is a short example.

mod actions;
mod any;
mod cartesian;
mod concat;
mod elementwise;
mod parallelize;
mod partitionwise;
mod persist;
mod records;
mod sample;
mod with;
mod zip;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result, Shipped};

pub use actions::LocalIterator;
pub(crate) use any::{AnyPartitioner, AnyRdd, Partitioning};
pub use elementwise::Emitter;
pub(crate) use elementwise::filtered;
pub use records::Records;
pub use with::With;

use crate::batch::Stream;
use crate::context::Context;
use crate::data::{Closure, Data};
use crate::task::{Partition, ship_operator};

/// A resilient distributed dataset: records of type `T` in partitions, and the recipe to compute any of them again.
///
/// Transformations are lazy and return a new `Rdd`. Actions run a job, block until it ends, and return a `Result`.
/// Cloning is cheap, and actions may run from several threads at once.
#[must_use = "transformations are lazy: nothing runs until an action is called"]
pub struct Rdd<T> {
    pub(crate) any: Arc<AnyRdd>,
    records: PhantomData<fn() -> T>,
}

impl<T> Rdd<T> {
    pub(crate) fn new(any: Arc<AnyRdd>) -> Self {
        Self { any, records: PhantomData }
    }

    /// An RDD whose every partition is computed from the same partition of this one. `open` is given `value` and a
    /// partition, and returns a stream of `U`s.
    pub(crate) fn narrow<U, W: Data>(
        &self,
        site: CallSite,
        value: &W,
        open: impl Fn(Arc<W>, &Partition) -> TaskResult<Stream> + Closure,
    ) -> Rdd<U> {
        Rdd::new(self.any.narrow(site, ship_operator(value, open)))
    }

    /// Like [`narrow`](Self::narrow), for an operator whose output for one record does not depend on any other.
    pub(crate) fn record_by_record<U, W: Data>(
        &self,
        site: CallSite,
        value: &W,
        open: impl Fn(Arc<W>, &Partition) -> TaskResult<Stream> + Closure,
    ) -> Rdd<U> {
        Rdd::new(self.any.narrow(site, ship_operator(value, open).map(Shipped::blind)))
    }

    /// Declares that every key is still in the partition where `source` has it.
    pub(crate) fn partitioned_like(self, source: &AnyRdd) -> Self {
        Self::new(self.any.placed_by(source.partitioning.as_ref()))
    }
}

impl<T: Data> Rdd<T> {
    /// The number of partitions. It lists the input files if no action has yet. The only job that it may run is the
    /// count for a [`zip_with_index`](Self::zip_with_index).
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(0..100, 4);
    /// assert_eq!(numbers.num_partitions()?, 4);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn num_partitions(&self) -> Result<usize> {
        self.any.node.resolve()
    }

    /// The context that this RDD belongs to.
    pub fn context(&self) -> &Context {
        &self.any.context
    }
}

impl<T> Clone for Rdd<T> {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.any))
    }
}

impl<T> fmt::Debug for Rdd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rdd({})", self.any.node.site)
    }
}
