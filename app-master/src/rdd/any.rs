//! An RDD without its record type. All that an operator does on the driver is done here, in code that is compiled once.

use std::any::TypeId;
use std::sync::Arc;

use stokehold_scheduler::{CallSite, Dependency, Node, Partitions, RddId, Result, Shipped};

use crate::batch::{AnyBatch, NewBatch, new_batch};
use crate::context::Context;
use crate::data::Data;
use crate::job::Job;
use crate::shipping::Maker;
use crate::shuffle::KeyRule;

pub(crate) struct AnyRdd {
    pub context: Context,
    pub node: Arc<Node>,
    /// `None` unless the records are pairs whose keys are known to be placed by a rule.
    pub partitioning: Option<Partitioning>,
}

/// The rule that put each key in its partition. Two RDDs with equal rules and as many partitions are co-partitioned.
#[derive(Clone, PartialEq)]
pub(crate) enum Partitioning {
    Hash,
    Partitioner(Arc<AnyPartitioner>),
    /// The ranges that this sort sampled. Only its own tasks know them, so they can place no other RDD.
    Sampled(RddId),
}

/// A user's partitioner, without its type.
pub(crate) struct AnyPartitioner(pub TypeId, pub Result<Maker<KeyRule>>);

impl PartialEq for AnyPartitioner {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && matches!((&self.1, &other.1), (Ok(ours), Ok(theirs)) if ours.0.bytes == theirs.0.bytes)
    }
}

impl AnyRdd {
    pub fn new(
        context: &Context,
        site: CallSite,
        operator: Result<Shipped>,
        dependencies: Vec<Dependency>,
        partitions: Partitions,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            node: Node::new(site, operator, dependencies, partitions),
            partitioning: None,
        })
    }

    /// An RDD whose every partition is computed from the same partition of this one.
    pub fn narrow(&self, site: CallSite, operator: Result<Shipped>) -> Arc<Self> {
        Self::new(&self.context, site, operator, vec![self.dependency()], Partitions::Inherited)
    }

    /// An RDD that is computed from this one and `other`, without a shuffle.
    pub fn paired(&self, other: &Self, site: CallSite, operator: Result<Shipped>, partitions: Partitions) -> Arc<Self> {
        Self::new(&self.context, site, operator, vec![self.dependency(), other.dependency()], partitions)
    }

    /// A dependency on this RDD without a shuffle.
    pub fn dependency(&self) -> Dependency {
        Dependency { parent: Arc::clone(&self.node), shuffle: None }
    }

    /// A dependency on this RDD through a new shuffle, whose map tasks end in the consumer `writer`.
    pub fn shuffled_by(&self, writer: Result<Shipped>) -> Dependency {
        Dependency { parent: Arc::clone(&self.node), shuffle: Some(self.context.jobs().new_shuffle(writer)) }
    }

    pub fn placed_by(&self, partitioning: Option<&Partitioning>) -> Arc<Self> {
        Arc::new(Self {
            context: self.context.clone(),
            node: Arc::clone(&self.node),
            partitioning: partitioning.cloned(),
        })
    }

    /// Whether equal keys are known to be in equal partitions. It may list input files, to count partitions.
    pub fn is_co_partitioned_with(&self, other: &Self) -> bool {
        self.partitioning.is_some()
            && self.partitioning == other.partitioning
            && matches!((self.node.resolve(), other.node.resolve()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }

    /// The number of partitions, for decisions that are right with any. If an input cannot be listed, the first action
    /// reports it.
    pub fn likely_partitions(&self) -> usize {
        self.node.resolve().unwrap_or_else(|_| self.context.default_parallelism()).max(1)
    }

    pub fn start_job(&self, site: CallSite) -> Result<Job> {
        Job::start(&self.context.jobs(), &self.node, site)
    }

    /// Feeds every partition to `consumer`, and returns the `U`s that it wrote, in the order of the partitions.
    pub fn run_job<U: Data>(&self, site: CallSite, consumer: Result<Shipped>) -> Result<Vec<U>> {
        let mut results = Vec::new();
        self.run_job_into(site, consumer, new_batch::<U>, &mut results)?;
        Ok(results)
    }

    fn run_job_into(
        &self,
        site: CallSite,
        consumer: Result<Shipped>,
        new_batch: NewBatch,
        out: &mut dyn AnyBatch,
    ) -> Result<()> {
        self.start_job(site)?.run(0..self.node.partition_count(), consumer, true, new_batch, out)
    }
}
