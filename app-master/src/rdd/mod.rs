//! The [`Rdd`] handle. Each family of operators has its own file, with its public methods beside its operators.

mod actions;
mod call;
mod cartesian;
mod checkpoint;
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

pub use actions::LocalIterator;
pub(crate) use call::Call;
pub use elementwise::Emitter;
pub(crate) use elementwise::{FlatMap, Map};
pub use persist::StorageLevel;
pub use records::Records;
pub use with::With;

use crate::context::Context;
use crate::data::Data;
use crate::error::Result;
use crate::keyed::Partitioning;
use crate::plan::{Dependency, Node, Operator, Partitions, Sink, Site, ship_operator, ship_sink};

/// A resilient distributed dataset: records of type `T` in partitions, and the recipe to compute any of them again.
///
/// Transformations are lazy and return a new `Rdd`. Actions run a job, block until it ends, and return a `Result`.
/// Cloning is cheap, and actions may run from several threads at once.
#[must_use = "transformations are lazy: nothing runs until an action is called"]
pub struct Rdd<T> {
    pub(crate) context: Context,
    pub(crate) node: Arc<Node>,
    /// `None` unless the records are pairs whose keys are known to be placed by a rule.
    pub(crate) partitioning: Option<Partitioning>,
    records: PhantomData<fn() -> T>,
}

impl<T: Data> Rdd<T> {
    pub(crate) fn new(
        context: &Context,
        site: Site,
        operator: impl Operator<Out = T>,
        dependencies: Vec<Dependency>,
        partitions: Partitions,
    ) -> Self {
        let node = Node::new(site, ship_operator(&operator), dependencies, partitions);
        Self { context: context.clone(), node, partitioning: None, records: PhantomData }
    }

    /// An RDD whose every partition is computed from the same partition of this one.
    pub(crate) fn narrow<O: Operator>(&self, site: Site, operator: O) -> Rdd<O::Out> {
        Rdd::new(&self.context, site, operator, vec![self.dependency()], Partitions::Inherited)
    }

    /// A dependency on this RDD without a shuffle.
    pub(crate) fn dependency(&self) -> Dependency {
        Dependency { parent: Arc::clone(&self.node), shuffle: None }
    }

    /// A dependency on this RDD through a new shuffle, whose map tasks end in `writer`.
    pub(crate) fn shuffled_by(&self, writer: impl Sink<In = T>) -> Dependency {
        Dependency { parent: Arc::clone(&self.node), shuffle: Some(self.context.new_shuffle(ship_sink(&writer))) }
    }

    /// The number of partitions. It lists the input files if no action has yet. The only job that it may run is the
    /// count for a [`zip_with_index`](Self::zip_with_index).
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(0..100, 4);
    /// assert_eq!(numbers.num_partitions()?, 4);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn num_partitions(&self) -> Result<usize> {
        self.node.resolve()
    }

    /// The context that this RDD belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl<T> Clone for Rdd<T> {
    fn clone(&self) -> Self {
        let (node, partitioning) = (Arc::clone(&self.node), self.partitioning.clone());
        Self { context: self.context.clone(), node, partitioning, records: PhantomData }
    }
}

impl<T> fmt::Debug for Rdd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rdd({})", self.node.site)
    }
}
