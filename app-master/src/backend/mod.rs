//! The driver's side of its executors. The local and the cluster backend differ only in where executors come from.

mod allocation;
pub(crate) mod cluster;
pub(crate) mod local;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tokio::sync::watch;

pub(crate) use allocation::executor_id;
pub(crate) use cluster::DRIVER_ADDRESS;

use crate::block::BlockClient;
use crate::ids::{ExecutorId, TaskSetId, VariableId};
use crate::net::ToExecutor;
use crate::scheduler::{Launch, WorkerOffer};
use crate::shared::VariableKind;

/// A broadcast goes out in pieces, so that the driver never holds a whole copy for each executor.
const BROADCAST_PIECE: usize = 1 << 20;

/// The way to one executor. Dropping it ends the executor.
pub(crate) struct ExecutorLink {
    slots: usize,
    /// Never blocks.
    send: Box<dyn Fn(ToExecutor) + Send>,
}

struct ExecutorData {
    link: ExecutorLink,
    busy_slots: usize,
    plans: HashSet<TaskSetId>,
    broadcasts: HashSet<VariableId>,
}

/// Offers free slots, books them, and sends tasks.
pub(crate) struct SchedulerBackend {
    pub blocks: Arc<BlockClient>,
    executors: BTreeMap<ExecutorId, ExecutorData>,
    /// Running and pending tasks, for whoever requests executors.
    backlog: watch::Sender<usize>,
}

impl SchedulerBackend {
    fn new(blocks: Arc<BlockClient>) -> Self {
        Self { blocks, executors: BTreeMap::new(), backlog: watch::Sender::new(0) }
    }

    pub fn add_executor(&mut self, id: ExecutorId, link: ExecutorLink) {
        self.executors
            .insert(id, ExecutorData { link, busy_slots: 0, plans: HashSet::new(), broadcasts: HashSet::new() });
    }

    pub fn remove_executor(&mut self, id: ExecutorId) {
        self.executors.remove(&id);
    }

    pub fn has_executor(&self, id: ExecutorId) -> bool {
        self.executors.contains_key(&id)
    }

    pub fn offers(&self) -> Vec<WorkerOffer> {
        let executors = self.executors.iter();
        executors
            .map(|(&executor, data)| WorkerOffer { executor, free_slots: data.link.slots - data.busy_slots })
            .filter(|offer| offer.free_slots > 0)
            .collect()
    }

    pub fn launch(&mut self, Launch { executor, task, plan }: Launch) {
        let Some(data) = self.executors.get_mut(&executor) else { return };
        data.busy_slots += 1;
        if data.plans.insert(task.set) {
            for variable in &plan.variables {
                if let VariableKind::Broadcast(value) = &variable.kind
                    && data.broadcasts.insert(variable.id)
                {
                    for piece in value.chunks(BROADCAST_PIECE).map(|piece| value.slice_ref(piece)) {
                        (data.link.send)(ToExecutor::Broadcast { id: variable.id, size: value.len(), piece });
                    }
                }
            }
            (data.link.send)(ToExecutor::Plan(task.set, plan.bytes.clone()));
        }
        (data.link.send)(ToExecutor::Launch(task));
    }

    /// Every launched task reports exactly once, even if it is killed.
    pub fn free_slot(&mut self, executor: ExecutorId) {
        self.executors.entry(executor).and_modify(|data| data.busy_slots -= 1);
    }

    pub fn send(&self, executor: ExecutorId, message: ToExecutor) {
        if let Some(data) = self.executors.get(&executor) {
            (data.link.send)(message);
        }
    }

    pub fn drop_plan(&mut self, set: TaskSetId) {
        for data in self.executors.values_mut() {
            if data.plans.remove(&set) {
                (data.link.send)(ToExecutor::DropPlan(set));
            }
        }
    }

    pub fn drop_broadcast(&mut self, id: VariableId) {
        for data in self.executors.values_mut() {
            if data.broadcasts.remove(&id) {
                (data.link.send)(ToExecutor::DropBroadcast(id));
            }
        }
    }

    pub fn send_to_all(&self, message: impl Fn() -> ToExecutor) {
        self.executors.values().for_each(|data| (data.link.send)(message()));
    }

    pub fn set_backlog(&self, tasks: usize) {
        self.backlog.send_if_modified(|backlog| std::mem::replace(backlog, tasks) != tasks);
    }
}
