//! What a launcher knows of a container that has not started, and how long that may last.

use std::time::Duration;

use stokehold_protocol::{ContainerId, Exit, ExitCause, Span};

use super::binding::Unpinned;
use super::{Death, Events, Timer};
use crate::books::{Hindrance, Outlook};

/// Long enough for Kubernetes to notice room that was freed a moment ago.
const MISPLACED_PATIENCE: Duration = Duration::from_secs(2);

impl Events<'_> {
    pub fn hinder(&mut self, id: ContainerId, hindrance: Option<Hindrance>) {
        let Some(container) = self.books.live_container(id).ok().filter(|it| it.hindrance != hindrance) else { return };
        let (earlier, outlook) = (container.outlook(), hindrance.as_ref().map(|hindrance| hindrance.outlook));
        self.books.edit_container(id, |container| container.hindrance = hindrance);
        match outlook {
            _ if outlook == earlier => {}
            None | Some(Outlook::Slow | Outlook::Crowded | Outlook::OverQuota) => {
                self.own.timers.cancel(&Timer::Hindered(id))
            }
            Some(Outlook::Blocked) => self.own.timers.set(Timer::Hindered(id), self.now + self.rules.blocked),
            Some(Outlook::Misplaced) => self.own.timers.set(Timer::Hindered(id), self.now + MISPLACED_PATIENCE),
        }
        if outlook == Some(Outlook::OverQuota) {
            self.fit_quotas();
        }
    }

    /// Ends a container that nobody has claimed in time.
    pub(super) fn give_up_start(&mut self, id: ContainerId) {
        let Some(container) = self.books.live_container(id).ok().filter(|container| !container.is_claimed()) else {
            return;
        };
        let (node, waited) =
            (container.place().clone(), Span(Duration::from_secs(self.now.since(container.placed_at).as_secs())));
        let exit = match container.hindrance.clone() {
            None => Exit::new(ExitCause::Lost, format!("did not start on {node} within {waited}")),
            Some(Hindrance { outlook: Outlook::Misplaced, message }) => {
                self.own.unpinned.entry(id.app).or_insert(Unpinned::Refused);
                Exit::new(ExitCause::Lost, format!("could not start on {node}: {message}"))
            }
            Some(Hindrance { outlook: Outlook::Crowded, message }) => {
                Exit::new(ExitCause::Lost, format!("did not start within {waited}: {message}"))
            }
            Some(Hindrance { message, .. }) => {
                Exit::new(ExitCause::StartFailed, format!("did not start within {waited}: {message}"))
            }
        };
        self.end_container(id, exit, Death::Confirmed);
    }
}
