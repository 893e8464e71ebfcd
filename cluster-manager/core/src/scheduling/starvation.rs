//! Applications that want executors, have none, and would get none even if every other application ended.
//!
//! That follows the loss of the only node that suits them. Their drivers would hold room for ever. A node that is
//! closed for upkeep is waited for longer, but it too may never open again.

use std::time::Duration;

use stokehold_protocol::{NodeName, Span};

use super::{Load, Lot, Room};
use crate::cluster::{App, Cluster, Time};

/// How long the Cluster Autoscaler gives a new node, by default.
const NEW_NODE: Duration = Duration::from_secs(15 * 60);
const UPKEEP: Duration = Duration::from_secs(30 * 60);

impl Cluster {
    pub(super) fn end_the_starved(&mut self, now: Time) {
        let starved =
            self.agenda.unserved.iter().filter(|id| self.apps.get(id).is_some_and(|app| self.is_starved(app)));
        self.agenda.starved = starved.map(|id| (*id, self.agenda.starved.get(id).copied().unwrap_or(now))).collect();
        for (id, since) in self.agenda.starved.clone() {
            let app = &self.apps[&id];
            let patience = self.rules.stall.max(self.wait_for_a_node(app));
            if let Some(driver) = app.driver().filter(|_| now.since(since) >= patience) {
                let (stall, wait) = (Span(patience), self.app_reason(app).unwrap_or_default());
                self.stop_container(
                    driver.id,
                    &format!("it could have no executor for {stall} (stallTimeout), {wait}"),
                    now,
                );
            }
        }
    }

    /// How long a node that suits it may take to come, if there is a sign of one.
    fn wait_for_a_node(&self, app: &App) -> Duration {
        let opens_later = |lot: Lot| {
            self.nodes.values().any(|node| node.would_suit_later(self.pools.constraint(lot.pool), &lot.size))
        };
        if (0..app.record.groups.len()).map(|at| app.lot_of_group(at)).any(opens_later) {
            UPKEEP
        } else if self.agenda.placeholders.iter().any(|placeholder| placeholder.app == app.id) {
            NEW_NODE
        } else {
            Duration::ZERO
        }
    }

    fn is_starved(&self, app: &App) -> bool {
        let Some(driver) = app.driver().filter(|_| app.is_active() && app.is_hungry()) else { return false };
        let could_have = |at| {
            let lot = app.lot_of_group(at);
            let both = Load::one(&driver.resources) + Load::one(&lot.size);
            let has_room = |name: &NodeName| *name != driver.node || self.room_on(name, Room::Whole).holds(&both.size);
            lot.count > 0
                && self.fitting(lot.pool, &lot.size, Room::Whole).any(has_room)
                && self.queues.capped(app.seat.queue, |_| both.clone()).is_none()
        };
        app.live_executors().next().is_none() && !(0..app.record.groups.len()).any(could_have)
    }
}
