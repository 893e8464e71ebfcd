//! Decides what to ask the manager for, and when an executor is lost. A state machine, like the schedulers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use stokehold_protocol::{
    ContainerId, ContainerState, ExecutorExit, ExecutorGroup, ExitCause, Grant, GrantedExecutor, KeeperAddress,
    NodeName, Span, Wish,
};

use crate::blocks::{Keeper, authority};
use crate::departures::Standing;
use crate::event_loop::Event;
use crate::ids::{ExecutorId, NodeId};
use crate::settings::Limits;
use crate::task::ExecutorLoss;

/// How many executors in a row may exit or hang without registering before the driver stops asking for a while.
pub const MAX_NO_SHOWS: u32 = 4;
const ADVICE: &str = "The program must reach `Context::new` in every executor, and be able to reach the driver";

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Lost(ExecutorId, ExecutorLoss),
    StandingChanged(ExecutorId, Standing),
    /// None is there, and none could start.
    NoExecutors(String),
}

impl From<Verdict> for Event {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Lost(executor, loss) => Self::ExecutorLost(executor, loss),
            Verdict::StandingChanged(executor, standing) => Self::StandingChanged(executor, standing),
            Verdict::NoExecutors(cause) => Self::NoExecutors { cause, for_good: false },
        }
    }
}

#[derive(Clone, PartialEq)]
enum State {
    /// Its program runs, and has not registered yet.
    Awaited {
        until: Instant,
        node: NodeName,
    },
    Registered,
    Gone,
}

/// The executors that have not shown up since the last one that did.
#[derive(Default)]
struct NoShows {
    count: u32,
    last: String,
    /// When to ask again, after too many.
    resting_until: Option<Instant>,
}

pub struct Allocation {
    limits: Limits,
    wish: Wish,
    backlog: usize,
    start_timeout: Duration,
    executors: BTreeMap<ContainerId, State>,
    /// As of the last grant.
    standings: BTreeMap<ContainerId, Standing>,
    /// Indexed by `NodeId`.
    nodes: Vec<NodeName>,
    /// Nodes on which tasks keep failing, and nodes whose last executor did not show up.
    excluded: BTreeSet<NodeName>,
    suspect: BTreeSet<NodeName>,
    no_shows: NoShows,
}

pub fn executor_id(container: ContainerId) -> ExecutorId {
    ExecutorId(container.index.into())
}

impl Allocation {
    pub fn new(limits: Limits, group: ExecutorGroup, start_timeout: Duration) -> Self {
        let wish = Wish { sequence: 1, groups: vec![ExecutorGroup { count: limits.min, ..group }], ..Wish::default() };
        let (backlog, executors, standings, nodes, excluded, suspect, no_shows) = Default::default();
        Self { limits, wish, backlog, start_timeout, executors, standings, nodes, excluded, suspect, no_shows }
    }

    pub fn wish(&self) -> &Wish {
        &self.wish
    }

    /// The wish rises at once. It falls only with the next grant, so that finishing tasks cause no requests.
    pub fn set_backlog(&mut self, tasks: usize) {
        // A new job gets a new chance.
        if self.backlog == 0 && tasks > 0 && self.no_shows.resting_until.is_some() && self.registered() == 0 {
            self.no_shows = NoShows::default();
        }
        self.backlog = tasks;
        if self.wanted() > self.wish.groups[0].count {
            self.restate();
        }
    }

    fn wanted(&self) -> u32 {
        let needed = self.limits.executors_for(self.backlog);
        if self.no_shows.count >= MAX_NO_SHOWS { needed.min(self.registered()) } else { needed }
    }

    fn registered(&self) -> u32 {
        self.executors.values().filter(|state| **state == State::Registered).count() as u32
    }

    /// Brings the wish up to date.
    fn restate(&mut self) {
        let (count, avoided_nodes) = (self.wanted(), self.excluded.union(&self.suspect).cloned().collect());
        let group = &mut self.wish.groups[0];
        self.wish.sequence += u64::from(group.count != count || group.avoided_nodes != avoided_nodes);
        (group.count, group.avoided_nodes) = (count, avoided_nodes);
    }

    /// `None` for one that has registered or ended before.
    pub fn register(&mut self, executor: ContainerId, node: NodeName) -> Option<(NodeId, Standing)> {
        if !matches!(self.executors.get(&executor), None | Some(State::Awaited { .. })) {
            return None;
        }
        self.executors.insert(executor, State::Registered);
        if self.suspect.remove(&node) | (std::mem::take(&mut self.no_shows).count > 0) {
            self.restate();
        }
        let index = self.nodes.iter().position(|known| *known == node).unwrap_or(self.nodes.len());
        self.nodes.extend((index == self.nodes.len()).then_some(node));
        Some((NodeId(index as u64), self.standings.get(&executor).cloned().unwrap_or_default()))
    }

    /// Returns what it was. The place of one that worked is worth another try, whatever became of the others.
    fn write_off(&mut self, executor: ContainerId) -> Option<State> {
        let before = self.executors.insert(executor, State::Gone);
        if before == Some(State::Registered) {
            self.no_shows = NoShows::default();
        }
        before
    }

    /// Has an executor stopped, and replaced only if the backlog needs that. False if it had gone already.
    pub fn release(&mut self, executor: ContainerId) -> bool {
        if self.write_off(executor) == Some(State::Gone) {
            return false;
        }
        self.wish.release.push(executor);
        self.wish.sequence += 1;
        self.restate();
        true
    }

    pub fn avoid(&mut self, nodes: &[NodeId]) {
        self.excluded = nodes.iter().map(|node| self.nodes[node.0 as usize].clone()).collect();
        self.restate();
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
        self.awaited().map(|(_, until, _)| until).chain(self.no_shows.resting_until).min()
    }

    pub fn expire(&mut self, now: Instant) -> Option<Verdict> {
        if self.no_shows.resting_until.is_some_and(|until| until <= now) {
            self.no_shows = NoShows::default();
        }
        let late = self.awaited().filter(|(_, until, _)| *until <= now);
        for (id, node) in late.map(|(id, _, node)| (id, node.clone())).collect::<Vec<_>>() {
            self.no_show(&node, format!("{id} on {node}, which ran for {}. {ADVICE}", Span(self.start_timeout)));
            self.release(id);
        }
        self.restate();
        self.rest_if_hopeless(now)
    }

    fn awaited(&self) -> impl Iterator<Item = (ContainerId, Instant, &NodeName)> {
        self.executors.iter().filter_map(|(&id, state)| match state {
            State::Awaited { until, node } => Some((id, *until, node)),
            _ => None,
        })
    }

    pub fn granted(&mut self, grant: Grant, now: Instant) -> Vec<Verdict> {
        let mut verdicts: Vec<_> = grant.exits.iter().filter_map(|exit| self.exited(exit)).collect();
        let earlier = std::mem::take(&mut self.standings);
        for executor @ GrantedExecutor { id, state, node, .. } in &grant.executors {
            if *state == ContainerState::Running {
                let awaited = || State::Awaited { until: now + self.start_timeout, node: node.clone() };
                self.executors.entry(*id).or_insert_with(awaited);
            }
            let standing = standing(executor);
            if self.executors.get(id) == Some(&State::Registered) && earlier.get(id) != Some(&standing) {
                verdicts.push(Verdict::StandingChanged(executor_id(*id), standing.clone()));
            }
            self.standings.insert(*id, standing);
        }
        self.wish.seen = Some(grant.version);
        let before = self.wish.clone();
        self.wish.acknowledge = grant.exits.iter().map(|exit| exit.id).collect();
        self.wish.release.retain(|id| grant.executors.iter().any(|executor| executor.id == *id));
        self.wish.sequence += u64::from(self.wish != before);
        self.restate();
        verdicts.extend(self.rest_if_hopeless(now));
        verdicts
    }

    fn exited(&mut self, ExecutorExit { id, node, exit, .. }: &ExecutorExit) -> Option<Verdict> {
        let end = match exit.last_lines.trim_end() {
            "" => exit.message.clone(),
            lines => format!("{}; its last lines were:\n{lines}", exit.message),
        };
        match self.write_off(*id) {
            Some(State::Registered) => {
                let counts = !matches!(exit.cause, ExitCause::Stopped | ExitCause::Preempted) && !self.has_notice(*id);
                let loss = ExecutorLoss { cause: format!("executor {id} on {node} {end}"), counts };
                return Some(Verdict::Lost(executor_id(*id), loss));
            }
            // The manager itself limits executors whose program never runs.
            None | Some(State::Awaited { .. }) if exit.cause == ExitCause::Exited || exit.passed_a_limit() => {
                let advice = if exit.passed_a_limit() { String::new() } else { format!("\n{ADVICE}") };
                self.no_show(node, format!("{id} on {node}, which {end}{advice}"));
            }
            _ => {}
        }
        None
    }

    fn no_show(&mut self, node: &NodeName, which: String) {
        self.suspect.insert(node.clone());
        (self.no_shows.count, self.no_shows.last) = (self.no_shows.count + 1, which);
    }

    /// After too many no-shows, once no executor is on its way any more, it rests. Jobs fail unless one is there.
    fn rest_if_hopeless(&mut self, now: Instant) -> Option<Verdict> {
        let is_on_its_way = |id| matches!(self.executors.get(id), None | Some(State::Awaited { .. }));
        let NoShows { count, last, resting_until } = &self.no_shows;
        if *count < MAX_NO_SHOWS || resting_until.is_some() || self.standings.keys().any(is_on_its_way) {
            return None;
        }
        let cause = format!("{count} executors in a row hung or exited without registering. The last was {last}");
        tracing::warn!("{cause}");
        self.no_shows.resting_until = Some(now + self.start_timeout);
        (self.registered() == 0).then_some(Verdict::NoExecutors(cause))
    }
}

/// A keeper with no key is an agent of the first release. Records never travel in the clear, so it gets none.
fn standing(executor: &GrantedExecutor) -> Standing {
    let keeper = |it: &KeeperAddress| Some(Keeper { address: authority(&it.host, it.port).into(), key: it.key?.0 });
    Standing { keepers: executor.keepers.iter().filter_map(keeper).collect(), has_notice: executor.notice.is_some() }
}

#[cfg(test)]
mod tests;
