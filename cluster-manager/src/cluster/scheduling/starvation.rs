//! Applications that want executors, have none, and would get none even if every other application ended.
//!
//! That follows the loss of the only node that suits them. Their drivers would hold room for ever.

use stokehold_protocol::{NodeName, Span};

use super::{Load, Room};
use crate::cluster::{App, Cluster, Time};

impl Cluster {
    pub(super) fn end_the_starved(&mut self, now: Time) {
        let starved =
            self.agenda.unserved.iter().filter(|id| self.apps.get(id).is_some_and(|app| self.is_starved(app)));
        self.agenda.starved = starved.map(|id| (*id, self.agenda.starved.get(id).copied().unwrap_or(now))).collect();
        for (id, since) in self.agenda.starved.clone() {
            let app = &self.apps[&id];
            if let Some(driver) = app.driver().filter(|_| now.since(since) >= self.rules.stall) {
                let (stall, wait) = (Span(self.rules.stall), self.app_reason(app).unwrap_or_default());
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
            lot.count > 0
                && self.fitting(lot.pool, &lot.size, Room::Whole).any(has_room)
                && self.queues.capped(app.seat.queue, |_| both.clone()).is_none()
        };
        app.live_executors().next().is_none() && !(0..app.record.groups.len()).any(could_have)
    }
}
