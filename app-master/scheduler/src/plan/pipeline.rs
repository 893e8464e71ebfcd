//! The part of a lineage that one stage runs, on the driver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::route::{Input, Route, Wiring};
use super::{Persistence, Place, Plan, PlanNode};
use crate::contributions::Origin;
use crate::error::Result;
use crate::ids::{RddId, ShuffleId};
use crate::lineage::{CallSite, Dependency, Node, Partitions, Shipped, Shuffle, Split};
use crate::map_status::MapStatus;
use crate::portion::Sharing;

/// A shuffle seen from the stage that reads it.
#[derive(Clone)]
pub struct ShuffleInput {
    pub shuffle: Arc<Shuffle>,
    pub map_side: Arc<Node>,
    pub reducers: usize,
    pub site: CallSite,
}

/// The nodes that run together in one task: a last node, and its ancestors back to the nearest shuffles and fully
/// cached RDDs. So an iteration that starts from the last one's cache costs the same however many went before.
pub struct Pipeline {
    /// In order of id, which puts parents first.
    steps: Vec<Step>,
    pub shuffles: Vec<ShuffleInput>,
}

/// A join whose partitions may be shared among tasks.
pub struct SharedJoin {
    pub rdd: RddId,
    pub partitions: usize,
    /// `None` for an input that is not shuffled.
    pub shuffles: [Option<ShuffleId>; 2],
    pub can_cut: [bool; 2],
}

struct Step {
    node: Arc<Node>,
    persistence: Option<Persistence>,
    route: Route,
}

impl Step {
    fn is_computable(&self) -> bool {
        !self.persistence.is_some_and(|persistence| persistence.complete)
    }
}

impl Pipeline {
    pub fn ending_at(last: &Arc<Node>, persistence: impl Fn(&Node) -> Option<Persistence>) -> Self {
        let (mut found, mut shuffles, mut stack) = (BTreeMap::new(), Vec::new(), vec![last]);
        while let Some(node) = stack.pop() {
            if found.contains_key(&node.id) {
                continue;
            }
            let own = persistence(node);
            let dependencies = match node.partitions {
                _ if own.is_some_and(|own| own.complete) => None,
                Partitions::Concatenated => Some(united(node, |inner| persistence(inner).is_none())),
                _ => Some(node.dependencies.iter().collect()),
            };
            for Dependency { parent, shuffle } in dependencies.iter().flatten() {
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
            found.insert(node.id, (node, own, dependencies));
        }
        let ids: Vec<RddId> = found.keys().copied().collect();
        let steps = found.into_values().map(|(node, persistence, dependencies)| Step {
            node: Arc::clone(node),
            persistence,
            route: route(node, dependencies.as_deref(), &ids),
        });
        Self { steps: steps.collect(), shuffles }
    }

    /// Indexed like the plan's nodes.
    pub fn sites(&self) -> Vec<CallSite> {
        self.steps.iter().map(|step| step.node.site).collect()
    }

    pub fn plan(
        &self,
        consumer: Shipped,
        consumer_origin: Origin,
        map_outputs: impl Fn(ShuffleId) -> Vec<Arc<MapStatus>>,
    ) -> Result<Plan> {
        let nodes = self.steps.iter().map(|step| {
            let operator = step.is_computable().then(|| step.node.operator.clone()).transpose()?;
            let (persistence, cache_format) = (step.persistence, step.node.cache_format.get().cloned());
            Ok(PlanNode { rdd: step.node.id, operator, route: step.route.clone(), persistence, cache_format })
        });
        let map_outputs = self.shuffles.iter().map(|input| (input.shuffle.id, map_outputs(input.shuffle.id))).collect();
        Ok(Plan { nodes: nodes.collect::<Result<_>>()?, consumer, consumer_origin, map_outputs })
    }

    /// The join that feeds `consumer`, if nothing after it can tell a share from a partition.
    pub fn shared_join(&self, consumer: &Shipped) -> Option<SharedJoin> {
        let mut step = self.steps.last().filter(|_| consumer.is_blind())?;
        let can_cut = loop {
            let operator = step.node.operator.as_ref().ok().filter(|_| step.persistence.is_none())?;
            match (operator.sharing, step.route.inputs.first()) {
                (Sharing::Join { can_cut }, _) => break can_cut,
                (_, Some(&Input::Node(parent))) if operator.is_blind() => step = &self.steps[parent],
                _ => return None,
            }
        };
        let mut shuffles = [None; 2];
        for (shuffle, input) in shuffles.iter_mut().zip(&step.route.inputs) {
            match *input {
                Input::Shuffle(id) => *shuffle = Some(id),
                // Each share computes this input again, and a closure on the way might give each other values.
                Input::Node(parent)
                    if self.steps[parent].route.inputs.iter().any(|it| matches!(it, Input::Node(_))) =>
                {
                    return None;
                }
                Input::Node(_) => {}
            }
        }
        Some(SharedJoin { rdd: step.node.id, partitions: step.route.partitions, shuffles, can_cut })
    }

    /// Every partition of every node that the task for `partition` may open, once each, the nearest to the consumer
    /// first.
    pub fn reads(&self, partition: usize) -> impl Iterator<Item = Read<'_>> {
        let mut frontier = BTreeSet::from([Place { node: self.steps.len() - 1, partition }]);
        std::iter::from_fn(move || {
            let place = frontier.pop_last()?;
            let step = &self.steps[place.node];
            for (input, partition) in step.route.reads(place.partition) {
                if let Input::Node(node) = input {
                    frontier.insert(Place { node, partition });
                }
            }
            Some(Read { place, step })
        })
    }
}

/// The inputs of a union that have partitions. Those of an inner union take its place, or a union built in a loop
/// would send each task through every round of the loop.
fn united(union: &Node, may_skip: impl Fn(&Node) -> bool) -> Vec<&Dependency> {
    let (mut inputs, mut stack) = (Vec::new(), Vec::from_iter(union.dependencies.iter().rev()));
    while let Some(dependency @ Dependency { parent, .. }) = stack.pop() {
        match parent.partitions {
            _ if parent.partition_count() == 0 => {}
            Partitions::Concatenated if may_skip(parent) => stack.extend(parent.dependencies.iter().rev()),
            _ => inputs.push(dependency),
        }
    }
    inputs
}

/// A node that is only read from the cache has no `dependencies`.
fn route(node: &Node, dependencies: Option<&[&Dependency]>, ids: &[RddId]) -> Route {
    let partitions = node.partition_count();
    let Some(dependencies) = dependencies else {
        return Route { partitions, inputs: Vec::new(), wiring: Wiring::Aligned };
    };
    let count = |dependency: &&Dependency| dependency.parent.partition_count();
    let wiring = match node.partitions {
        Partitions::Concatenated => {
            let ends = dependencies.iter().scan(0, |end, dependency| {
                *end += count(dependency);
                Some(*end)
            });
            Wiring::Concatenated { ends: ends.collect() }
        }
        Partitions::Coalesced(_) => Wiring::Coalesced { parents: count(&dependencies[0]) },
        Partitions::Product => Wiring::Product { right: count(&dependencies[1]) },
        _ => Wiring::Aligned,
    };
    let inputs = dependencies.iter().map(|dependency| match &dependency.shuffle {
        Some(shuffle) => Input::Shuffle(shuffle.id),
        None => Input::Node(ids.partition_point(|&id| id < dependency.parent.id)),
    });
    Route { partitions, inputs: inputs.collect(), wiring }
}

/// One partition of one node that a task may open.
pub struct Read<'a> {
    pub place: Place,
    step: &'a Step,
}

impl Read<'_> {
    pub fn rdd(&self) -> RddId {
        self.step.node.id
    }

    /// How many its node has.
    pub fn partitions(&self) -> usize {
        self.step.route.partitions
    }

    /// Whether it is read from a split or from the cache.
    pub fn is_source(&self) -> bool {
        self.step.route.inputs.is_empty()
    }

    pub fn split(&self) -> Option<&Split> {
        self.step.node.splits().get(self.place.partition).filter(|_| self.step.is_computable())
    }

    pub fn shuffles(&self) -> impl Iterator<Item = ShuffleId> {
        let aligned = self.step.route.inputs.iter().take_while(|_| matches!(self.step.route.wiring, Wiring::Aligned));
        aligned.filter_map(|input| if let Input::Shuffle(shuffle) = input { Some(*shuffle) } else { None })
    }
}
