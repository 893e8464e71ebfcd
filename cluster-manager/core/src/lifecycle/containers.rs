//! A container's life, from its claim to its end.

use stokehold_protocol::{ContainerId, Exit, ExitCause, Memory, NoticeCause, Role, Span};

use super::{Action, Cluster, Container, Milestone, Refusal, Time, Timer};

/// How sure the manager is that a container's program no longer runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Death {
    Confirmed,
    /// It only fell silent.
    Presumed,
}

impl Cluster {
    /// Lets one supervisor, and no other ever, run the container.
    pub fn claim(&mut self, id: ContainerId, nonce: String, now: Time) -> Result<(), Refusal> {
        match &self.live_container(id)?.claim {
            None => {
                let container = self.container_mut(id);
                (container.claim, container.leeway) = (Some(nonce), Default::default());
                self.hinder(id, None, now);
            }
            Some(holder) if *holder == nonce => {}
            Some(_) => {
                return Err(Refusal::Conflict(format!("container {id} had been started before its node restarted")));
            }
        }
        self.heartbeat(id, None, now)
    }

    pub fn heartbeat(&mut self, id: ContainerId, pid: Option<u32>, now: Time) -> Result<(), Refusal> {
        if self.live_container(id)?.pid.is_none() && pid.is_some() {
            let container = self.container_mut(id);
            (container.pid, container.started_at) = (pid, Some(now));
            if container.role() == Role::Driver {
                self.app_mut(id.app).record.streak = Default::default();
            }
            self.effects.milestones.push(Milestone::Started(id));
        }
        self.timers.set(Timer::ContainerSilent(id), now + self.rules.heartbeat);
        Ok(())
    }

    pub fn note_memory(&mut self, id: ContainerId, peak: Option<Memory>) {
        if self.live_container(id).is_ok_and(|container| container.peak_memory < peak) {
            self.apps.entry(id.app).and_modify(|app| app.container_mut(id).peak_memory = peak);
        }
    }

    /// Asks a live container to stop. One that nobody has claimed ends at once, since its claim will be refused. So does
    /// a driver outside the cluster, which holds no room and which nobody could kill.
    pub(super) fn stop_container(&mut self, id: ContainerId, why: &str, now: Time) {
        if self.live_container(id).is_ok_and(|container| container.stop.is_none()) {
            self.alter(id, |container| container.stop = Some(why.to_owned()));
            if self.container(id).is_some_and(|container| !container.is_claimed() || container.external) {
                self.end_container(id, Exit::new(ExitCause::Stopped, ""), Death::Confirmed, now);
            }
        }
    }

    pub(super) fn expire_container(&mut self, id: ContainerId, now: Time) {
        let Ok(container) = self.live_container(id) else { return };
        if !container.is_claimed() {
            return self.give_up_start(id, now);
        }
        let message = format!("was lost: no heartbeat from {} for {}", container.place(), Span(self.rules.heartbeat));
        self.end_container(id, Exit::new(ExitCause::Lost, message), Death::Presumed, now);
    }

    /// Frees a container's room and moves its application on. Only the first report of an end counts.
    pub fn end_container(&mut self, id: ContainerId, mut exit: Exit, death: Death, now: Time) {
        let Ok(container) = self.live_container(id) else { return };
        match (&container.notice, &container.stop) {
            _ if exit.passed_a_limit() => {}
            // Its report was only slower than the news of its pod's deletion.
            (Some(_), _) if container.role() == Role::Driver && exit.unprompted => {}
            // It may hand over and leave before either its release or the kubelet's signal arrives.
            (Some(notice), stop) if notice.cause == NoticeCause::Evicted && (stop.is_some() || exit.is_success()) => {
                (exit.cause, exit.message) = (ExitCause::Lost, format!("was lost: {}", notice.why));
            }
            // Once it has notice it may also leave by itself.
            (Some(notice), _) if notice.cause != NoticeCause::Evicted => {
                (exit.cause, exit.message) = (ExitCause::Preempted, format!("was preempted because {}", notice.why));
            }
            (_, Some(why)) => (exit.cause, exit.message) = (ExitCause::Stopped, format!("was stopped because {why}")),
            _ => {}
        }
        let (node, role, external) = (container.node.clone(), container.role(), container.external);
        self.note_memory(id, exit.peak_memory);
        self.alter(id, |container| (container.exit, container.ended_at) = (Some(exit.clone()), Some(now)));
        self.effects.milestones.push(Milestone::Ended(id));
        if self.container(id).is_some_and(Container::was_failed_by_its_node) {
            self.app_mut(id.app).shunned.insert(node.clone());
        }
        self.timers.cancel(&Timer::Notice(id));
        self.timers.cancel(&Timer::ContainerSilent(id));
        self.timers.cancel(&Timer::Hindered(id));
        self.effects.actions.extend((!external).then_some(Action::Remove(id, node)));

        if self.apps[&id.app].is_active() || external && self.apps[&id.app].is_queued() {
            match role {
                Role::Driver => self.driver_ended(id, &exit, death, now),
                Role::Executor => self.executor_ended(id, &exit, now),
            }
        }
        self.settle(id.app, now);
    }
}
