//! What an application still needs.

use std::time::Duration;

use stokehold_protocol::{Resources, Role};

use super::{App, Load, PoolId};
use crate::time::Time;

/// What an application waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Its driver and its minimum executors, all at once.
    Admission,
    /// Minimum executors that it has lost.
    Refill,
    /// More executors.
    Growth,
}

/// Containers of one size and pool that an application lacks.
#[derive(Debug, Clone)]
pub struct Ask {
    pub role: Role,
    pub pool: PoolId,
    pub size: Resources,
    pub count: u64,
}

impl Ask {
    pub fn total(asks: &[Self]) -> Load {
        asks.iter().map(|ask| Load::of(&ask.size, ask.count)).sum()
    }
}

impl App {
    pub fn need(&self) -> Option<Need> {
        match () {
            () if self.is_queued() => Some(Need::Admission),
            () if self.shortfall() > 0 => Some(Need::Refill),
            () => self.is_hungry().then_some(Need::Growth),
        }
    }

    /// What its need comes to, executors first.
    pub fn asks(&self) -> Vec<Ask> {
        let ask = |role, count| Ask { role, pool: self.pool(role), size: self.size(role), count };
        let mut asks = match self.need() {
            None => Vec::new(),
            Some(Need::Admission) => {
                vec![ask(Role::Executor, self.spec().executors.reserved().into()), ask(Role::Driver, 1)]
            }
            Some(Need::Refill) => vec![ask(Role::Executor, self.shortfall() as u64)],
            Some(Need::Growth) => self.group_asks().collect(),
        };
        asks.retain(|ask| ask.count > 0 && !ask.size.is_zero());
        asks
    }

    /// One for each of its groups, which may be for no executor.
    pub fn group_asks(&self) -> impl Iterator<Item = Ask> {
        (0..self.record.groups.len()).map(|at| self.ask_of_group(at))
    }

    pub fn ask_of_group(&self, at: usize) -> Ask {
        let (pool, size) = self.pools[2 + at].clone();
        Ask { role: Role::Executor, pool, size, count: self.missing(&self.record.groups[at]) as u64 }
    }

    pub fn pool(&self, role: Role) -> PoolId {
        self.pools[usize::from(role == Role::Executor)].0
    }

    /// How long it has had its present need.
    pub fn waited(&self, now: Time) -> Duration {
        self.waiting.map_or(Duration::ZERO, |(_, since)| now.since(since))
    }
}
