//! What a launcher knows of a container that has not started, and how long that may last.

use std::time::Duration;

use stokehold_protocol::{ContainerId, Exit, ExitCause, Span};

use super::binding::Unpinned;
use super::{Cluster, Death, Time, Timer};

/// Long enough for Kubernetes to notice room that was freed a moment ago.
const MISPLACED_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hindrance {
    pub outlook: Outlook,
    /// What is in the way, as a clause: "its image is being pulled".
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// It should pass by itself.
    Slow,
    /// Somebody must mend something, and no other node would help.
    Blocked,
    /// Its node will not have it; another might.
    Misplaced,
    /// No node has the room now. It waits as long as a start may take, and is then placed anew.
    Crowded,
    /// A ResourceQuota has no room for its pod.
    OverQuota,
}

impl Cluster {
    pub fn hinder(&mut self, id: ContainerId, hindrance: Option<Hindrance>, now: Time) {
        if !self.live_container(id).is_ok_and(|container| container.hindrance != hindrance) {
            return;
        }
        let outlook = hindrance.as_ref().map(|hindrance| hindrance.outlook);
        let earlier = std::mem::replace(&mut self.container_mut(id).hindrance, hindrance);
        match outlook {
            _ if outlook == earlier.map(|earlier| earlier.outlook) => {}
            None | Some(Outlook::Slow | Outlook::Crowded | Outlook::OverQuota) => {
                self.timers.cancel(&Timer::Hindered(id))
            }
            Some(Outlook::Blocked) => self.timers.set(Timer::Hindered(id), now + self.rules.blocked),
            Some(Outlook::Misplaced) => self.timers.set(Timer::Hindered(id), now + MISPLACED_PATIENCE),
        }
        if outlook == Some(Outlook::OverQuota) {
            self.fit_quotas(now);
        }
    }

    /// Ends a container that nobody has claimed in time.
    pub(super) fn give_up_start(&mut self, id: ContainerId, now: Time) {
        let Some(container) = self.live_container(id).ok().filter(|container| !container.is_claimed()) else { return };
        let (node, waited) =
            (container.place().clone(), Span(Duration::from_secs(now.since(container.placed_at).as_secs())));
        let exit = match container.hindrance.clone() {
            None => Exit::new(ExitCause::Lost, format!("did not start on {node} within {waited}")),
            Some(Hindrance { outlook: Outlook::Misplaced, message }) => {
                let app = self.app_mut(id.app);
                app.unpinned = app.unpinned.max(Some(Unpinned::Refused));
                Exit::new(ExitCause::Lost, format!("could not start on {node}: {message}"))
            }
            Some(Hindrance { outlook: Outlook::Crowded, message }) => {
                Exit::new(ExitCause::Lost, format!("did not start within {waited}: {message}"))
            }
            Some(Hindrance { message, .. }) => {
                Exit::new(ExitCause::StartFailed, format!("did not start within {waited}: {message}"))
            }
        };
        self.end_container(id, exit, Death::Confirmed, now);
    }
}
