//! Decides what to ask the manager for, and when an executor is lost. A state machine, like the schedulers.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use stokehold_protocol::{ContainerId, ExecutorExit, ExecutorGroup, ExitCause, Grant, Wish};

use crate::ids::ExecutorId;
use crate::scheduler::ExecutorLoss;

/// How long to wait, after a connection breaks, for the manager to say why.
const CAUSE_GRACE: Duration = Duration::from_secs(5);
/// How many executors in a row may end normally without registering.
const MAX_NO_SHOWS: u32 = 4;

pub(super) struct Limits {
    pub min: u32,
    pub max: Option<u32>,
    pub slots_per_executor: usize,
}

impl Limits {
    fn executors_for(&self, backlog: usize) -> u32 {
        let needed = u32::try_from(backlog.div_ceil(self.slots_per_executor)).unwrap_or(u32::MAX);
        needed.max(self.min).min(self.max.unwrap_or(u32::MAX))
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Lost(ExecutorId, ExecutorLoss),
    NoExecutors(String),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Connected,
    Disconnected { until: Instant },
    Gone,
}

pub(super) struct Allocation {
    limits: Limits,
    wish: Wish,
    backlog: usize,
    executors: BTreeMap<ContainerId, State>,
    no_shows: u32,
}

pub(crate) fn executor_id(container: ContainerId) -> ExecutorId {
    ExecutorId(container.index.into())
}

impl Allocation {
    pub fn new(limits: Limits, group: ExecutorGroup) -> Self {
        let wish = Wish { sequence: 1, groups: vec![ExecutorGroup { count: limits.min, ..group }], ..Wish::default() };
        Self { limits, wish, backlog: 0, executors: BTreeMap::new(), no_shows: 0 }
    }

    pub fn wish(&self) -> &Wish {
        &self.wish
    }

    /// The wish rises at once. It falls only with the next grant, so that finishing tasks cause no requests.
    pub fn set_backlog(&mut self, tasks: usize) {
        self.backlog = tasks;
        if self.wanted() > self.wish.groups[0].count {
            self.wish.groups[0].count = self.wanted();
            self.wish.sequence += 1;
        }
    }

    fn wanted(&self) -> u32 {
        if self.no_shows >= MAX_NO_SHOWS { 0 } else { self.limits.executors_for(self.backlog) }
    }

    /// False for one that has registered or ended before.
    pub fn register(&mut self, executor: ContainerId) -> bool {
        if self.executors.contains_key(&executor) || self.no_shows >= MAX_NO_SHOWS {
            return false;
        }
        self.executors.insert(executor, State::Connected);
        self.no_shows = 0;
        true
    }

    pub fn disconnected(&mut self, executor: ContainerId, now: Instant) {
        if let Some(state @ State::Connected) = self.executors.get_mut(&executor) {
            *state = State::Disconnected { until: now + CAUSE_GRACE };
        }
    }

    /// Declares an executor lost though the manager has reported no exit, and has it stopped and replaced.
    pub fn give_up_on(&mut self, executor: ContainerId, why: &str) -> Option<Verdict> {
        self.executors.insert(executor, State::Gone).filter(|state| *state != State::Gone)?;
        self.wish.release.push(executor);
        self.wish.sequence += 1;
        let loss = ExecutorLoss { cause: format!("executor {executor} {why}"), counts: true };
        Some(Verdict::Lost(executor_id(executor), loss))
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines().map(|(_, until)| until).min()
    }

    pub fn expire(&mut self, now: Instant) -> Vec<Verdict> {
        let expired: Vec<_> = self.deadlines().filter(|&(_, until)| until <= now).collect();
        expired.into_iter().filter_map(|(id, _)| self.give_up_on(id, "lost its connection to the driver")).collect()
    }

    fn deadlines(&self) -> impl Iterator<Item = (ContainerId, Instant)> {
        self.executors.iter().filter_map(|(&id, state)| match state {
            State::Disconnected { until } => Some((id, *until)),
            _ => None,
        })
    }

    pub fn granted(&mut self, grant: Grant) -> Vec<Verdict> {
        let verdicts = grant.exits.iter().filter_map(|exit| self.exited(exit)).collect();
        self.wish.seen = Some(grant.version);
        let before = self.wish.clone();
        self.wish.groups[0].count = self.wanted();
        self.wish.acknowledge = grant.exits.iter().map(|exit| exit.id).collect();
        self.wish.release.retain(|id| grant.executors.iter().any(|executor| executor.id == *id));
        self.wish.sequence += u64::from(self.wish != before);
        verdicts
    }

    fn exited(&mut self, ExecutorExit { id, node, exit, .. }: &ExecutorExit) -> Option<Verdict> {
        let last_lines = match exit.last_lines.trim_end() {
            "" => String::new(),
            lines => format!("; its last lines were:\n{lines}"),
        };
        match self.executors.insert(*id, State::Gone) {
            Some(State::Gone) => None,
            Some(State::Connected | State::Disconnected { .. }) => {
                let cause = format!("executor {id} on {node} {}{last_lines}", exit.message);
                Some(Verdict::Lost(executor_id(*id), ExecutorLoss { cause, counts: exit.cause != ExitCause::Stopped }))
            }
            // The manager itself limits executors that fail to start, but it sees no fault in an exit with 0.
            None => {
                self.no_shows += u32::from(exit.is_success());
                (self.no_shows >= MAX_NO_SHOWS).then(|| {
                    Verdict::NoExecutors(format!(
                        "{MAX_NO_SHOWS} executors in a row exited without registering: the program must reach \
                         `Context::new` in every executor. The last was {id} on {node}{last_lines}"
                    ))
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use stokehold_protocol::{AppId, Exit};

    use super::*;

    fn allocation() -> Allocation {
        Allocation::new(Limits { min: 1, max: Some(8), slots_per_executor: 2 }, ExecutorGroup::default())
    }

    fn container(index: u32) -> ContainerId {
        ContainerId { app: AppId(1), attempt: 1, index }
    }

    fn exit(index: u32, cause: ExitCause, code: Option<i32>) -> Grant {
        let exit = Exit { code, ..Exit::new(cause, "ended somehow") };
        let exit = ExecutorExit { id: container(index), group: String::new(), node: "n1".parse().unwrap(), exit };
        Grant { exits: vec![exit], ..Grant::default() }
    }

    #[test]
    fn the_whole_backlog_is_asked_for_at_once_up_to_the_maximum() {
        let mut allocation = allocation();
        assert_eq!(allocation.wish().groups[0].count, 1);
        for (backlog, count, sequence) in [(2, 1, 1), (9, 5, 2), (1000, 8, 3), (0, 8, 3)] {
            allocation.set_backlog(backlog);
            assert_eq!((allocation.wish().groups[0].count, allocation.wish().sequence), (count, sequence));
        }
        allocation.granted(Grant::default());
        assert_eq!((allocation.wish().groups[0].count, allocation.wish().sequence), (1, 4));
    }

    #[test]
    fn a_broken_connection_waits_for_the_managers_cause_and_is_reported_once() {
        let (mut allocation, now) = (allocation(), Instant::now());
        allocation.register(container(1));
        allocation.disconnected(container(1), now);
        assert_eq!(allocation.expire(now), []);
        let loss = ExecutorLoss { cause: "executor app-1-1-1 on n1 ended somehow".into(), counts: true };
        assert_eq!(allocation.granted(exit(1, ExitCause::OutOfMemory, None)), [Verdict::Lost(ExecutorId(1), loss)]);
        assert_eq!(allocation.wish().acknowledge, [container(1)]);
        assert_eq!(allocation.granted(exit(1, ExitCause::OutOfMemory, None)), []);
        assert_eq!(allocation.next_deadline(), None);
    }

    #[test]
    fn a_broken_connection_with_no_exit_is_released_and_cannot_come_back() {
        let (mut allocation, now) = (allocation(), Instant::now());
        allocation.register(container(1));
        allocation.disconnected(container(1), now);
        assert_eq!(allocation.expire(allocation.next_deadline().unwrap()).len(), 1);
        assert_eq!(allocation.wish().release, [container(1)]);
        assert!(!allocation.register(container(1)));
    }

    #[test]
    fn an_executor_whose_exit_was_heard_first_is_not_registered() {
        let mut allocation = allocation();
        allocation.granted(exit(1, ExitCause::Exited, Some(1)));
        assert!(!allocation.register(container(1)));
    }

    #[test]
    fn executors_that_keep_exiting_unregistered_end_the_asking() {
        let mut allocation = allocation();
        for index in 1..MAX_NO_SHOWS {
            assert_eq!(allocation.granted(exit(index, ExitCause::Exited, Some(0))), []);
        }
        let verdicts = allocation.granted(exit(MAX_NO_SHOWS, ExitCause::Exited, Some(0)));
        assert!(matches!(verdicts[..], [Verdict::NoExecutors(_)]));
        assert_eq!(allocation.wish().groups[0].count, 0);
    }
}
