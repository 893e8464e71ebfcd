//! The tasks of one stage attempt: which are pending, where they would rather run, and how often they have failed.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::task::{Locality, TaskFailure, TaskSet};
use crate::error::Error;
use crate::ids::ExecutorId;

const MAX_TASK_FAILURES: u32 = 4;
/// How long a stage may leave slots idle so that its tasks run where their cached blocks are. It is short, because a
/// task elsewhere fetches its block and need not compute it.
pub(super) const LOCALITY_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Pending,
    Running,
    Done,
}

pub(super) struct TaskSetManager {
    pub set: TaskSet,
    pub zombie: bool,
    states: Vec<State>,
    failures: Vec<u32>,
    pending: usize,
    /// Indexes of tasks: those that may run anywhere, and by preferred executor. Those no longer pending are dropped
    /// when reached.
    queue: VecDeque<usize>,
    preferring: HashMap<ExecutorId, VecDeque<usize>>,
    /// Tasks that join the queue once the locality wait is over.
    held: Vec<usize>,
    held_until: Option<Instant>,
}

impl TaskSetManager {
    pub fn new(set: TaskSet) -> Self {
        let (mut queue, mut held) = (VecDeque::new(), Vec::new());
        let mut preferring = HashMap::<_, VecDeque<_>>::new();
        for (index, task) in set.tasks.iter().enumerate() {
            if let Locality::Shuffled(executor) | Locality::Cached(executor) = task.locality {
                preferring.entry(executor).or_default().push_back(index);
            }
            match task.locality {
                Locality::Cached(_) => held.push(index),
                _ => queue.push_back(index),
            }
        }
        let pending = set.tasks.len();
        let (states, failures) = (vec![State::Pending; pending], vec![0; pending]);
        Self { set, zombie: false, states, failures, pending, queue, preferring, held, held_until: None }
    }

    pub fn launchable(&self) -> usize {
        if self.zombie { 0 } else { self.pending }
    }

    pub fn set_state(&mut self, index: usize, state: State) {
        self.pending -= usize::from(self.states[index] == State::Pending);
        self.pending += usize::from(state == State::Pending);
        self.states[index] = state;
    }

    /// Takes a pending task that prefers the given executor, or if none is given, any that is not held.
    pub fn take(&mut self, preferring: Option<ExecutorId>) -> Option<usize> {
        let queue = match preferring {
            Some(executor) => self.preferring.get_mut(&executor)?,
            None => &mut self.queue,
        };
        let index = std::iter::from_fn(|| queue.pop_front()).find(|&index| self.states[index] == State::Pending)?;
        self.set_state(index, State::Running);
        Some(index)
    }

    /// Starts the locality wait, as a slot has been left idle. Returns when it ends.
    pub fn wait_for_locality(&mut self, now: Instant) -> Instant {
        *self.held_until.get_or_insert(now + LOCALITY_WAIT)
    }

    pub fn end_wait_if_due(&mut self, now: Instant) {
        if self.held_until.is_some_and(|until| until <= now) {
            self.end_wait();
        }
    }

    /// Last first, so that other executors take the tasks that their own would reach last.
    pub fn end_wait(&mut self) {
        self.queue.extend(self.held.drain(..).rev());
    }

    /// Queues the task again, or gives the error that ends the set.
    pub fn failed(&mut self, index: usize, failure: &TaskFailure, node: Option<usize>) -> Option<Error> {
        if self.zombie || self.states[index] == State::Done {
            return None;
        }
        self.failures[index] += u32::from(!matches!(failure, TaskFailure::Killed));
        let must_recur = matches!(failure, TaskFailure::Fatal(_) | TaskFailure::ResultTooLarge { .. });
        if self.failures[index] < MAX_TASK_FAILURES && !must_recur {
            // At the front, so that a job with a bug fails in seconds and not after all its other tasks.
            self.set_state(index, State::Pending);
            self.queue.push_front(index);
            return None;
        }
        self.zombie = true;
        let operator = node.and_then(|node| self.set.sites.get(node)).unwrap_or(&self.set.sink_site).to_string();
        if let TaskFailure::ResultTooLarge { limit } = *failure {
            return Some(Error::ResultTooLarge { operator, limit });
        }
        let (stage, partition) = (self.set.id.stage.0, self.set.tasks[index].partition);
        Some(Error::TaskFailed {
            stage,
            partition,
            attempts: self.failures[index],
            operator,
            cause: failure.to_string(),
        })
    }
}
