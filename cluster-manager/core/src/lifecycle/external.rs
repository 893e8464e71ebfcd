//! A driver that runs outside the cluster and is its own supervisor.
//!
//! It is a container of no size on no node. It exists from the submission on, so its silence ends a queued application
//! too, and no launcher ever hears of it.

use stokehold_protocol::{AppId, Resources};

use super::{App, Cluster, Container, Time, Timer};

/// What is shown in the place of its node.
const OUTSIDE: &str = "outside";

impl App {
    pub fn is_external(&self) -> bool {
        self.submission.external
    }
}

impl Cluster {
    pub(super) fn attach_driver(&mut self, id: AppId, now: Time) {
        let app = self.app_mut(id);
        let (id, place) = (app.next_container_id(), OUTSIDE.parse().expect("it is a valid name"));
        let unclaimed = Container::new(id, place, Resources::default(), None, now);
        app.add(Container { external: true, claim: Some(String::new()), ..unclaimed });
        app.record.driver = Some(id.index);
        self.effects.containers.insert(id);
        self.timers.set(Timer::ContainerSilent(id), now + self.rules.heartbeat);
    }
}
