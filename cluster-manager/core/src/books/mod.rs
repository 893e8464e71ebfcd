//! The books: every application, node and queue, and the sums of the room that they hold.
//!
//! Others can read all of it, but change it only through the methods of [`Books`], here and in `booking`. Those keep
//! the sums and the pools right, and note what must be stored.
//!
//! A node's room is *booked* by live containers and by *reservations*: room kept for the minimum executors of an
//! admitted application while they do not exist.

mod account;
mod application;
mod booking;
mod constraint;
mod container;
mod index;
mod load;
mod need;
mod node;
mod padding;
mod pool;
mod queue;
mod quota;
mod register;
mod roll;
mod submission;
mod tally;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use stokehold_protocol::{AppId, ContainerId, ExecutorGroup, NodeName, Role};

pub use account::Account;
#[cfg(test)]
pub use application::ENDED_LISTED;
pub use application::{App, AppRecord, Outcome, Phase, Rank, Streak};
pub use booking::Promise;
use constraint::Constraint;
pub use constraint::{Objection, Taint};
pub use container::{Container, Hindrance, Leeway, NoticeRecord, Outlook};
pub use load::Load;
pub use need::{Ask, Need};
pub use node::{Node, NodeRecord, Tenancy};
pub use padding::Padding;
pub use pool::{PoolId, Pools, Room};
pub use queue::{Fraction, Queue, QueueId, Queues, Standing};
pub use quota::{Measure, Quota};
pub use register::Register;
pub use submission::{Declaration, Origin, PodTemplates, Submission};
pub use usage::{Amount, Ledger, Meter, UsageEntry};

use crate::rules::Rules;
use crate::time::Time;

const STILL_KNOWN: &str = "an application is forgotten only after its end";

/// Why an event was not accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("container {0} has ended")]
    Ended(ContainerId),
    #[error("{0}")]
    Conflict(String),
    #[error("{0} applications wait in this queue, which is maxQueued; submit again when some have started")]
    Full(u32),
    #[error(transparent)]
    Invalid(#[from] stokehold_protocol::SpecError),
}

/// The records to store, or to delete if they are no more.
#[derive(Debug, Default)]
pub struct Changed {
    pub apps: BTreeSet<AppId>,
    /// In order and each once, when the batch has ended.
    pub containers: Vec<ContainerId>,
    pub nodes: BTreeSet<NodeName>,
    pub queues: BTreeSet<QueueId>,
    /// Each with whether its definition has changed too.
    pub schedules: BTreeMap<String, bool>,
    /// The applications that have just been cancelled, with when.
    pub cancelled: BTreeMap<AppId, Time>,
    pub usage: Vec<UsageEntry>,
}

/// Who and what the scheduler has to look at. Each queue also has its own `line` and its `hungry`.
#[derive(Default)]
pub struct Lists {
    /// Queued applications that even an idle cluster could not hold. They hold nothing and block nobody.
    pub parked: BTreeSet<Rank>,
    /// Admitted applications below their minimum.
    pub owed: BTreeSet<Rank>,
    pub promised: BTreeSet<AppId>,
    /// Nodes with containers that are on their way out.
    pub vacating: BTreeSet<NodeName>,
    /// Queued applications that an idle cluster is known to hold.
    pub feasible: BTreeSet<AppId>,
}

#[derive(Default)]
pub struct Books {
    apps: Register<AppId, App>,
    nodes: Register<NodeName, Node>,
    queues: Queues,
    /// By namespace. The manager's own has no name here.
    quotas: BTreeMap<Option<String>, Vec<Quota>>,
    pools: Pools,
    lists: Lists,
    /// Applications whose accounts in their queues are behind.
    stale: BTreeSet<AppId>,
    changed: Changed,
    needs_pass: bool,
}

impl Books {
    pub fn apps(&self) -> &Register<AppId, App> {
        &self.apps
    }

    pub fn nodes(&self) -> &Register<NodeName, Node> {
        &self.nodes
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    pub fn lists(&self) -> &Lists {
        &self.lists
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.apps.get(&id.app)?.container(id)
    }

    pub fn live_container(&self, id: ContainerId) -> Result<&Container, Refusal> {
        self.container(id).filter(|container| container.exit.is_none()).ok_or(Refusal::Ended(id))
    }

    pub fn configure(&mut self, rules: &Rules) {
        self.queues.configure(&rules.queues);
        self.pools.placement = rules.placement;
        self.queues.bound_by(&self.quotas, &rules.teams);
        self.reconsider();
    }

    pub fn set_quotas(&mut self, namespace: Option<String>, quotas: Vec<Quota>, rules: &Rules) {
        self.quotas.insert(namespace, quotas);
        self.queues.bound_by(&self.quotas, &rules.teams);
        self.reconsider();
    }

    pub fn restore_meter(&mut self, queue: &str, meter: Meter) {
        let id = self.queues.ensure(queue);
        self.queues[id].meter = meter;
    }

    /// Takes in an application that is new, and so to be stored, or else restored.
    pub fn add_app(&mut self, mut app: App, is_new: bool, now: Time) {
        self.changed.apps.extend(is_new.then_some(app.id));
        self.needs_pass = true;
        app.queue = self.queues.ensure(app.queue_name());
        app.live().for_each(|container| self.enter_on_node(container));
        let (id, size) = (app.id, app.size(Role::Executor));
        for name in app.reserved() {
            self.rebook(name, |node| node.reserve(id, &size));
        }
        // Its meters already count from when it got this room.
        app.posted.used = app.booked();
        self.queues.along_path(app.queue, |_, queue| queue.account.used += &app.posted.used);
        self.apps.insert(id, app);
        self.assign_pools(id);
        self.post(id, now);
    }

    /// Drops an application that has ended.
    pub fn forget(&mut self, id: AppId) {
        self.apps.remove(&id);
        self.lists.feasible.remove(&id);
    }

    /// An application's record, about to be changed, and so stored.
    pub fn record_mut(&mut self, id: AppId) -> &mut AppRecord {
        self.changed.apps.insert(id);
        self.stale.insert(id);
        &mut self.app_mut(id).record
    }

    pub fn note_cancellation(&mut self, id: AppId, by: &str, now: Time) {
        self.record_mut(id).cancelled_by = Some(by.to_owned());
        self.changed.cancelled.insert(id, now);
    }

    /// Enters what every application has booked and used so far. That is done anyway when one ends.
    pub fn enter_usage(&mut self, now: Time) {
        self.post_all(now);
        self.apps.edit_all(|_, app| {
            for entry in app.enter_usage(now) {
                self.changed.apps.insert(entry.app);
                self.changed.usage.push(entry);
            }
        });
    }

    pub fn set_groups(&mut self, id: AppId, groups: Vec<ExecutorGroup>) {
        self.record_mut(id).groups = groups;
        self.assign_pools(id);
        self.needs_pass = true;
    }

    pub fn set_padding(&mut self, id: AppId, padding: Padding) {
        if self[id].record.padding != padding {
            // The next pass makes them again, in the new size, before it serves anybody else.
            self.release_reservations(id, |_| true);
            self.record_mut(id).padding = padding;
            self.assign_pools(id);
            self.reconsider();
        }
    }

    pub fn shun(&mut self, id: AppId, node: NodeName) {
        self.app_mut(id).shunned.insert(node);
    }

    /// Takes in a node that is new, and so to be stored, or else restored.
    pub fn add_node(&mut self, name: &NodeName, node: Node, is_new: bool) {
        self.nodes.insert(name.clone(), node);
        self.changed.nodes.extend(is_new.then(|| name.clone()));
        self.edit_node(name, |_, _| ());
    }

    /// Changes a node's capacity or whom it will have, and gives up the reservations that it can no longer honour.
    /// Kubernetes knows nothing of those.
    pub fn edit_node(&mut self, name: &NodeName, change: impl FnOnce(&mut NodeRecord, &mut Option<Tenancy>)) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        let before = node.record.clone();
        change(&mut node.record, &mut node.tenancy);
        self.changed.nodes.extend((node.record != before).then(|| name.clone()));
        self.pools.relist(name, node);
        let holders: Vec<_> = node.reservations.keys().rev().copied().collect();
        self.reconsider();
        for id in holders {
            let node = &self[name];
            if !node.is_in(self[id].pool(Role::Executor)) || !node.capacity().holds(&node.booked) {
                self.release_reservations(id, |node| node == name);
            }
        }
    }

    pub fn hear_from(&mut self, name: &NodeName, now: Time) {
        self.nodes.get_mut(name).into_iter().for_each(|node| node.last_heard = now);
    }

    /// Drops a node that is lost, and so in no pool.
    pub fn remove_node(&mut self, name: &NodeName) {
        self.nodes.remove(name);
        self.changed.nodes.insert(name.clone());
    }

    pub fn post_all(&mut self, now: Time) {
        while let Some(id) = self.stale.first().copied() {
            self.post(id, now);
        }
    }

    /// Brings an application's queues up to date with it, and puts it in the lines in which it belongs.
    pub fn post(&mut self, id: AppId, now: Time) {
        self.stale.remove(&id);
        let Some(app) = self.apps.get_mut(&id) else { return };
        let (account, need, rank) = (Account::of(app), app.need(), app.rank());
        let old = std::mem::replace(&mut app.posted, account);
        let (new, is_metered) = (&app.posted, old.used != app.posted.used);
        if is_metered {
            app.record.meter.tick(&old.used.size, now);
        }
        self.queues.along_path(app.queue, |id, queue| {
            if is_metered && queue.parent.is_some() {
                queue.meter.tick(&queue.account.used.size, now);
                self.changed.queues.insert(id);
            }
            queue.account.replace(&old, new);
        });
        let list = |line: &mut BTreeSet<Rank>, belongs| if belongs { line.insert(rank) } else { line.remove(&rank) };
        let queue = &mut self.queues[app.queue];
        list(&mut queue.hungry, need == Some(Need::Growth) || app.is_hungry());
        if app.waiting.map(|(need, _)| need) != need {
            app.waiting = need.map(|need| (need, now));
            list(&mut queue.line, need == Some(Need::Admission));
            list(&mut self.lists.owed, need == Some(Need::Refill));
            self.lists.parked.remove(&rank);
        }
    }

    /// Notes whether an idle cluster would hold a queued application, and parks one that it would not.
    pub fn note_feasibility(&mut self, id: AppId, is_feasible: bool) {
        let app = &self.apps[&id];
        if is_feasible {
            self.lists.feasible.insert(id);
        } else {
            self.queues[app.queue].line.remove(&app.rank());
            self.lists.parked.insert(app.rank());
        }
    }

    /// What an idle cluster could hold may have changed, so the next pass looks again at what was parked.
    fn reconsider(&mut self) {
        self.lists.feasible.clear();
        self.needs_pass = true;
        for rank in std::mem::take(&mut self.lists.parked) {
            self.queues[self.apps[&rank.1].queue].line.insert(rank);
        }
    }

    pub fn ask_for_pass(&mut self) {
        self.needs_pass = true;
    }

    /// Whether anything has happened since the last call that a scheduling pass should follow.
    pub fn take_need_for_pass(&mut self) -> bool {
        std::mem::take(&mut self.needs_pass)
    }

    /// Ends a batch of changes.
    pub fn take_changed(&mut self, now: Time) -> Changed {
        self.post_all(now);
        let (mut changed, mut unlisted) = (std::mem::take(&mut self.changed), Vec::new());
        changed.containers.sort_unstable();
        changed.containers.dedup();
        for id in &changed.apps {
            let Some(app) = self.apps.get_mut(id) else { continue };
            unlisted.extend(app.prune(&changed.containers));
            if app.state().is_final() {
                changed.usage.extend(app.enter_usage(now));
            }
        }
        if !unlisted.is_empty() {
            changed.containers.extend(unlisted);
            changed.containers.sort();
        }
        changed
    }

    /// Gives an application a pool for its driver, for its executors and for each of its groups.
    fn assign_pools(&mut self, id: AppId) {
        let app = &self[id];
        let own = [Role::Driver, Role::Executor].map(|role| (role, app.size(role)));
        let groups = app.groups().iter().map(|group| (Role::Executor, app.size_of(group)));
        let needs = own.into_iter().chain(groups).map(|(role, size)| (Constraint::of(app, role, size.clone()), size));
        let needs = Vec::from_iter(needs);
        if needs.iter().any(|(constraint, _)| self.pools.find(constraint).is_none()) {
            let used = self.apps.values().flat_map(|app| &app.pools).map(|(pool, _)| *pool).collect();
            self.pools.retain(&used, &mut self.nodes);
        }
        let pools = needs.into_iter().map(|(constraint, size)| (self.pools.ensure(constraint, &mut self.nodes), size));
        self.app_mut(id).pools = pools.collect();
    }

    /// For changes that are not stored.
    fn app_mut(&mut self, id: AppId) -> &mut App {
        self.apps.get_mut(&id).expect(STILL_KNOWN)
    }
}

impl Index<AppId> for Books {
    type Output = App;

    fn index(&self, id: AppId) -> &App {
        &self.apps[&id]
    }
}

impl Index<&NodeName> for Books {
    type Output = Node;

    fn index(&self, name: &NodeName) -> &Node {
        &self.nodes[name]
    }
}

impl Index<QueueId> for Books {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }
}
