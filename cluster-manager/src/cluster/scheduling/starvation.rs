//! Applications that want executors, have none, and would get none even if every other application ended.
//!
//! That follows the loss of the only node that suits them. Their drivers would hold room for ever. A node that is only
//! closed for upkeep is not lost.

use std::time::Duration;

use stokehold_protocol::{NodeName, Span};

use super::{Load, Room};
use crate::cluster::{App, Cluster, Node, Time};

/// How long the Cluster Autoscaler gives a new node, by default.
const NEW_NODE: Duration = Duration::from_secs(15 * 60);

impl Cluster {
    pub(super) fn end_the_starved(&mut self, now: Time) {
        let starved =
            self.agenda.unserved.iter().filter(|id| self.apps.get(id).is_some_and(|app| self.is_starved(app)));
        self.agenda.starved = starved.map(|id| (*id, self.agenda.starved.get(id).copied().unwrap_or(now))).collect();
        for (id, since) in self.agenda.starved.clone() {
            let app = &self.apps[&id];
            let asks_for_a_node = self.agenda.placeholders.iter().any(|placeholder| placeholder.app == id);
            let patience = if asks_for_a_node { self.rules.stall.max(NEW_NODE) } else { self.rules.stall };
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

    fn is_starved(&self, app: &App) -> bool {
        let Some(driver) = app.driver().filter(|_| app.is_active() && app.is_hungry()) else { return false };
        let could_have = |at| {
            let lot = app.lot_of_group(at);
            let both = Load::one(&driver.resources) + Load::one(&lot.size);
            let has_room = |name: &NodeName| *name != driver.node || self.room_on(name, Room::Whole).holds(&both.size);
            let opens_later = |(name, node): (&NodeName, &Node)| {
                let size = if *name == driver.node { &both.size } else { &lot.size };
                node.would_suit_later(self.pools.constraint(lot.pool)) && node.capacity().holds(size)
            };
            lot.count > 0
                && (self.fitting(lot.pool, &lot.size, Room::Whole).any(has_room) || self.nodes.iter().any(opens_later))
                && self.queues.capped(app.seat.queue, |_| both.clone()).is_none()
        };
        app.live_executors().next().is_none() && !(0..app.record.groups.len()).any(could_have)
    }
}
