//! The tasks of one stage attempt: which are pending, where they would rather run, and how often they have failed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::exclusion::{Host, MAX_FAILURES_IN_A_ROW};
use super::pace::Pace;
use crate::error::Error;
use crate::ids::ExecutorId;
use crate::task::{Culprit, Locality, TaskFailure, TaskSet};

const MAX_TASK_FAILURES: u32 = 4;
/// How long a stage may leave slots idle so that its tasks run where their cached blocks are. It is short, because a
/// task elsewhere fetches its block and need not compute it.
pub(crate) const LOCALITY_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Pending,
    Running,
    /// A speculative copy runs beside it.
    RunningTwice,
    Done,
}

/// What speaks against running a task on a host. Less is better.
#[derive(Default, PartialEq, PartialOrd)]
struct Objections {
    tried_on_executor: bool,
    tried_on_node: bool,
}

impl Objections {
    fn to(host: Host, tried: &[Host]) -> Self {
        Self {
            tried_on_executor: tried.iter().any(|tried| tried.executor == host.executor),
            tried_on_node: tried.iter().any(|tried| tried.node == host.node),
        }
    }

    /// A task waits for a better host only if there is one, so it can always run somewhere.
    fn are_least(host: Host, tried: &[Host], hosts: &[Host]) -> bool {
        let own = Self::to(host, tried);
        own == Self::default() || hosts.iter().all(|&other| own <= Self::to(other, tried))
    }
}

pub(super) struct TaskSetManager {
    pub set: TaskSet,
    pub zombie: bool,
    pub pace: Pace,
    states: Vec<State>,
    pending: usize,
    /// Indexes of tasks: those that may run anywhere, and by preferred executor. Those no longer pending are dropped
    /// when reached.
    queue: VecDeque<usize>,
    preferring: HashMap<ExecutorId, VecDeque<usize>>,
    /// Tasks that join the queue once the locality wait is over.
    held: Vec<usize>,
    held_until: Option<Instant>,
    /// Where each task has failed, once per failure.
    failures: HashMap<usize, Vec<Host>>,
    /// How often each partition has failed, by its task. A bundle is given up only when one of its partitions is.
    attempts: HashMap<(usize, usize), u32>,
    /// Pending tasks that have failed. They go first, so that a job with a bug does not run all its other tasks.
    retries: Vec<usize>,
    /// How many tasks have failed on each executor since its last success.
    failing: HashMap<ExecutorId, u32>,
    /// Tasks that wait for a speculative copy, and where they are running.
    stragglers: BTreeMap<usize, Host>,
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
        let (pending, states) = (set.tasks.len(), vec![State::Pending; set.tasks.len()]);
        let (zombie, pace, held_until, failures, attempts, retries, failing, stragglers) = Default::default();
        Self {
            set,
            zombie,
            pace,
            states,
            pending,
            queue,
            preferring,
            held,
            held_until,
            failures,
            attempts,
            retries,
            failing,
            stragglers,
        }
    }

    pub fn launchable(&self) -> usize {
        if self.zombie { 0 } else { self.pending + self.stragglers.len() }
    }

    fn set_state(&mut self, index: usize, state: State) -> State {
        self.pending -= usize::from(self.states[index] == State::Pending);
        self.pending += usize::from(state == State::Pending);
        self.stragglers.remove(&index);
        std::mem::replace(&mut self.states[index], state)
    }

    /// Whether the set's tasks keep failing there.
    pub fn shuns(&self, executor: ExecutorId) -> bool {
        self.failing.get(&executor).is_some_and(|&tasks| tasks >= MAX_FAILURES_IN_A_ROW)
    }

    /// Takes a task that has failed or is straggling, unless another of the `hosts` is better for it.
    pub fn take_repeat(&mut self, host: Host, hosts: &[Host]) -> Option<usize> {
        if let Some(at) =
            self.retries.iter().rposition(|index| Objections::are_least(host, &self.failures[index], hosts))
        {
            let index = self.retries.remove(at);
            self.set_state(index, State::Running);
            return Some(index);
        }
        let suits = |original: Host| original != host && Objections::are_least(host, &[original], hosts);
        let (&index, _) = self.stragglers.iter().find(|(_, original)| suits(**original))?;
        self.set_state(index, State::RunningTwice);
        Some(index)
    }

    /// Takes a pending task that prefers the given executor, or if none is given, any that is not held.
    pub fn take(&mut self, preferring: Option<ExecutorId>) -> Option<usize> {
        let queue = match preferring {
            Some(executor) => self.preferring.get_mut(&executor)?,
            None => &mut self.queue,
        };
        let is_fresh = |index: &usize| self.states[*index] == State::Pending && !self.failures.contains_key(index);
        let index = std::iter::from_fn(|| queue.pop_front()).find(is_fresh)?;
        self.set_state(index, State::Running);
        Some(index)
    }

    /// Starts the locality wait, as a slot has been left idle. Returns when it ends, if any task is held.
    pub fn wait_for_locality(&mut self, now: Instant) -> Option<Instant> {
        (!self.held.is_empty()).then(|| *self.held_until.get_or_insert(now + LOCALITY_WAIT))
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

    pub fn is_straggling(&mut self, index: usize, host: Host) {
        if self.states[index] == State::Running {
            self.stragglers.insert(index, host);
        }
    }

    /// The task needs no more runs. True if it had two running.
    pub fn finish(&mut self, index: usize) -> bool {
        let before = self.set_state(index, State::Done);
        if before == State::Pending {
            self.retries.retain(|&retry| retry != index);
        }
        before == State::RunningTwice
    }

    /// Returns the hosts on which the task had failed, each once.
    pub fn succeeded(&mut self, index: usize, executor: ExecutorId) -> Vec<Host> {
        self.failing.remove(&executor);
        let mut hosts = self.failures.remove(&index).unwrap_or_default();
        hosts.sort_by_key(|host| host.executor);
        hosts.dedup();
        hosts
    }

    /// Queues the task again, or gives the error that ends the set.
    pub fn failed(&mut self, index: usize, host: Host, failure: &TaskFailure, culprit: Culprit) -> Option<Error> {
        if self.zombie || self.states[index] == State::Done {
            return None;
        }
        let partition = self.set.tasks[index].portion.partitions.start + culprit.finished;
        if !matches!(failure, TaskFailure::Killed) {
            *self.attempts.entry((index, partition)).or_default() += 1;
            let hosts = self.failures.entry(index).or_default();
            *self.failing.entry(host.executor).or_default() += u32::from(!hosts.contains(&host));
            hosts.push(host);
        }
        let attempts = self.attempts.get(&(index, partition)).copied().unwrap_or(0);
        let must_recur = matches!(failure, TaskFailure::Fatal(_) | TaskFailure::ResultTooLarge { .. });
        if attempts < MAX_TASK_FAILURES && !must_recur {
            self.requeue(index, self.failures.contains_key(&index));
            return None;
        }
        self.zombie = true;
        let operator =
            culprit.node.and_then(|node| self.set.sites.get(node)).unwrap_or(&self.set.consumer_site).to_string();
        if let TaskFailure::ResultTooLarge { limit } = *failure {
            return Some(Error::ResultTooLarge { operator, limit });
        }
        let stage = self.set.id.stage.0;
        Some(Error::TaskFailed { stage, partition, attempts, operator, cause: failure.to_string() })
    }

    fn requeue(&mut self, index: usize, has_failed: bool) {
        if self.states[index] == State::RunningTwice {
            self.set_state(index, State::Running);
            return;
        }
        self.set_state(index, State::Pending);
        if has_failed { self.retries.push(index) } else { self.queue.push_front(index) }
    }
}
