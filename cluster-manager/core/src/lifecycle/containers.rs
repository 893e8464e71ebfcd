//! A container's life, from its placement to its end.

use stokehold_protocol::{
    AppId, ContainerId, ExecutorGroup, Exit, ExitCause, Memory, NodeName, NoticeCause, Resources, Role, Span,
};

use super::{Action, Events, Milestone, Timer};
use crate::books::{Container, Refusal};

/// How sure the manager is that a container's program no longer runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Death {
    Confirmed,
    /// It only fell silent.
    Presumed,
}

impl Events<'_> {
    /// Follows the scheduler's decision to place a container.
    pub(crate) fn start_container(
        &mut self,
        app: AppId,
        node: NodeName,
        size: Resources,
        group: Option<ExecutorGroup>,
    ) {
        let app = &self.books[app];
        let (id, padding, leeway) =
            (app.next_container_id(), &size - app.program_size(group.as_ref()), self.leeway(app));
        self.books.add_container(Container { padding, leeway, ..Container::new(id, node, size, group, self.now) });
        self.own.actions.push(Action::Launch(id));
        self.own.timers.set(Timer::ContainerSilent(id), self.now + self.rules.start);
    }

    /// Lets one supervisor, and no other ever, run the container.
    pub fn claim(&mut self, id: ContainerId, nonce: String) -> Result<(), Refusal> {
        match &self.books.live_container(id)?.claim {
            None => {
                self.books.edit_container(id, |it| (it.claim, it.leeway) = (Some(nonce), Default::default()));
                self.hinder(id, None);
            }
            Some(holder) if *holder == nonce => {}
            Some(_) => {
                return Err(Refusal::Conflict(format!("container {id} had been started before its node restarted")));
            }
        }
        self.heartbeat(id, None)
    }

    pub fn heartbeat(&mut self, id: ContainerId, pid: Option<u32>) -> Result<(), Refusal> {
        let container = self.books.live_container(id)?;
        if container.pid.is_none() && pid.is_some() {
            if container.role() == Role::Driver {
                self.books.record_mut(id.app).streak = Default::default();
            }
            self.books.edit_container(id, |container| (container.pid, container.started_at) = (pid, Some(self.now)));
            self.own.milestones.push(Milestone::Started(id));
        }
        self.own.timers.set(Timer::ContainerSilent(id), self.now + self.rules.heartbeat);
        Ok(())
    }

    pub fn note_connect_port(&mut self, id: ContainerId, port: u16) -> Result<(), Refusal> {
        self.books.live_container(id)?;
        self.books.edit_container(id, |container| container.connect_port = Some(port));
        Ok(())
    }

    pub fn note_use(&mut self, id: ContainerId, peak: Option<Memory>, cpu_milliseconds: Option<u64>) {
        if self.books.live_container(id).is_ok() {
            self.books.note_use(id, peak, cpu_milliseconds, self.now);
        }
    }

    /// Asks a live container to stop. One that nobody has claimed ends at once, since its claim will be refused. So
    /// does a driver outside the cluster, which holds no room and which nobody could kill.
    pub(crate) fn stop_container(&mut self, id: ContainerId, why: &str) {
        if self.books.live_container(id).is_ok_and(|container| container.stop.is_none()) {
            self.books.edit_container(id, |container| container.stop = Some(why.to_owned()));
            if self.books.container(id).is_some_and(|container| !container.is_claimed() || container.external) {
                self.end_container(id, Exit::new(ExitCause::Stopped, ""), Death::Confirmed);
            }
        }
    }

    pub(super) fn expire_container(&mut self, id: ContainerId) {
        let Ok(container) = self.books.live_container(id) else { return };
        if !container.is_claimed() {
            return self.give_up_start(id);
        }
        let message = format!("was lost: no heartbeat from {} for {}", container.place(), Span(self.rules.heartbeat));
        self.end_container(id, Exit::new(ExitCause::Lost, message), Death::Presumed);
    }

    /// Frees a container's room and moves its application on. Only the first report of an end counts.
    pub fn end_container(&mut self, id: ContainerId, mut exit: Exit, death: Death) {
        let Ok(container) = self.books.live_container(id) else { return };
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
        self.books.note_use(id, exit.peak_memory, exit.cpu_milliseconds, self.now);
        self.books.edit_container(id, |container| {
            (container.exit, container.ended_at) = (Some(exit.clone()), Some(self.now))
        });
        self.own.milestones.push(Milestone::Ended(id));
        if self.books.container(id).is_some_and(Container::was_failed_by_its_node) {
            self.books.shun(id.app, node.clone());
        }
        self.own.timers.cancel(&Timer::Notice(id));
        self.own.timers.cancel(&Timer::ContainerSilent(id));
        self.own.timers.cancel(&Timer::Hindered(id));
        self.own.actions.extend((!external).then_some(Action::Remove(id, node)));

        if self.books[id.app].is_active() || external && self.books[id.app].is_queued() {
            match role {
                Role::Driver => self.driver_ended(id, &exit, death),
                Role::Executor => self.executor_ended(id, &exit),
            }
        }
        self.settle(id.app);
    }
}
