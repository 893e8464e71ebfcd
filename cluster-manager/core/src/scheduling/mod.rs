//! Who gets room, and where.
//!
//! A `pass` goes through the `queue`s in fair order and asks `placement` for nodes, which it finds in the `index` of a
//! `pool`. The `books` keep every sum current, so that no step looks at more than one path of the tree and a few nodes.
//! What cannot be placed puts a `hold` on the room that it waits for. Once a second, those who still wait are
//! reviewed for `preemption`, a `stall` and `starvation`, and their `demand` is shown to node autoscalers.

mod books;
mod demand;
mod hold;
mod index;
mod load;
mod pass;
mod placement;
mod pool;
mod preemption;
mod queue;
mod quota;
mod stall;
mod starvation;
mod victims;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use stokehold_protocol::{AppId, NodeName, Resources, Role};

pub use books::{Account, Meter};
pub use demand::Placeholder;
pub use load::Load;
pub use placement::Room;
pub use pool::{Constraint, Listing, PoolId, Pools};
pub use preemption::Promise;
pub use queue::{Policy, Queue, QueueId, Queues};
pub use quota::{Measure, Quota};

use super::application::Rank;
use super::{App, Time};

/// Which of the nodes that fit is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    /// The one with the most free CPU.
    #[default]
    Spread,
    /// The one with the least.
    Pack,
}

#[derive(Debug, Clone, Copy)]
pub struct Preemption {
    /// How long an application waits before room is taken back for it.
    pub after: Duration,
}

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

/// Containers of one shape that an application lacks.
#[derive(Debug, Clone)]
pub struct Lot {
    pub role: Role,
    pub pool: PoolId,
    pub size: Resources,
    pub count: u64,
}

/// What the scheduler derives from the stored state, or can afford to forget in a restart.
#[derive(Default)]
pub struct Agenda {
    /// Applications whose accounts are behind.
    stale: BTreeSet<AppId>,
    /// Queued applications that even an idle cluster could not hold. They hold nothing and block nobody.
    pub parked: BTreeSet<Rank>,
    /// Admitted applications below their minimum.
    owed: BTreeSet<Rank>,
    promised: BTreeSet<AppId>,
    /// Those whom the last pass could not serve, in fair order.
    unserved: Vec<AppId>,
    /// Those among them for whom it held free nodes.
    pub holders: Vec<AppId>,
    /// Nodes with containers that are on their way out.
    vacating: BTreeSet<NodeName>,
    /// Rises whenever what could fit on an idle cluster may have changed.
    epoch: u64,
    stalled_since: Option<(AppId, Time)>,
    /// Those that could not have one executor even alone, and since when.
    starved: BTreeMap<AppId, Time>,
    placeholders: Vec<Placeholder>,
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
    pub fn lots(&self) -> Vec<Lot> {
        let lot = |role, count| Lot { role, pool: self.pool(role), size: self.size(role), count };
        let mut lots = match self.need() {
            None => Vec::new(),
            Some(Need::Admission) => {
                vec![lot(Role::Executor, self.spec().executors.reserved().into()), lot(Role::Driver, 1)]
            }
            Some(Need::Refill) => vec![lot(Role::Executor, self.shortfall() as u64)],
            Some(Need::Growth) => (0..self.record.groups.len()).map(|at| self.lot_of_group(at)).collect(),
        };
        lots.retain(|lot| lot.count > 0 && !lot.size.is_zero());
        lots
    }

    fn lot_of_group(&self, at: usize) -> Lot {
        let group = &self.record.groups[at];
        let (size, count) = (self.size_of(group), self.missing(group) as u64);
        Lot { role: Role::Executor, pool: self.seat.group_pools[at], size, count }
    }

    pub fn pool(&self, role: Role) -> PoolId {
        if role == Role::Driver { self.seat.driver_pool } else { self.seat.executor_pool }
    }
}

/// An unfinished application's place in the scheduler.
#[derive(Debug, Clone, Default)]
pub struct Seat {
    pub queue: QueueId,
    driver_pool: PoolId,
    executor_pool: PoolId,
    group_pools: Vec<PoolId>,
    /// Its account as it stands in its queues.
    pub posted: Account,
    /// Its need, and since when it has had that one.
    waiting: Option<(Need, Time)>,
    pub promise: Option<Promise>,
    /// Whom it gave its executors to end a stall. Taking that one's minimum would bring the stall back.
    pub gave_way_to: Option<AppId>,
    /// The epoch in which it was last found to fit an idle cluster.
    fitted_in: Option<u64>,
}

impl Seat {
    pub fn waited(&self, now: Time) -> Duration {
        self.waiting.map_or(Duration::ZERO, |(_, since)| now.since(since))
    }
}

fn total(lots: &[Lot]) -> Load {
    lots.iter().map(|lot| Load::of(&lot.size, lot.count)).sum()
}
