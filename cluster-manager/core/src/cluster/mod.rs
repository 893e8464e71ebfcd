//! The manager's state machine: who holds CPU and memory on which node, and where each application is in its life.
//!
//! It touches no socket, clock, lock or file. Each method is an event that is handed the time; [`Cluster::advance`]
//! then fires due timers, runs one scheduling pass and returns what to store and what to do.
//!
//! A node's room is *booked* by live containers and by *reservations*: room kept for the minimum executors of an
//! admitted application while they do not exist.

mod application;
mod binding;
mod container;
mod external;
mod hindrance;
mod lifecycle;
mod namespace;
mod node;
mod notice;
mod padding;
mod reason;
mod scheduling;
mod supervision;
mod tenancy;
#[cfg(test)]
mod tests;
mod time;
mod view;
mod wish;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stokehold_protocol::{AppId, ContainerId, NodeName};

pub use application::{App, AppRecord, Submission};
pub use binding::Leeway;
pub use container::Container;
pub use hindrance::{Hindrance, Outlook};
pub use namespace::{Ceiling, MissingRights, Namespace};
pub use node::{Node, NodeRecord};
pub use notice::Notice;
pub use padding::Padding;
use scheduling::{Agenda, Pools, Queues};
pub use scheduling::{Load, Measure, Meter, Placeholder, Placement, Policy, Preemption, Queue, QueueId, Quota};
pub use supervision::Death;
pub use tenancy::{Taint, Tenancy};
pub use time::Time;
use time::Timers;

/// The queue of an application that names none, and the only one unless the settings have others.
pub const DEFAULT_QUEUE: &str = "default";

#[derive(Debug, Clone)]
pub struct Rules {
    /// How long a node or a claimed container may be silent.
    pub heartbeat: Duration,
    /// How long a container may take from placement to its claim.
    pub start: Duration,
    /// How long a container's start may be blocked.
    pub blocked: Duration,
    /// On Kubernetes, what the names of pods start with.
    pub pod_prefix: Option<String>,
    /// Whether the manager sees no nodes, so that kube-scheduler places the pods.
    pub namespace_only: bool,
    /// By their full names.
    pub queues: BTreeMap<String, Policy>,
    pub max_queued: u32,
    pub placement: Placement,
    pub preemption: Option<Preemption>,
    /// How long an executor has between its notice and its stop.
    pub notice: Duration,
    /// How long applications may wait for each other before one is ended.
    pub stall: Duration,
    /// The most placeholders at a time.
    pub placeholders: usize,
}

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

/// Something for the launcher to do, once the changes beside it are stored.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Launch(ContainerId),
    Remove(ContainerId, NodeName),
    /// All the placeholders that should exist.
    Demand(Vec<Placeholder>),
}

/// What a batch of events led to.
#[derive(Debug, Default)]
pub struct Effects {
    /// The records to store, or to delete if they are no more.
    pub apps: BTreeSet<AppId>,
    pub containers: BTreeSet<ContainerId>,
    pub nodes: BTreeSet<NodeName>,
    pub queues: BTreeSet<QueueId>,
    pub actions: Vec<Action>,
    pub milestones: Vec<Milestone>,
}

/// What is counted and logged.
#[derive(Debug, Clone, Copy)]
pub enum Milestone {
    /// For the first time.
    Admitted(AppId),
    Started(ContainerId),
    Ended(ContainerId),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    NodeSilent(NodeName),
    ContainerSilent(ContainerId),
    Hindered(ContainerId),
    AppTimeout(AppId),
    LaunchBackoff(AppId),
    Notice(ContainerId),
    Review,
}

/// What a store hands back after a restart.
#[derive(Default)]
pub struct Snapshot {
    pub last_app: u64,
    /// The applications that have not ended.
    pub apps: Vec<App>,
    pub nodes: Vec<(NodeName, NodeRecord)>,
    pub meters: Vec<(String, Meter)>,
}

pub struct Cluster {
    rules: Rules,
    last_app: u64,
    apps: BTreeMap<AppId, App>,
    nodes: BTreeMap<NodeName, Node>,
    /// Kubernetes' nodes whose agent has not joined.
    awaiting_agents: BTreeMap<NodeName, Tenancy>,
    /// What the namespace adds to every pod, and the most that it allows.
    padding: Padding,
    ceilings: Vec<Ceiling>,
    missing_rights: Option<MissingRights>,
    queues: Queues,
    pools: Pools,
    agenda: Agenda,
    timers: Timers<Timer>,
    needs_pass: bool,
    effects: Effects,
}

impl Cluster {
    /// Adopts what was running. Launches are repeated, which is safe because a container is claimed only once.
    pub fn restore(rules: Rules, snapshot: Snapshot, now: Time) -> Self {
        let unheard_of = rules.pod_prefix.as_ref().map(|_| Tenancy::default());
        let mut cluster = Self {
            rules,
            last_app: snapshot.last_app,
            apps: BTreeMap::new(),
            nodes: BTreeMap::new(),
            awaiting_agents: BTreeMap::new(),
            padding: Padding::default(),
            ceilings: Vec::new(),
            missing_rights: None,
            queues: Queues::default(),
            pools: Pools::default(),
            agenda: Agenda::default(),
            timers: Timers::default(),
            needs_pass: true,
            effects: Effects::default(),
        };
        cluster.queues.configure(&cluster.rules.queues);
        for (name, meter) in snapshot.meters {
            let id = cluster.queues.ensure(&name);
            cluster.queues[id].meter = meter;
        }
        for (name, record) in snapshot.nodes {
            cluster.nodes.insert(name.clone(), Node::new(record, unheard_of.clone(), now));
            cluster.node_changed(&name);
        }
        for app in snapshot.apps {
            for container in app.live().filter(|container| !container.external) {
                cluster.effects.actions.push(Action::Launch(container.id));
                if let Some(notice) = &container.notice {
                    cluster.timers.set(Timer::Notice(container.id), notice.deadline);
                }
            }
            cluster.seat(app, now);
        }
        cluster.grant_full_expiry(now);
        cluster
    }

    /// The cluster as it is stored, with what this one knows of Kubernetes' nodes. It is only for looking at.
    pub fn rolled_back(&self, snapshot: Snapshot, now: Time) -> Self {
        let mut stored = Self::restore(self.rules.clone(), snapshot, now);
        for (name, node) in &self.nodes {
            if let Some(same) = stored.nodes.get_mut(name) {
                (same.tenancy, same.last_heard) = (node.tenancy.clone(), node.last_heard);
                stored.node_changed(name);
            }
        }
        stored.post_all(now);
        stored
    }

    /// Takes new settings. Nothing that runs is stopped for them, except by preemption.
    pub fn reconfigure(&mut self, rules: Rules) {
        self.queues.configure(&rules.queues);
        self.rules = rules;
        self.reconsider();
    }

    /// Restarts every expiry period. After the manager's own start or pause, silence says nothing about the others.
    pub fn grant_full_expiry(&mut self, now: Time) {
        for (name, node) in self.nodes.iter().filter(|(_, node)| !node.is_whole_namespace()) {
            let patience = if node.record.lost { node::FORGOTTEN_AFTER } else { self.rules.heartbeat };
            self.timers.set(Timer::NodeSilent(name.clone()), now + patience);
        }
        for container in self.apps.values().flat_map(App::live) {
            let patience = if container.is_claimed() { self.rules.heartbeat } else { self.rules.start };
            self.timers.set(Timer::ContainerSilent(container.id), now + patience);
        }
        // One that is past its timeout may have ended within it, and has yet to say so.
        for (id, deadline) in self.apps.values().filter_map(|app| Some((app.id, app.deadline()?))) {
            self.timers.set(Timer::AppTimeout(id), deadline.max(now + self.rules.heartbeat));
        }
    }

    /// The manager has not listened for that long. A brief pause is only added to each expiry period, so that no run of
    /// them can keep a dead container alive.
    pub fn allow_for_pause(&mut self, pause: Duration, now: Time) {
        if pause >= self.rules.heartbeat / 2 {
            return self.grant_full_expiry(now);
        }
        self.timers.postpone(pause, |timer| matches!(timer, Timer::NodeSilent(_) | Timer::ContainerSilent(_)));
    }

    /// Ends a batch of events.
    pub fn advance(&mut self, now: Time) -> Effects {
        let mut reviewing = false;
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::NodeSilent(name) => self.lose_node(&name, now),
                Timer::ContainerSilent(id) => self.expire_container(id, now),
                Timer::Hindered(id) => self.give_up_start(id, now),
                Timer::AppTimeout(id) => self.time_out(id, now),
                Timer::LaunchBackoff(_) => self.needs_pass = true,
                Timer::Notice(id) => self.enforce_notice(id, now),
                Timer::Review => (reviewing, self.needs_pass) = (true, true),
            }
        }
        while std::mem::take(&mut self.needs_pass) {
            self.schedule(now);
            if std::mem::take(&mut reviewing) {
                self.review(now);
            }
            self.show_demand();
            self.plan_review(now);
        }
        self.post_all(now);
        for id in &self.effects.apps {
            let unlisted = self.apps.get_mut(id).map(|app| app.prune(&self.effects.containers));
            self.effects.containers.extend(unlisted.into_iter().flatten());
        }
        std::mem::take(&mut self.effects)
    }

    /// When [`Cluster::advance`] must next be called, if no event comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    /// Drops an application from memory if it has ended; from then on the store answers for it.
    pub fn forget_if_ended(&mut self, id: AppId) {
        if self.apps.get(&id).is_some_and(|app| app.state().is_final()) {
            self.apps.remove(&id);
        }
    }

    pub fn app(&self, id: AppId) -> Option<&App> {
        self.apps.get(&id)
    }

    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.apps.values()
    }

    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.get(name)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&NodeName, &Node)> {
        self.nodes.iter()
    }

    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.app(id.app)?.container(id)
    }

    pub fn live_container(&self, id: ContainerId) -> Result<&Container, Refusal> {
        self.container(id).filter(|container| container.exit.is_none()).ok_or(Refusal::Ended(id))
    }

    /// An application about to be changed, and so stored.
    fn app_mut(&mut self, id: AppId) -> &mut App {
        self.effects.apps.insert(id);
        self.note_change(id);
        self.apps.get_mut(&id).expect("an application is forgotten only after its end")
    }

    /// A container about to be changed, and so stored.
    fn container_mut(&mut self, id: ContainerId) -> &mut Container {
        self.effects.containers.insert(id);
        self.app_mut(id.app).container_mut(id)
    }
}
