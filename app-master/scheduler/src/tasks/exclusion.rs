//! Tells a bad executor or node from a bad task: a failure is held against its executor only once the same task has
//! succeeded elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::ids::{ExecutorId, NodeId};

/// How many tasks in a row an executor may fail.
pub(super) const MAX_FAILURES_IN_A_ROW: u32 = 3;
/// How many of a node's executors may be excluded, each within `NODE_MEMORY` of the last, before the node is.
const MAX_EXCLUDED_EXECUTORS: u32 = 2;
pub(crate) const NODE_MEMORY: Duration = Duration::from_secs(3600);

/// Where a task runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    pub executor: ExecutorId,
    pub node: NodeId,
}

#[derive(Default)]
pub(super) struct Exclusion {
    /// Since each executor's last success.
    blame: HashMap<ExecutorId, u32>,
    excluded: Vec<Host>,
    nodes: BTreeMap<NodeId, (u32, Instant)>,
    avoided: Vec<NodeId>,
}

impl Exclusion {
    pub fn task_succeeded(&mut self, on: ExecutorId, failed_on: &[Host]) {
        self.blame.remove(&on);
        for &host in failed_on.iter().filter(|host| host.executor != on) {
            let blame = self.blame.entry(host.executor).or_default();
            *blame += 1;
            self.excluded.extend((*blame == MAX_FAILURES_IN_A_ROW).then_some(host));
        }
    }

    /// One crash fails several tasks, which says nothing about the node.
    pub fn executor_lost(&mut self, executor: ExecutorId) {
        self.blame.insert(executor, MAX_FAILURES_IN_A_ROW);
    }

    /// Returns the executors that are newly excluded, and all the avoided nodes if those have changed.
    pub fn verdicts(&mut self, now: Instant) -> (Vec<Host>, Option<Vec<NodeId>>) {
        self.nodes.retain(|_, (_, last)| now < *last + NODE_MEMORY);
        for host in &self.excluded {
            let (count, last) = self.nodes.entry(host.node).or_insert((0, now));
            (*count, *last) = (*count + 1, now);
        }
        let avoided = self.nodes.iter().filter(|(_, (count, _))| *count >= MAX_EXCLUDED_EXECUTORS);
        let before = std::mem::replace(&mut self.avoided, avoided.map(|(&node, _)| node).collect());
        (std::mem::take(&mut self.excluded), (before != self.avoided).then(|| self.avoided.clone()))
    }

    pub fn avoids(&self, node: NodeId) -> bool {
        self.avoided.contains(&node)
    }
}
