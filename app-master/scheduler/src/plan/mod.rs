//! What the tasks of one stage attempt are told to do.

mod pipeline;
mod route;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use pipeline::{Pipeline, SharedJoin, ShuffleInput};
pub use route::Input;
use route::Route;

use crate::blocks::{BlockLocation, StorageLevel};
use crate::contributions::Origin;
use crate::ids::{CacheId, RddId, ShuffleId};
use crate::lineage::Shipped;
use crate::map_status::MapStatus;
use crate::variables::Variable;

/// The most that a plan or a task's own input may be.
pub const MAX_PAYLOAD: usize = 1 << 30;

/// All that the tasks of one stage attempt share. It travels once to each executor.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Parents come first, so the last node feeds the consumer.
    pub nodes: Vec<PlanNode>,
    pub consumer: Shipped,
    pub consumer_origin: Origin,
    pub map_outputs: BTreeMap<ShuffleId, Vec<Arc<MapStatus>>>,
}

#[derive(Serialize, Deserialize)]
pub struct PlanNode {
    pub rdd: RddId,
    /// `None` if the plan relies on the node's cached blocks.
    pub operator: Option<Shipped>,
    pub route: Route,
    pub persistence: Option<Persistence>,
    pub cache_format: Option<Shipped>,
}

pub struct EncodedPlan {
    pub bytes: Bytes,
    /// The broadcasts and accumulators that it names.
    pub variables: Vec<Arc<Variable>>,
}

impl Plan {
    pub fn encode(&self) -> EncodedPlan {
        let code = self.nodes.iter().filter_map(|node| node.operator.as_ref()).chain([&self.consumer]);
        let bytes = postcard::to_allocvec(self).expect("a plan is plain data").into();
        EncodedPlan { bytes, variables: code.flat_map(|code| &code.variables).cloned().collect() }
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }
}

/// How a persisted RDD is cached.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Persistence {
    pub id: CacheId,
    pub level: StorageLevel,
    /// Every partition is cached, so a plan leaves out how to compute them.
    pub complete: bool,
}

/// One partition of one node of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub node: usize,
    pub partition: usize,
}

/// What one task needs beside its plan.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskInputs {
    /// What the driver listed for each partition of a source.
    pub splits: BTreeMap<Place, Bytes>,
    pub cached: BTreeMap<Place, CachedBlock>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CachedBlock {
    pub location: BlockLocation,
    pub size: u64,
}
