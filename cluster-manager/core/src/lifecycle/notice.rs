//! Asking for a container back: a warning first, and the stop when its driver releases it or its time is up.

use stokehold_protocol::{ContainerId, Exit, ExitCause, NoticeCause, Role, Span};

use super::{Death, Events, Timer};
use crate::books::NoticeRecord;

impl Events<'_> {
    /// Does nothing to a driver, or to a container that is already leaving.
    pub fn give_notice(&mut self, id: ContainerId, cause: NoticeCause, why: &str) {
        let container = self.books.live_container(id).ok().filter(|c| c.role() == Role::Executor && !c.is_leaving());
        match container.map(|container| container.pid.is_some()) {
            None => {}
            Some(false) => self.dismiss(id, cause, why),
            Some(true) => {
                self.serve_notice(id, cause, why);
                self.own.timers.set(Timer::Notice(id), self.now + self.rules.notice);
            }
        }
    }

    /// Stops a container at once. Its end is told as that of one with notice.
    pub(super) fn dismiss(&mut self, id: ContainerId, cause: NoticeCause, why: &str) {
        self.serve_notice(id, cause, why);
        self.stop_container(id, why);
    }

    fn serve_notice(&mut self, id: ContainerId, cause: NoticeCause, why: &str) {
        let (grace, deadline) = (Span(self.rules.notice), self.now + self.rules.notice);
        let notice = NoticeRecord { cause, why: why.to_owned(), grace, deadline };
        self.books.edit_container(id, |container| container.notice = Some(notice));
    }

    /// Kubernetes is removing a container's pod: with `Drained` for planned maintenance, else with `Evicted`.
    ///
    /// An executor gets notice. A driver may go on through a drain, for as long as its supervisor allows.
    pub fn evict(&mut self, id: ContainerId, cause: NoticeCause, why: &str) {
        let Ok(container) = self.books.live_container(id) else { return };
        match container.role() {
            _ if container.is_leaving() || container.evicted.is_some() => {}
            Role::Executor => self.give_notice(id, cause, why),
            Role::Driver if cause == NoticeCause::Drained && container.is_claimed() => {
                self.books.edit_container(id, |driver| driver.evicted = Some(why.to_owned()));
            }
            Role::Driver => self.dismiss(id, cause, why),
        }
    }

    /// A container's pod went while nobody was watching. If a drain had evicted it, that is how it ended.
    pub fn pod_vanished(&mut self, id: ContainerId) {
        let (exit, death) = match self.books.container(id).and_then(|container| container.evicted.as_ref()) {
            Some(why) => (Exit::new(ExitCause::Preempted, format!("was preempted because {why}")), Death::Confirmed),
            None => (Exit::new(ExitCause::Lost, "was lost: its pod was deleted"), Death::Presumed),
        };
        self.end_container(id, exit, death);
    }

    pub(super) fn enforce_notice(&mut self, id: ContainerId) {
        if let Some(notice) = self.books.container(id).and_then(|container| container.notice.clone()) {
            self.stop_container(id, &notice.why);
        }
    }
}
