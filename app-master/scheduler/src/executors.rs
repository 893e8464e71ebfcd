//! The driver's books of its executors: their slots, and what each has been sent.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::ids::{ExecutorId, NodeId, TaskSetId, VariableId};
use crate::messages::ToExecutor;
use crate::settings::Limits;
use crate::task::StatusUpdate;
use crate::tasks::{Host, Launch, WorkerOffer};
use crate::variables::VariableKind;

/// A broadcast goes out in pieces, so that the driver never holds a whole copy for each executor.
const BROADCAST_PIECE: usize = 1 << 20;
/// How long tasks may wait in an executor's queue. Beyond that, some task was not as short as those before it.
const QUEUE_PATIENCE: Duration = Duration::from_millis(20);

/// The way to one executor. Dropping it ends the executor.
pub struct ExecutorLink {
    pub slots: usize,
    pub node: NodeId,
    /// Never blocks.
    pub send: Box<dyn Fn(ToExecutor) + Send>,
}

struct ExecutorData {
    link: ExecutorLink,
    /// Launched and not yet reported. Those beyond its slots are queued.
    tasks: usize,
    /// False while it is leaving.
    in_service: bool,
    /// False between two connections. What is sent meanwhile waits.
    reachable: bool,
    last_busy: Instant,
    recall_at: Option<Instant>,
    /// Its queue was recalled, and no task has ended since.
    held_up: bool,
    plans: HashSet<TaskSetId>,
    broadcasts: HashSet<VariableId>,
}

/// Offers free slots, books them, and sends tasks.
pub struct Executors {
    limits: Limits,
    idle_timeout: Duration,
    executors: BTreeMap<ExecutorId, ExecutorData>,
    /// Running and pending tasks.
    pub backlog: usize,
}

impl Executors {
    pub fn new(limits: Limits, idle_timeout: Duration) -> Self {
        Self { limits, idle_timeout, executors: BTreeMap::new(), backlog: 0 }
    }

    pub fn add(&mut self, id: ExecutorId, link: ExecutorLink, now: Instant) {
        let (tasks, recall_at, held_up, plans, broadcasts) = Default::default();
        let data = ExecutorData {
            link,
            tasks,
            in_service: true,
            reachable: true,
            last_busy: now,
            recall_at,
            held_up,
            plans,
            broadcasts,
        };
        self.executors.insert(id, data);
    }

    /// False if it had gone already.
    pub fn remove(&mut self, id: ExecutorId) -> bool {
        self.executors.remove(&id).is_some()
    }

    pub fn has(&self, id: ExecutorId) -> bool {
        self.executors.contains_key(&id)
    }

    /// An executor that is put back in service starts a new idle period.
    pub fn set_in_service(&mut self, id: ExecutorId, in_service: bool, now: Instant) {
        self.executors.entry(id).and_modify(|data| (data.in_service, data.last_busy) = (in_service, now));
    }

    pub fn set_reachable(&mut self, id: ExecutorId, reachable: bool) {
        self.executors.entry(id).and_modify(|data| data.reachable = reachable);
    }

    fn in_service(&self) -> impl Iterator<Item = (ExecutorId, &ExecutorData)> {
        self.executors.iter().filter(|(_, data)| data.in_service).map(|(&id, data)| (id, data))
    }

    /// If there are more executors than the backlog needs: the one that has been idle longest, and when it may go.
    pub fn spare(&self) -> Option<(Instant, ExecutorId)> {
        let needed = self.limits.executors_for(self.backlog);
        self.in_service().nth(needed as usize)?;
        let idle = self.in_service().filter(|(_, data)| data.tasks == 0);
        idle.filter_map(|(id, data)| Some((data.last_busy.checked_add(self.idle_timeout)?, id))).min()
    }

    /// One for each reachable executor in service, the busy ones too.
    pub fn offers(&self) -> Vec<WorkerOffer> {
        let offers = self.in_service().filter(|(_, data)| data.reachable).map(|(executor, data)| WorkerOffer {
            host: Host { executor, node: data.link.node },
            slots: data.link.slots,
            tasks: data.tasks,
            may_queue: !data.held_up,
        });
        offers.collect()
    }

    pub fn next_recall(&self) -> Option<Instant> {
        self.executors.values().filter_map(|data| data.recall_at).min()
    }

    pub fn recall_overdue(&mut self, now: Instant) {
        for data in self.executors.values_mut() {
            if data.recall_at.take_if(|at| *at <= now).is_some() {
                data.held_up = true;
                (data.link.send)(ToExecutor::Recall);
            }
        }
    }

    pub fn launch(&mut self, Launch { executor, task, plan }: Launch, now: Instant) {
        let Some(data) = self.executors.get_mut(&executor) else { return };
        data.tasks += 1;
        if data.tasks > data.link.slots {
            data.recall_at.get_or_insert(now + QUEUE_PATIENCE);
        }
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
    pub fn free_slots(&mut self, executor: ExecutorId, updates: &[StatusUpdate], now: Instant) {
        let Some(data) = self.executors.get_mut(&executor) else { return };
        data.tasks -= updates.len();
        data.last_busy = now;
        data.recall_at = (data.tasks > data.link.slots).then(|| now + QUEUE_PATIENCE);
        data.held_up &= updates.iter().all(|update| update.run_time.is_zero());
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
}
