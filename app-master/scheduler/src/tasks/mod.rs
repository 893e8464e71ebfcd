//! Decides which task runs in which free slot, and retries those that fail.

pub mod exclusion;
mod pace;
pub mod task_set_manager;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use exclusion::Exclusion;
pub use exclusion::Host;
use task_set_manager::TaskSetManager;

use crate::dag::DagEvent;
use crate::ids::{ExecutorId, NodeId, TaskId, TaskSetId};
use crate::map_status::MapStatus;
use crate::plan::EncodedPlan;
use crate::task::{Culprit, EncodedResult, ExecutorLoss, TaskDescription, TaskFailure, TaskSet};

const STRAGGLER_CHECK: Duration = Duration::from_millis(100);

pub struct WorkerOffer {
    pub host: Host,
    pub slots: usize,
    /// Running or queued.
    pub tasks: usize,
    /// Whether short tasks may be sent before a slot is free.
    pub may_queue: bool,
}

#[derive(Debug, PartialEq)]
pub enum TaskAction {
    Kill(ExecutorId, TaskId),
    /// Replaces the executor.
    Exclude(ExecutorId),
    AvoidNodes(Vec<NodeId>),
}

/// The kinds of task that slots are filled with, in this order.
#[derive(Clone, Copy)]
enum Pass {
    Repeats,
    Local,
    Any,
}

pub struct Launch {
    pub executor: ExecutorId,
    pub task: TaskDescription,
    pub plan: Arc<EncodedPlan>,
}

/// How a task ended, once any indirect result has been fetched.
pub enum TaskEnd {
    Mapped(MapStatus),
    Returned(Bytes),
    Failed { failure: TaskFailure, culprit: Culprit },
}

#[derive(Default)]
pub struct TaskScheduler {
    /// Stages with lower numbers are served first.
    sets: BTreeMap<TaskSetId, TaskSetManager>,
    running: BTreeMap<TaskId, RunningTask>,
    next_task: TaskId,
    /// The sum over all sets, which may be thousands.
    launchable: usize,
    locality_deadline: Option<Instant>,
    exclusion: Exclusion,
    speculation: bool,
    straggler_check: Option<Instant>,
    actions: Vec<TaskAction>,
}

struct RunningTask {
    set: TaskSetId,
    index: usize,
    host: Host,
    launched: Instant,
    /// It was sent before a slot was free.
    queued: bool,
}

impl TaskScheduler {
    pub fn new(speculation: bool) -> Self {
        Self { speculation, ..Self::default() }
    }

    pub fn submit(&mut self, set: TaskSet) {
        self.launchable += set.tasks.len();
        self.sets.insert(set.id, TaskSetManager::new(set));
    }

    fn update<R>(&mut self, set: TaskSetId, change: impl FnOnce(&mut TaskSetManager) -> R) -> Option<R> {
        let manager = self.sets.get_mut(&set)?;
        self.launchable -= manager.launchable();
        let outcome = change(manager);
        self.launchable += manager.launchable();
        Some(outcome)
    }

    pub fn retire(&mut self, set: TaskSetId) {
        self.update(set, |manager| manager.zombie = true);
    }

    pub fn skip(&mut self, set: TaskSetId, portion: usize) {
        self.update(set, |manager| {
            if let Ok(index) = manager.set.tasks.binary_search_by_key(&portion, |task| task.number) {
                manager.finish(index);
            }
        });
    }

    /// Forgets the set, and returns the tasks to kill.
    pub fn close(&mut self, set: TaskSetId) -> Vec<(ExecutorId, TaskId)> {
        self.launchable -= self.sets.remove(&set).map_or(0, |manager| manager.launchable());
        self.running.extract_if(.., |_, task| task.set == set).map(|(id, task)| (task.host.executor, id)).collect()
    }

    /// How many slots could be in use.
    pub fn backlog(&self) -> usize {
        self.running.len() + self.launchable
    }

    pub fn has_pending_tasks(&self) -> bool {
        self.launchable > 0
    }

    /// When to offer the idle slots again, if nothing else happens first.
    pub fn next_deadline(&self) -> Option<Instant> {
        let locality = self.locality_deadline.filter(|_| self.has_pending_tasks());
        locality.into_iter().chain(self.straggler_check).min()
    }

    pub fn next_task(&self) -> TaskId {
        self.next_task
    }

    pub fn has_tasks_on(&self, executor: ExecutorId) -> bool {
        self.running.values().any(|task| task.host.executor == executor)
    }

    /// The set and the number of the portion of a task that has not been given up on.
    pub fn running(&self, task: TaskId) -> Option<(TaskSetId, usize)> {
        let RunningTask { set, index, .. } = self.running.get(&task)?;
        Some((*set, self.sets[set].set.tasks[*index].number))
    }

    /// What follows from the tasks that have ended, and from the time that has passed.
    pub fn take_actions(&mut self, now: Instant) -> Vec<TaskAction> {
        if self.straggler_check.take_if(|check| *check <= now).is_some() {
            self.find_stragglers(now);
        }
        if self.speculation && !self.sets.is_empty() {
            self.straggler_check.get_or_insert(now + STRAGGLER_CHECK);
        }
        let (executors, nodes) = self.exclusion.verdicts(now);
        self.actions.extend(nodes.map(TaskAction::AvoidNodes));
        self.actions.extend(executors.into_iter().map(|host| TaskAction::Exclude(host.executor)));
        std::mem::take(&mut self.actions)
    }

    fn find_stragglers(&mut self, now: Instant) {
        let thresholds = self.sets.iter_mut().map(|(&id, it)| (id, it.pace.straggler_threshold(it.set.tasks.len())));
        let thresholds: BTreeMap<_, _> = thresholds.collect();
        let slow = self.running.values().filter(|it| thresholds[&it.set].is_some_and(|most| now - it.launched > most));
        for (set, index, host) in slow.map(|task| (task.set, task.index, task.host)).collect::<Vec<_>>() {
            self.update(set, |manager| manager.is_straggling(index, host));
        }
    }

    /// Fills the free slots, and then lets short tasks queue behind them.
    pub fn resource_offers(&mut self, mut offers: Vec<WorkerOffer>, now: Instant) -> Vec<Launch> {
        let mut launches = Vec::new();
        self.locality_deadline = None;
        let is_free = |offer: &WorkerOffer| offer.tasks < offer.slots;
        let mut next = self.next_launchable(None);
        let oldest = next;
        while let Some(set) = next.filter(|_| offers.iter().any(is_free)) {
            self.update(set, |manager| manager.end_wait_if_due(now));
            self.fill(set, &mut offers, 0, now, &mut launches);
            if offers.iter().any(is_free) && self.sets[&set].launchable() > 0 {
                let wait = self.update(set, |manager| manager.wait_for_locality(now)).flatten();
                self.locality_deadline = self.locality_deadline.into_iter().chain(wait).min();
            }
            next = self.next_launchable(Some(set));
        }
        if let Some(set) = oldest
            && let depth @ 1.. = self.sets[&set].pace.queue_depth()
        {
            self.fill(set, &mut offers, depth, now, &mut launches);
        }
        launches
    }

    fn next_launchable(&self, after: Option<TaskSetId>) -> Option<TaskSetId> {
        let mut later = self.sets.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        later.find(|(_, manager)| manager.launchable() > 0).map(|(&set, _)| set)
    }

    /// Gives the executors tasks in turn, so that they spread out, until `depth` are queued for each slot.
    fn fill(&mut self, set: TaskSetId, offers: &mut [WorkerOffer], depth: usize, now: Instant, out: &mut Vec<Launch>) {
        let Some(manager) = self.sets.get_mut(&set) else { return };
        let suspicion =
            |offer: &WorkerOffer| (manager.shuns(offer.host.executor), self.exclusion.avoids(offer.host.node));
        let least = offers.iter().map(suspicion).min();
        let mut offers: Vec<_> = offers.iter_mut().filter(|offer| Some(suspicion(offer)) == least).collect();
        let hosts: Vec<_> = offers.iter().map(|offer| offer.host).collect();
        let has_room = |offer: &WorkerOffer| offer.tasks < offer.slots * (1 + depth * usize::from(offer.may_queue));
        self.launchable -= manager.launchable();
        for pass in [Pass::Repeats, Pass::Local, Pass::Any] {
            let mut launched = true;
            while std::mem::take(&mut launched) && manager.launchable() > 0 {
                for offer in offers.iter_mut().filter(|offer| has_room(offer)) {
                    let (host, queued) = (offer.host, offer.tasks >= offer.slots);
                    let index = match pass {
                        Pass::Repeats if queued => None,
                        Pass::Repeats => manager.take_repeat(host, &hosts),
                        Pass::Local => manager.take(Some(host.executor)),
                        Pass::Any => manager.take(None),
                    };
                    let Some(index) = index else { continue };
                    let (id, TaskSet { kind, tasks, plan, .. }) = (self.next_task, &manager.set);
                    self.next_task.0 += 1;
                    self.running.insert(id, RunningTask { set, index, host, launched: now, queued });
                    let (portion, inputs) = (tasks[index].portion.clone(), tasks[index].inputs.clone());
                    let task = TaskDescription { id, set, kind: *kind, portion, inputs };
                    out.push(Launch { executor: host.executor, task, plan: Arc::clone(plan) });
                    offer.tasks += 1;
                    launched = true;
                }
            }
        }
        self.launchable += manager.launchable();
    }

    /// Notes the run time of a task that is about to succeed.
    pub fn task_took(&mut self, task: TaskId, run_time: Duration) {
        if let Some(manager) = self.running.get(&task).and_then(|task| self.sets.get_mut(&task.set)) {
            manager.pace.record(run_time);
        }
    }

    /// Returns what the DAG scheduler must hear of it. A task that was given up on is ignored.
    pub fn task_ended(&mut self, task: TaskId, end: TaskEnd) -> Option<DagEvent> {
        let (set, portion) = self.running(task)?;
        let RunningTask { index, host, .. } = self.running.remove(&task)?;
        let succeeded = !matches!(end, TaskEnd::Failed { .. });
        let event = match end {
            TaskEnd::Mapped(status) => DagEvent::MapTaskSucceeded { set, portion, status },
            TaskEnd::Returned(bytes) => {
                DagEvent::ResultTaskSucceeded { set, portion, result: EncodedResult { task, bytes } }
            }
            TaskEnd::Failed { failure: TaskFailure::FetchFailed { executor, cause }, .. } => {
                DagEvent::FetchFailed { set, source: executor, cause }
            }
            TaskEnd::Failed { failure: TaskFailure::CacheLost { rdd, partition, cause }, .. } => {
                DagEvent::CacheLost { set, rdd, partition, cause }
            }
            TaskEnd::Failed { failure, culprit } => {
                let error = self.update(set, |manager| manager.failed(index, host, &failure, culprit))?;
                return error.map(|error| DagEvent::TaskSetFailed(set, error));
            }
        };
        let had_twin = self.update(set, |manager| manager.finish(index))?;
        if succeeded {
            let failed_on = self.sets.get_mut(&set)?.succeeded(index, host.executor);
            self.exclusion.task_succeeded(host.executor, &failed_on);
        }
        if succeeded && had_twin {
            let twins = self.running.extract_if(.., |_, other| (other.set, other.index) == (set, index));
            self.actions.extend(twins.map(|(id, twin)| TaskAction::Kill(twin.host.executor, id)));
        }
        Some(event)
    }

    pub fn executor_lost(&mut self, executor: ExecutorId, loss: &ExecutorLoss) -> Vec<DagEvent> {
        self.sets.values_mut().for_each(TaskSetManager::end_wait);
        self.exclusion.executor_lost(executor);
        let running = self.running.iter().filter(|(_, task)| task.host.executor == executor);
        let lost: Vec<_> = running.map(|(&id, task)| (id, task.set, task.queued)).collect();
        // Updates are held while tasks are queued, so then any of them may be the culprit, or have ended well.
        let counts = loss.counts && !lost.iter().any(|&(.., queued)| queued);
        let failure = if counts { TaskFailure::ExecutorLost(loss.cause.clone()) } else { TaskFailure::Killed };
        let failures = lost.into_iter().filter_map(|(task, set, _)| {
            self.update(set, |manager| manager.pace.one_at_a_time |= loss.counts);
            self.task_ended(task, TaskEnd::Failed { failure: failure.clone(), culprit: Culprit::default() })
        });
        failures.chain([DagEvent::ExecutorLost { executor, excused: !loss.counts }]).collect()
    }
}
