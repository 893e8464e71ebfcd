//! From a lineage on the driver to running operators on an executor.

mod lineage;
mod operator;
mod shipping;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use lineage::{Dependency, Node, Partitions, Shuffle, Site};
pub(crate) use operator::{
    BATCH, Batches, LoadedPlan, Operator, Partition, Sink, Stream, TaskContext, ship_operator, ship_sink,
};
pub(crate) use shipping::{Code, Shipped, executable_identity};

use crate::error::Result;
use crate::ids::ShuffleId;
use crate::shuffle::MapStatus;

/// All that the tasks of one stage attempt share. It travels once to each executor.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Parents come first, so the last node feeds the sink.
    nodes: Vec<PlanNode>,
    sink: Shipped,
    map_outputs: BTreeMap<ShuffleId, Vec<Arc<MapStatus>>>,
}

#[derive(Serialize, Deserialize)]
struct PlanNode {
    operator: Shipped,
    inputs: Vec<Input>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Input {
    Node(usize),
    Shuffle(ShuffleId),
}

/// What one source node of a plan reads for one of its partitions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    node: usize,
    partition: usize,
    pub description: Bytes,
}

/// A shuffle seen from the stage that reads it.
#[derive(Clone)]
pub(crate) struct ShuffleInput {
    pub shuffle: Arc<Shuffle>,
    pub map_side: Arc<Node>,
    pub reducers: usize,
    pub site: Site,
}

/// The nodes that run together in one task: a last node, and its ancestors back to the nearest shuffles.
pub(crate) struct Pipeline {
    /// In order of id, which puts parents first.
    nodes: Vec<Arc<Node>>,
    pub shuffles: Vec<ShuffleInput>,
}

impl Pipeline {
    pub fn ending_at(last: &Arc<Node>) -> Self {
        let mut nodes = BTreeMap::new();
        let mut shuffles = Vec::new();
        let mut stack = vec![last];
        while let Some(node) = stack.pop() {
            if nodes.insert(node.id, Arc::clone(node)).is_some() {
                continue;
            }
            for Dependency { parent, shuffle } in &node.dependencies {
                match shuffle {
                    None => stack.push(parent),
                    Some(shuffle) => shuffles.push(ShuffleInput {
                        shuffle: Arc::clone(shuffle),
                        map_side: Arc::clone(parent),
                        reducers: node.partition_count(),
                        site: node.site,
                    }),
                }
            }
        }
        Self { nodes: nodes.into_values().collect(), shuffles }
    }

    /// Indexed like the plan's nodes.
    pub fn sites(&self) -> Vec<Site> {
        self.nodes.iter().map(|node| node.site).collect()
    }

    pub fn plan(&self, sink: Shipped, map_outputs: impl Fn(ShuffleId) -> Vec<Arc<MapStatus>>) -> Result<Plan> {
        let input = |dependency: &Dependency| match &dependency.shuffle {
            Some(shuffle) => Input::Shuffle(shuffle.id),
            None => Input::Node(self.nodes.partition_point(|node| node.id < dependency.parent.id)),
        };
        let nodes = self.nodes.iter().map(|node| {
            Ok(PlanNode { operator: node.operator.clone()?, inputs: node.dependencies.iter().map(input).collect() })
        });
        let map_outputs = self.shuffles.iter().map(|input| (input.shuffle.id, map_outputs(input.shuffle.id))).collect();
        Ok(Plan { nodes: nodes.collect::<Result<_>>()?, sink, map_outputs })
    }

    /// The splits that the task for `partition` will open.
    pub fn splits(&self, partition: usize) -> Vec<Split> {
        let nodes = self.nodes.iter().enumerate();
        nodes
            .filter_map(|(node, source)| {
                Some(Split { node, partition, description: source.splits().get(partition)?.clone() })
            })
            .collect()
    }
}
