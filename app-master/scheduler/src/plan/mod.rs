//! From a lineage on the driver to running operators on an executor.

mod batch;
mod cached;
mod lineage;
mod operator;
mod pipeline;
mod route;
mod shipping;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[cfg(feature = "parquet")]
pub(crate) use batch::batch_length;
pub(crate) use batch::{BATCH, Batch, batched, fill_batch, fills_a_batch};
pub(crate) use lineage::{Dependency, Node, Partitions, Shuffle, Site, computed_from};
pub(crate) use operator::{LoadedPlan, Operator, Sink, Stream, ship_operator, ship_sink};
pub(crate) use pipeline::{Pipeline, ShuffleInput};
pub(crate) use shipping::{Code, Shipped, executable_identity};
pub(crate) use task::{Batches, Partition, TaskContext};

use self::route::Route;
use crate::block::BlockLocation;
use crate::ids::{CacheId, RddId, ShuffleId};
use crate::rdd::StorageLevel;
use crate::shared::{Origin, Variable};
use crate::shuffle::MapStatus;

/// All that the tasks of one stage attempt share. It travels once to each executor.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Parents come first, so the last node feeds the sink.
    nodes: Vec<PlanNode>,
    sink: Shipped,
    sink_origin: Origin,
    map_outputs: BTreeMap<ShuffleId, Vec<Arc<MapStatus>>>,
}

#[derive(Serialize, Deserialize)]
struct PlanNode {
    rdd: RddId,
    /// `None` if the plan relies on the node's cached blocks.
    operator: Option<Shipped>,
    route: Route,
    persistence: Option<Persistence>,
}

impl Plan {
    pub fn variables(&self) -> Vec<Arc<Variable>> {
        let code = self.nodes.iter().filter_map(|node| node.operator.as_ref()).chain([&self.sink]);
        code.flat_map(|code| &code.variables).cloned().collect()
    }
}

/// What a simulated executor needs of a plan.
#[cfg(test)]
impl Plan {
    pub fn last_rdd(&self) -> RddId {
        self.nodes[self.nodes.len() - 1].rdd
    }

    pub fn find(&self, rdd: RddId, partition: usize) -> (Place, Option<Persistence>) {
        let node = self.nodes.iter().position(|node| node.rdd == rdd).unwrap();
        (Place { node, partition }, self.nodes[node].persistence)
    }

    pub fn map_outputs(&self, shuffle: ShuffleId) -> &[Arc<MapStatus>] {
        &self.map_outputs[&shuffle]
    }
}

/// How a persisted RDD is cached.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Persistence {
    pub id: CacheId,
    pub level: StorageLevel,
    /// Every partition is cached, so a plan leaves out how to compute them.
    pub complete: bool,
}

/// One partition of one node of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    node: usize,
    pub partition: usize,
}

/// What one task needs beside its plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskInputs {
    /// What the driver listed for each partition of a source.
    pub splits: BTreeMap<Place, Bytes>,
    pub cached: BTreeMap<Place, CachedBlock>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CachedBlock {
    pub location: BlockLocation,
    pub size: u64,
}
