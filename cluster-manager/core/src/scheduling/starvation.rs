//! Applications that want executors, have none, and would get none even if every other application ended.
//!
//! That follows the loss of the only node that suits them. Their drivers would hold room for ever. A node that is
//! closed for upkeep is waited for longer, but it too may never open again.

use std::time::Duration;

use stokehold_protocol::{NodeName, Span};

use super::{Reasons, Scheduling};
use crate::books::{App, Ask, Load, Room};

/// How long the Cluster Autoscaler gives a new node, by default.
const NEW_NODE: Duration = Duration::from_secs(15 * 60);
const UPKEEP: Duration = Duration::from_secs(30 * 60);

impl Scheduling<'_> {
    pub(super) fn end_the_starved(&mut self) {
        let starved =
            self.own.unserved.iter().filter(|id| self.books.apps().get(id).is_some_and(|app| self.is_starved(app)));
        self.own.starved = starved.map(|id| (*id, self.own.starved.get(id).copied().unwrap_or(self.now))).collect();
        for (id, since) in self.own.starved.clone() {
            let app = &self.books[id];
            let patience = self.rules.stall.max(self.wait_for_a_node(app));
            if let Some(driver) = app.driver().filter(|_| self.now.since(since) >= patience) {
                let reasons =
                    Reasons { books: self.books, lifecycle: self.lifecycle, scheduler: self.own, rules: self.rules };
                let (id, wait) = (driver.id, reasons.of_app(app).map(|wait| wait.to_string()).unwrap_or_default());
                let why = format!("it could have no executor for {} (stallTimeout), {wait}", Span(patience));
                self.events().stop_container(id, &why);
            }
        }
    }

    /// How long a node that suits it may take to come, if there is a sign of one.
    fn wait_for_a_node(&self, app: &App) -> Duration {
        let opens_later = |ask: Ask| {
            self.books
                .nodes()
                .values()
                .any(|node| node.would_suit_later(self.books.pools().constraint(ask.pool), &ask.size))
        };
        if app.group_asks().any(opens_later) {
            UPKEEP
        } else if self.own.placeholders.iter().any(|placeholder| placeholder.app == app.id) {
            NEW_NODE
        } else {
            Duration::ZERO
        }
    }

    fn is_starved(&self, app: &App) -> bool {
        let Some(driver) = app.driver().filter(|_| app.is_active() && app.is_hungry()) else { return false };
        let could_have = |ask: Ask| {
            let both = Load::one(&driver.resources) + Load::one(&ask.size);
            let has_room =
                |name: &NodeName| *name != driver.node || self.books[name].room(Room::Whole).holds(&both.size);
            ask.count > 0
                && self.books.pools().fitting(ask.pool, &ask.size, Room::Whole).any(has_room)
                && self.books.queues().capped(app.queue, |_| both.clone()).is_none()
        };
        app.live_executors().next().is_none() && !app.group_asks().any(could_have)
    }
}
