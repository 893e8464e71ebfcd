//! What follows from each event in the life of an application, a container or a node.
//!
//! Each event is a method of [`Events`], in the file for its subject. It changes the books through their methods, sets
//! timers, and says what the launcher must do.

mod applications;
mod binding;
mod containers;
mod hindrance;
mod namespace;
mod nodes;
mod notice;
mod wish;

use std::collections::BTreeMap;
use std::time::Duration;

use stokehold_protocol::{AppId, ContainerId, NodeName};

use binding::Unpinned;
pub use containers::Death;
pub use namespace::{Ceiling, MissingRights, Namespace, bounded_part};

use crate::books::{App, Books, Padding, Submission, Tenancy};
use crate::rules::Rules;
use crate::time::Time;
use crate::timers::Timers;

/// Something for the launcher to do, once the changes beside it are stored.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Launch(ContainerId),
    Remove(ContainerId, NodeName),
}

/// What is counted and logged.
#[derive(Debug, Clone, Copy)]
pub enum Milestone {
    /// For the first time.
    Admitted(AppId),
    Started(ContainerId),
    Ended(ContainerId),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Timer {
    NodeSilent(NodeName),
    ContainerSilent(ContainerId),
    Hindered(ContainerId),
    AppTimeout(AppId),
    LaunchBackoff(AppId),
    Notice(ContainerId),
}

/// Nothing of this is stored. A restart derives it from the books, or hears it from Kubernetes again.
#[derive(Default)]
pub struct Lifecycle {
    last_app: u64,
    timers: Timers<Timer>,
    /// Kubernetes' nodes whose agent has not joined.
    awaiting_agents: BTreeMap<NodeName, Tenancy>,
    unpinned: BTreeMap<AppId, Unpinned>,
    /// What each namespace adds to every pod, and the most that it allows. The manager's own has no name here.
    namespaces: BTreeMap<Option<String>, (Padding, Vec<Ceiling>)>,
    missing_rights: Option<MissingRights>,
    actions: Vec<Action>,
    milestones: Vec<Milestone>,
}

/// The lifecycle at one instant, with the books that it acts on.
pub struct Events<'a> {
    own: &'a mut Lifecycle,
    books: &'a mut Books,
    rules: &'a Rules,
    now: Time,
}

impl Lifecycle {
    pub fn at<'a>(&'a mut self, books: &'a mut Books, rules: &'a Rules, now: Time) -> Events<'a> {
        Events { own: self, books, rules, now }
    }

    pub fn padding(&self, namespace: Option<String>) -> Padding {
        self.namespaces.get(&namespace).map(|(padding, _)| padding.clone()).unwrap_or_default()
    }

    /// The namespace's, with the application's own sidecars.
    fn padding_for(&self, submission: &Submission) -> Padding {
        let mut padding = self.padding(submission.namespace.clone());
        if let Some(pods) = &submission.pods {
            padding.driver += &pods.padding.driver;
            padding.executor += &pods.padding.executor;
        }
        padding
    }

    pub fn missing_rights(&self) -> Option<&MissingRights> {
        self.missing_rights.as_ref()
    }

    /// Whether it pauses after a failed launch.
    pub fn is_backing_off(&self, id: AppId) -> bool {
        self.timers.is_set(&Timer::LaunchBackoff(id))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.next()
    }

    pub fn take_output(&mut self) -> (Vec<Action>, Vec<Milestone>) {
        (std::mem::take(&mut self.actions), std::mem::take(&mut self.milestones))
    }
}

impl Events<'_> {
    /// Adopts what the books say was running. Launches are repeated, which is safe because a container is claimed only
    /// once.
    pub(crate) fn adopt(&mut self, last_app: u64) {
        self.own.last_app = last_app;
        for container in self.books.apps().values().flat_map(App::live).filter(|container| !container.external) {
            self.own.actions.push(Action::Launch(container.id));
            if let Some(notice) = &container.notice {
                self.own.timers.set(Timer::Notice(container.id), notice.deadline);
            }
        }
        self.grant_full_expiry();
    }

    /// Restarts every expiry period. After the manager's own start or pause, silence says nothing about the others.
    fn grant_full_expiry(&mut self) {
        for (name, node) in self.books.nodes().iter().filter(|(_, node)| !node.is_whole_namespace()) {
            let patience = if node.record.lost { nodes::FORGOTTEN_AFTER } else { self.rules.heartbeat };
            self.own.timers.set(Timer::NodeSilent(name.clone()), self.now + patience);
        }
        for container in self.books.apps().values().flat_map(App::live) {
            let patience = if container.is_claimed() { self.rules.heartbeat } else { self.rules.start };
            self.own.timers.set(Timer::ContainerSilent(container.id), self.now + patience);
        }
        // One that is past its timeout may have ended within it, and has yet to say so.
        for (id, deadline) in self.books.apps().values().filter_map(|app| Some((app.id, app.deadline()?))) {
            self.own.timers.set(Timer::AppTimeout(id), deadline.max(self.now + self.rules.heartbeat));
        }
    }

    /// The manager has not listened for that long. A brief pause is only added to each expiry period, so that no run of
    /// them can keep a dead container alive.
    pub fn allow_for_pause(&mut self, pause: Duration) {
        if pause >= self.rules.heartbeat / 2 {
            return self.grant_full_expiry();
        }
        self.own.timers.postpone(pause, |timer| matches!(timer, Timer::NodeSilent(_) | Timer::ContainerSilent(_)));
    }

    pub(crate) fn fire_timers(&mut self) {
        while let Some(timer) = self.own.timers.pop_due(self.now) {
            match timer {
                Timer::NodeSilent(name) => self.lose_node(&name),
                Timer::ContainerSilent(id) => self.expire_container(id),
                Timer::Hindered(id) => self.give_up_start(id),
                Timer::AppTimeout(id) => self.time_out(id),
                Timer::LaunchBackoff(_) => self.books.ask_for_pass(),
                Timer::Notice(id) => self.enforce_notice(id),
            }
        }
    }
}
