//! Asking for a container back: a warning first, and the stop when its driver releases it or its time is up.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{ContainerId, Exit, ExitCause, NodeName, NoticeCause, Role, Span};

use super::{Cluster, Death, Time, Timer};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub cause: NoticeCause,
    /// Worded to follow "because".
    pub why: String,
    pub grace: Span,
    pub deadline: Time,
}

impl Default for Notice {
    fn default() -> Self {
        Self { cause: NoticeCause::Preempted, why: String::new(), grace: Span(Duration::ZERO), deadline: Time(0) }
    }
}

impl Cluster {
    /// Does nothing to a driver, or to a container that is already leaving.
    pub fn give_notice(&mut self, id: ContainerId, cause: NoticeCause, why: &str, now: Time) {
        let container = self.live_container(id).ok().filter(|c| c.role() == Role::Executor && !c.is_leaving());
        match container.map(|container| container.pid.is_some()) {
            None => {}
            Some(false) => self.dismiss(id, cause, why, now),
            Some(true) => {
                self.serve_notice(id, cause, why, now);
                self.timers.set(Timer::Notice(id), now + self.rules.notice);
            }
        }
    }

    /// Stops a container at once. Its end is told as that of one with notice.
    pub(super) fn dismiss(&mut self, id: ContainerId, cause: NoticeCause, why: &str, now: Time) {
        self.serve_notice(id, cause, why, now);
        self.stop_container(id, why, now);
    }

    fn serve_notice(&mut self, id: ContainerId, cause: NoticeCause, why: &str, now: Time) {
        let (grace, deadline) = (Span(self.rules.notice), now + self.rules.notice);
        self.alter(id, |container| container.notice = Some(Notice { cause, why: why.to_owned(), grace, deadline }));
    }

    /// Kubernetes is removing a container's pod: with `Drained` for planned maintenance, else with `Evicted`.
    ///
    /// An executor gets notice. A driver may go on through a drain, for as long as its supervisor allows.
    pub fn evict(&mut self, id: ContainerId, cause: NoticeCause, why: &str, now: Time) {
        let Ok(container) = self.live_container(id) else { return };
        match container.role() {
            _ if container.is_leaving() || container.evicted.is_some() => {}
            Role::Executor => self.give_notice(id, cause, why, now),
            Role::Driver if cause == NoticeCause::Drained && container.is_claimed() => {
                self.container_mut(id).evicted = Some(why.to_owned());
            }
            Role::Driver => self.dismiss(id, cause, why, now),
        }
    }

    /// A container's pod went while nobody was watching. If a drain had evicted it, that is how it ended.
    pub fn pod_vanished(&mut self, id: ContainerId, now: Time) {
        let (exit, death) = match self.container(id).and_then(|container| container.evicted.as_ref()) {
            Some(why) => (Exit::new(ExitCause::Preempted, format!("was preempted because {why}")), Death::Confirmed),
            None => (Exit::new(ExitCause::Lost, "was lost: its pod was deleted"), Death::Presumed),
        };
        self.end_container(id, exit, death, now);
    }

    pub(super) fn enforce_notice(&mut self, id: ContainerId, now: Time) {
        if let Some(notice) = self.container(id).and_then(|container| container.notice.clone()) {
            self.stop_container(id, &notice.why, now);
        }
    }

    /// Closes a node and moves its executors away, or opens it again. Its drivers run to their end.
    pub fn drain(&mut self, name: &NodeName, draining: bool, now: Time) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        node.record.draining = draining;
        self.effects.nodes.insert(name.clone());
        self.node_changed(name);
        for id in self.containers_on(name).into_iter().filter(|_| draining) {
            self.give_notice(id, NoticeCause::Drained, &format!("its node {name} was drained"), now);
        }
    }
}
