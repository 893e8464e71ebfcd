//! Decides which task runs in which free slot, and retries those that fail.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bytes::Bytes;

use super::dag::DagEvent;
use super::task::{EncodedResult, TaskDescription, TaskFailure, TaskSet};
use crate::error::Error;
use crate::ids::{ExecutorId, TaskId, TaskSetId};
use crate::shuffle::MapStatus;

const MAX_TASK_FAILURES: u32 = 4;

pub(crate) struct WorkerOffer {
    pub executor: ExecutorId,
    pub free_slots: usize,
}

pub(crate) struct Launch {
    pub executor: ExecutorId,
    pub task: TaskDescription,
    pub plan: Bytes,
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
}

struct RunningTask {
    set: TaskSetId,
    index: usize,
    executor: ExecutorId,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Pending,
    Running,
    Done,
}

struct TaskSetManager {
    set: TaskSet,
    states: Vec<State>,
    failures: Vec<u32>,
    pending: usize,
    /// Indexes of tasks: all of them, and by preferred executor. Those no longer pending are dropped when reached.
    queue: VecDeque<usize>,
    preferring: HashMap<ExecutorId, VecDeque<usize>>,
    zombie: bool,
}

impl TaskSetManager {
    fn new(set: TaskSet) -> Self {
        let count = set.tasks.len();
        let mut preferring = HashMap::<_, VecDeque<_>>::new();
        for (index, task) in set.tasks.iter().enumerate() {
            if let Some(executor) = task.preferred {
                preferring.entry(executor).or_default().push_back(index);
            }
        }
        let (states, failures, queue) = (vec![State::Pending; count], vec![0; count], (0..count).collect());
        Self { set, states, failures, pending: count, queue, preferring, zombie: false }
    }

    fn launchable(&self) -> usize {
        if self.zombie { 0 } else { self.pending }
    }

    fn set_state(&mut self, index: usize, state: State) {
        self.pending -= usize::from(self.states[index] == State::Pending);
        self.pending += usize::from(state == State::Pending);
        self.states[index] = state;
    }

    /// Takes a pending task that prefers the given executor, or any if none is given.
    fn take(&mut self, preferring: Option<ExecutorId>) -> Option<usize> {
        let queue = match preferring {
            Some(executor) => self.preferring.get_mut(&executor)?,
            None => &mut self.queue,
        };
        let index = std::iter::from_fn(|| queue.pop_front()).find(|&index| self.states[index] == State::Pending)?;
        self.set_state(index, State::Running);
        Some(index)
    }

    /// Queues the task again, or gives the error that ends the set.
    fn failed(&mut self, index: usize, failure: &TaskFailure, node: Option<usize>) -> Option<Error> {
        if self.zombie || self.states[index] == State::Done {
            return None;
        }
        self.failures[index] += u32::from(!matches!(failure, TaskFailure::Killed));
        if self.failures[index] < MAX_TASK_FAILURES && !matches!(failure, TaskFailure::Fatal(_)) {
            // At the front, so that a job with a bug fails in seconds and not after all its other tasks.
            self.set_state(index, State::Pending);
            self.queue.push_front(index);
            return None;
        }
        self.zombie = true;
        Some(Error::TaskFailed {
            stage: self.set.id.stage.0,
            partition: self.set.tasks[index].partition,
            attempts: self.failures[index],
            operator: node.and_then(|node| self.set.sites.get(node)).unwrap_or(&self.set.sink_site).to_string(),
            cause: failure.to_string(),
        })
    }
}

impl TaskScheduler {
    pub fn submit(&mut self, set: TaskSet) {
        self.sets.insert(set.id, TaskSetManager::new(set));
    }

    pub fn retire(&mut self, set: TaskSetId) {
        self.sets.entry(set).and_modify(|manager| manager.zombie = true);
    }

    pub fn skip(&mut self, set: TaskSetId, partition: usize) {
        if let Some(manager) = self.sets.get_mut(&set)
            && let Ok(index) = manager.set.tasks.binary_search_by_key(&partition, |task| task.partition)
        {
            manager.set_state(index, State::Done);
        }
    }

    /// Forgets the set, and returns the tasks to kill.
    pub fn close(&mut self, set: TaskSetId) -> Vec<(ExecutorId, TaskId)> {
        self.sets.remove(&set);
        self.running.extract_if(.., |_, task| task.set == set).map(|(id, task)| (task.executor, id)).collect()
    }

    /// How many slots could be in use.
    pub fn backlog(&self) -> usize {
        self.running.len() + self.sets.values().map(TaskSetManager::launchable).sum::<usize>()
    }

    pub fn has_pending_tasks(&self) -> bool {
        self.sets.values().any(|manager| manager.launchable() > 0)
    }

    /// Fills the slots in turn, so that tasks spread out: first with tasks that prefer the executor, then with any.
    /// No slot is left idle for the sake of locality.
    pub fn resource_offers(&mut self, mut offers: Vec<WorkerOffer>) -> Vec<Launch> {
        let mut launches = Vec::new();
        for manager in self.sets.values_mut().filter(|manager| manager.launchable() > 0) {
            for local in [true, false] {
                let mut launched = true;
                while std::mem::take(&mut launched) {
                    for offer in offers.iter_mut().filter(|offer| offer.free_slots > 0) {
                        let executor = offer.executor;
                        let Some(index) = manager.take(local.then_some(executor)) else { continue };
                        let (id, set, task) = (self.next_task, &manager.set, &manager.set.tasks[index]);
                        self.next_task.0 += 1;
                        self.running.insert(id, RunningTask { set: set.id, index, executor });
                        let (partition, splits) = (task.partition, task.splits.clone());
                        let task = TaskDescription { id, set: set.id, kind: set.kind, partition, splits };
                        launches.push(Launch { executor, task, plan: set.plan.clone() });
                        offer.free_slots -= 1;
                        launched = true;
                    }
                }
            }
        }
        launches
    }

    /// Returns what the DAG scheduler must hear of it. A task that was given up on is ignored.
    pub fn task_ended(&mut self, task: TaskId, end: TaskEnd) -> Option<DagEvent> {
        let RunningTask { set, index, .. } = self.running.remove(&task)?;
        let manager = self.sets.get_mut(&set)?;
        let partition = manager.set.tasks[index].partition;
        let event = match end {
            TaskEnd::Mapped(status) => DagEvent::MapTaskSucceeded { set, partition, status },
            TaskEnd::Returned(bytes) => {
                DagEvent::ResultTaskSucceeded { set, partition, result: EncodedResult { task, bytes } }
            }
            TaskEnd::Failed { failure: TaskFailure::FetchFailed { executor, cause }, .. } => {
                DagEvent::FetchFailed { set, source: executor, cause }
            }
            TaskEnd::Failed { failure, node } => {
                return manager.failed(index, &failure, node).map(|error| DagEvent::TaskSetFailed(set, error));
            }
        };
        manager.set_state(index, State::Done);
        Some(event)
    }

    pub fn executor_lost(&mut self, executor: ExecutorId, loss: &ExecutorLoss) -> Vec<DagEvent> {
        let running = self.running.iter().filter(|(_, task)| task.executor == executor);
        let lost: Vec<_> = running.map(|(&id, _)| id).collect();
        let failure = if loss.counts { TaskFailure::ExecutorLost(loss.cause.clone()) } else { TaskFailure::Killed };
        let end = || TaskEnd::Failed { failure: failure.clone(), node: None };
        let failures = lost.into_iter().filter_map(|task| self.task_ended(task, end()));
        failures.chain([DagEvent::ExecutorLost(executor)]).collect()
    }
}
