//! Decides which task runs in which free slot, and retries those that fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::dag::DagEvent;
use super::task::{EncodedPlan, EncodedResult, TaskDescription, TaskFailure, TaskSet};
use super::task_set_manager::{State, TaskSetManager};
use crate::ids::{ExecutorId, TaskId, TaskSetId};
use crate::shuffle::MapStatus;

pub(crate) struct WorkerOffer {
    pub executor: ExecutorId,
    pub free_slots: usize,
}

pub(crate) struct Launch {
    pub executor: ExecutorId,
    pub task: TaskDescription,
    pub plan: Arc<EncodedPlan>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ExecutorLoss {
    pub cause: String,
    /// Whether its tasks might be to blame. If it was told to stop, they are not.
    pub counts: bool,
}

/// How a task ended, once any indirect result has been fetched.
pub(super) enum TaskEnd {
    Mapped(MapStatus),
    Returned(Bytes),
    Failed { failure: TaskFailure, node: Option<usize> },
}

#[derive(Default)]
pub(super) struct TaskScheduler {
    /// Older stages are served first.
    sets: BTreeMap<TaskSetId, TaskSetManager>,
    running: BTreeMap<TaskId, RunningTask>,
    next_task: TaskId,
    /// The sum over all sets, which may be thousands.
    launchable: usize,
    deadline: Option<Instant>,
}

struct RunningTask {
    set: TaskSetId,
    index: usize,
    executor: ExecutorId,
}

impl TaskScheduler {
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

    pub fn skip(&mut self, set: TaskSetId, partition: usize) {
        self.update(set, |manager| {
            if let Ok(index) = manager.set.tasks.binary_search_by_key(&partition, |task| task.partition) {
                manager.set_state(index, State::Done);
            }
        });
    }

    /// Forgets the set, and returns the tasks to kill.
    pub fn close(&mut self, set: TaskSetId) -> Vec<(ExecutorId, TaskId)> {
        self.launchable -= self.sets.remove(&set).map_or(0, |manager| manager.launchable());
        self.running.extract_if(.., |_, task| task.set == set).map(|(id, task)| (task.executor, id)).collect()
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
        self.deadline.filter(|_| self.has_pending_tasks())
    }

    /// The set and partition of a task that has not been given up on.
    pub fn running(&self, task: TaskId) -> Option<(TaskSetId, usize)> {
        let RunningTask { set, index, .. } = self.running.get(&task)?;
        Some((*set, self.sets[set].set.tasks[*index].partition))
    }

    /// Fills the slots in turn, so that tasks spread out: first with tasks that prefer the executor, then with any
    /// that are not waiting for the executor with their cached block.
    pub fn resource_offers(&mut self, mut offers: Vec<WorkerOffer>, now: Instant) -> Vec<Launch> {
        let mut launches = Vec::new();
        self.deadline = None;
        for manager in self.sets.values_mut().filter(|manager| manager.launchable() > 0) {
            manager.end_wait_if_due(now);
            for local in [true, false] {
                let mut launched = true;
                while std::mem::take(&mut launched) {
                    for offer in offers.iter_mut().filter(|offer| offer.free_slots > 0) {
                        let executor = offer.executor;
                        let Some(index) = manager.take(local.then_some(executor)) else { continue };
                        let (id, set, task) = (self.next_task, &manager.set, &manager.set.tasks[index]);
                        self.next_task.0 += 1;
                        self.running.insert(id, RunningTask { set: set.id, index, executor });
                        let (partition, inputs) = (task.partition, task.inputs.clone());
                        let task = TaskDescription { id, set: set.id, kind: set.kind, partition, inputs };
                        launches.push(Launch { executor, task, plan: Arc::clone(&set.plan) });
                        offer.free_slots -= 1;
                        launched = true;
                    }
                }
            }
            offers.retain(|offer| offer.free_slots > 0);
            if offers.is_empty() {
                break;
            }
            if manager.launchable() > 0 {
                self.deadline = self.deadline.into_iter().chain([manager.wait_for_locality(now)]).min();
            }
        }
        self.launchable -= launches.len();
        launches
    }

    /// Returns what the DAG scheduler must hear of it. A task that was given up on is ignored.
    pub fn task_ended(&mut self, task: TaskId, end: TaskEnd) -> Option<DagEvent> {
        let (set, partition) = self.running(task)?;
        let index = self.running.remove(&task)?.index;
        let event = match end {
            TaskEnd::Mapped(status) => DagEvent::MapTaskSucceeded { set, partition, status },
            TaskEnd::Returned(bytes) => {
                DagEvent::ResultTaskSucceeded { set, partition, result: EncodedResult { task, bytes } }
            }
            TaskEnd::Failed { failure: TaskFailure::FetchFailed { executor, cause }, .. } => {
                DagEvent::FetchFailed { set, source: executor, cause }
            }
            TaskEnd::Failed { failure: TaskFailure::CacheLost { rdd, partition, cause }, .. } => {
                DagEvent::CacheLost { set, rdd, partition, cause }
            }
            TaskEnd::Failed { failure, node } => {
                let error = self.update(set, |manager| manager.failed(index, &failure, node))?;
                return error.map(|error| DagEvent::TaskSetFailed(set, error));
            }
        };
        self.update(set, |manager| manager.set_state(index, State::Done));
        Some(event)
    }

    pub fn executor_lost(&mut self, executor: ExecutorId, loss: &ExecutorLoss) -> Vec<DagEvent> {
        self.sets.values_mut().for_each(TaskSetManager::end_wait);
        let running = self.running.iter().filter(|(_, task)| task.executor == executor);
        let lost: Vec<_> = running.map(|(&id, _)| id).collect();
        let failure = if loss.counts { TaskFailure::ExecutorLost(loss.cause.clone()) } else { TaskFailure::Killed };
        let end = || TaskEnd::Failed { failure: failure.clone(), node: None };
        let failures = lost.into_iter().filter_map(|task| self.task_ended(task, end()));
        failures.chain([DagEvent::ExecutorLost(executor)]).collect()
    }
}
