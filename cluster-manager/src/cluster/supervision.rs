//! A container's life, from its claim to its end.

use stokehold_protocol::{ContainerId, Exit, ExitCause, Role, Span};

use super::{Action, Cluster, Refusal, Time, Timer};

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
                self.container_mut(id).claim = Some(nonce);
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
        }
        self.timers.set(Timer::ContainerSilent(id), now + self.rules.heartbeat);
        Ok(())
    }

    /// Asks a live container to stop. One that nobody has claimed ends at once, since its claim will be refused.
    pub(super) fn stop_container(&mut self, id: ContainerId, why: &str, now: Time) {
        if self.live_container(id).is_ok_and(|container| container.stop.is_none()) {
            let container = self.container_mut(id);
            container.stop = Some(why.to_owned());
            if !container.is_claimed() {
                self.end_container(id, Exit::new(ExitCause::Stopped, ""), Death::Confirmed, now);
            }
            self.needs_pass = true;
        }
    }

    pub(super) fn expire_container(&mut self, id: ContainerId, now: Time) {
        let Ok(container) = self.live_container(id) else { return };
        if !container.is_claimed() {
            return self.give_up_start(id, now);
        }
        let message = format!("was lost: no heartbeat from {} for {}", container.node, Span(self.rules.heartbeat));
        self.end_container(id, Exit::new(ExitCause::Lost, message), Death::Presumed, now);
    }

    /// Frees a container's room and moves its application on. Only the first report of an end counts.
    pub fn end_container(&mut self, id: ContainerId, mut exit: Exit, death: Death, now: Time) {
        if self.live_container(id).is_err() {
            return;
        }
        let container = self.container_mut(id);
        if let Some(why) = container.stop.as_ref().filter(|_| exit.cause != ExitCause::OutOfMemory) {
            (exit.cause, exit.message) = (ExitCause::Stopped, format!("was stopped because {why}"));
        }
        container.exit = Some(exit.clone());
        let (node, size, role) = (container.node.clone(), container.resources, container.role());
        if container.was_failed_by_its_node() {
            self.app_mut(id.app).shunned.insert(node.clone());
        }
        self.node_mut(&node).release(size, 1);
        self.app_mut(id.app).mark_ended(id);
        self.timers.cancel(&Timer::ContainerSilent(id));
        self.timers.cancel(&Timer::Hindered(id));
        self.effects.actions.push(Action::Remove(id, node));
        self.needs_pass = true;

        if self.apps[&id.app].is_active() {
            match role {
                Role::Driver => self.driver_ended(id, &exit, death, now),
                Role::Executor => self.executor_ended(id, &exit, now),
            }
        }
        self.settle(id.app, now);
    }
}
