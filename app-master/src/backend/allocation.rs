//! Decides what to ask the manager for, and when an executor is lost. A state machine, like the schedulers.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use stokehold_protocol::{
    ContainerId, ContainerState, ExecutorExit, ExecutorGroup, ExitCause, Grant, GrantedExecutor, NodeName, Span, Wish,
};

use crate::block::Keeper;
use crate::ids::{ExecutorId, NodeId};
use crate::net;
use crate::scheduler::{ExecutorLoss, Standing};

/// How long to wait, after a connection breaks, for the manager to say why.
const CAUSE_GRACE: Duration = Duration::from_secs(5);
/// How many executors in a row may end normally, or hang, without registering.
const MAX_NO_SHOWS: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub min: u32,
    pub max: Option<u32>,
    pub slots_per_executor: usize,
}

impl Limits {
    pub fn executors_for(&self, backlog: usize) -> u32 {
        let needed = u32::try_from(backlog.div_ceil(self.slots_per_executor)).unwrap_or(u32::MAX);
        needed.max(self.min).min(self.max.unwrap_or(u32::MAX))
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Lost(ExecutorId, ExecutorLoss),
    StandingChanged(ExecutorId, Standing),
    NoExecutors(String),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Its program runs, and has not registered yet.
    Awaited {
        until: Instant,
    },
    Connected,
    Disconnected {
        until: Instant,
    },
    Gone,
}

pub(super) struct Allocation {
    limits: Limits,
    wish: Wish,
    backlog: usize,
    start_timeout: Duration,
    executors: BTreeMap<ContainerId, State>,
    /// As of the last grant.
    standings: BTreeMap<ContainerId, Standing>,
    /// Indexed by `NodeId`.
    nodes: Vec<NodeName>,
    no_shows: u32,
}

pub(crate) fn executor_id(container: ContainerId) -> ExecutorId {
    ExecutorId(container.index.into())
}

impl Allocation {
    pub fn new(limits: Limits, group: ExecutorGroup, start_timeout: Duration) -> Self {
        let wish = Wish { sequence: 1, groups: vec![ExecutorGroup { count: limits.min, ..group }], ..Wish::default() };
        let (backlog, executors, standings, nodes, no_shows) = Default::default();
        Self { limits, wish, backlog, start_timeout, executors, standings, nodes, no_shows }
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

    /// `None` for one that has registered or ended before.
    pub fn register(&mut self, executor: ContainerId, node: NodeName) -> Option<(NodeId, Standing)> {
        if !matches!(self.executors.get(&executor), None | Some(State::Awaited { .. })) || self.no_shows >= MAX_NO_SHOWS
        {
            return None;
        }
        self.executors.insert(executor, State::Connected);
        self.no_shows = 0;
        let index = self.nodes.iter().position(|known| *known == node).unwrap_or(self.nodes.len());
        self.nodes.extend((index == self.nodes.len()).then_some(node));
        Some((NodeId(index as u64), self.standings.get(&executor).cloned().unwrap_or_default()))
    }

    /// Has an executor stopped, and replaced only if the backlog needs that. False if it had gone already.
    pub fn release(&mut self, executor: ContainerId) -> bool {
        if self.executors.insert(executor, State::Gone) == Some(State::Gone) {
            return false;
        }
        self.wish.release.push(executor);
        self.wish.groups[0].count = self.wanted();
        self.wish.sequence += 1;
        true
    }

    pub fn avoid(&mut self, nodes: &[NodeId]) {
        self.wish.groups[0].avoided_nodes = nodes.iter().map(|node| self.nodes[node.0 as usize].clone()).collect();
        self.wish.sequence += 1;
    }

    pub fn disconnected(&mut self, executor: ContainerId, now: Instant) {
        if let Some(state @ State::Connected) = self.executors.get_mut(&executor) {
            *state = State::Disconnected { until: now + CAUSE_GRACE };
        }
    }

    /// Declares an executor lost though the manager has reported no exit, and has it stopped and replaced.
    pub fn give_up_on(&mut self, executor: ContainerId, why: &str) -> Option<Verdict> {
        let loss = ExecutorLoss { cause: format!("executor {executor} {why}"), counts: !self.has_notice(executor) };
        self.release(executor).then(|| Verdict::Lost(executor_id(executor), loss))
    }

    fn has_notice(&self, executor: ContainerId) -> bool {
        self.standings.get(&executor).is_some_and(|standing| standing.has_notice)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines().map(|(_, until)| until).min()
    }

    pub fn expire(&mut self, now: Instant) -> Vec<Verdict> {
        let expired: Vec<_> = self.deadlines().filter(|&(_, until)| until <= now).collect();
        let verdicts = expired.into_iter().filter_map(|(id, _)| match self.executors[&id] {
            State::Awaited { .. } => {
                let verdict = self.no_show(format_args!("{id}, which ran for {}", Span(self.start_timeout)));
                self.release(id);
                verdict
            }
            _ => self.give_up_on(id, "lost its connection to the driver"),
        });
        verdicts.collect()
    }

    fn deadlines(&self) -> impl Iterator<Item = (ContainerId, Instant)> {
        self.executors.iter().filter_map(|(&id, state)| match state {
            State::Awaited { until } | State::Disconnected { until } => Some((id, *until)),
            _ => None,
        })
    }

    pub fn granted(&mut self, grant: Grant, now: Instant) -> Vec<Verdict> {
        let mut verdicts: Vec<_> = grant.exits.iter().filter_map(|exit| self.exited(exit)).collect();
        let earlier = std::mem::take(&mut self.standings);
        for executor @ GrantedExecutor { id, state, .. } in &grant.executors {
            if *state == ContainerState::Running {
                self.executors.entry(*id).or_insert(State::Awaited { until: now + self.start_timeout });
            }
            let standing = standing(executor);
            if self.executors.get(id) == Some(&State::Connected) && earlier.get(id) != Some(&standing) {
                verdicts.push(Verdict::StandingChanged(executor_id(*id), standing.clone()));
            }
            self.standings.insert(*id, standing);
        }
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
                let counts = !matches!(exit.cause, ExitCause::Stopped | ExitCause::Preempted) && !self.has_notice(*id);
                Some(Verdict::Lost(executor_id(*id), ExecutorLoss { cause, counts }))
            }
            // The manager itself limits executors that fail to start, but it sees no fault in an exit with 0.
            None | Some(State::Awaited { .. }) if exit.is_success() => {
                self.no_show(format_args!("{id} on {node}{last_lines}"))
            }
            None | Some(State::Awaited { .. }) => None,
        }
    }

    fn no_show(&mut self, which: impl Display) -> Option<Verdict> {
        self.no_shows += 1;
        (self.no_shows >= MAX_NO_SHOWS).then(|| {
            Verdict::NoExecutors(format!(
                "{MAX_NO_SHOWS} executors in a row hung or exited without registering: the program must reach \
                 `Context::new` in every executor. The last was {which}"
            ))
        })
    }
}

fn standing(executor: &GrantedExecutor) -> Standing {
    let urls = executor.keepers.iter().map(|keeper| format!("http://{}", net::authority(&keeper.host, keeper.port)));
    Standing { keepers: urls.map(|url| Keeper(url.into())).collect(), has_notice: executor.notice.is_some() }
}

#[cfg(test)]
mod tests;
