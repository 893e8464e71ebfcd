//! The two ways in which supervisors come and go: by agents that obey a manager's orders, and as pods.

use super::*;

#[derive(Default)]
pub struct Agent {
    containers: BTreeSet<ContainerId>,
    reports: u64,
    /// While its latest report is unanswered, the tick in which it gives up on that one.
    waits_until: Option<u64>,
}

impl Agent {
    /// The number of its next report, unless one is outstanding.
    pub fn report(&mut self, tick: u64, patience: u64) -> Option<u64> {
        if self.waits_until.is_some_and(|until| tick < until) {
            return None;
        }
        (self.reports, self.waits_until) = (self.reports + 1, Some(tick + patience));
        Some(self.reports)
    }

    /// Makes the node's containers those of the orders, if they answer the report that is outstanding.
    pub fn obey(&mut self, sim: &mut Simulation, node: usize, number: u64, orders: BTreeSet<ContainerId>) {
        if number != self.reports || self.waits_until.take().is_none() {
            return;
        }
        self.containers.difference(&orders).for_each(|id| sim.kill(*id, "a node's orders"));
        orders.difference(&self.containers).for_each(|id| sim.launch(*id, node));
        self.containers = orders;
    }

    /// Its node starts afresh, so the next orders launch again what it had.
    pub fn reboot(&mut self, sim: &mut Simulation, node: usize) {
        sim.crash(node);
        (self.containers, self.waits_until) = Default::default();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Pod {
    pub id: ContainerId,
    node: usize,
    uid: u64,
}

/// Kubernetes. A pod is named after its container, and stays until it is deleted.
#[derive(Default)]
pub struct Pods {
    by_name: BTreeMap<ContainerId, Pod>,
    created: u64,
}

impl Pods {
    pub fn list(&self) -> impl Iterator<Item = Pod> {
        self.by_name.values().copied()
    }

    pub fn create(&mut self, sim: &mut Simulation, id: ContainerId, node: usize) {
        self.by_name.entry(id).or_insert_with(|| {
            sim.launch(id, node);
            self.created += 1;
            Pod { id, node, uid: self.created }
        });
    }

    /// A later pod of the same name is spared, and so is one on a node that is cut off.
    pub fn delete(&mut self, sim: &mut Simulation, pod: Pod) {
        if self.by_name.get(&pod.id) == Some(&pod) && sim.tick >= sim.cut_off_until[pod.node] {
            self.by_name.remove(&pod.id);
            sim.kill(pod.id, "a deletion");
        }
    }
}

impl Simulation {
    fn kill(&mut self, id: ContainerId, by: &str) {
        assert!(self.world.store.live_container(id).is_none(), "{by} ended {id}, which is live");
        self.supervisors.iter_mut().filter(|own| own.id == id).for_each(|own| own.stage = Stage::Gone);
    }
}
