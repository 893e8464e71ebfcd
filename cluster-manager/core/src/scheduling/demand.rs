//! What would run if there were more nodes, in a form that node autoscalers understand.

use std::sync::Arc;

use stokehold_protocol::{AppId, Resources, Role};

use super::{Load, Lot, Need, Queue, total};
use crate::cluster::{Action, Cluster, Submission};

/// Stands for one container that its queue has room for and no node has.
#[derive(Debug, Clone, PartialEq)]
pub struct Placeholder {
    pub app: AppId,
    /// Tells it from the application's others.
    pub number: usize,
    pub role: Role,
    pub size: Resources,
    pub submission: Arc<Submission>,
}

impl Cluster {
    pub(in crate::cluster) fn show_demand(&mut self) {
        let mut placeholders = Vec::new();
        let waiting = self.agenda.unserved.iter().copied().chain(self.agenda.parked.iter().map(|rank| rank.1));
        // What the placeholders so far would add to each queue.
        let mut added: Vec<(super::QueueId, Load)> = Vec::new();
        for app in waiting.filter_map(|id| self.apps.get(&id)).filter(|app| app.seat.promise.is_none()) {
            let (queue, lots, limit) = (app.seat.queue, app.lots(), self.rules.placeholders - placeholders.len());
            if limit == 0 {
                break;
            }
            let fits = |size: &Load, added: &[(super::QueueId, Load)]| {
                let load = |capped: &Queue| {
                    let is_below = |id| self.queues.path(id).any(|id| self.queues[id].name == capped.name);
                    let added = added.iter().filter(|(id, _)| is_below(*id)).map(|(_, size)| size);
                    added.sum::<Load>() + size + &capped.account.used
                };
                self.queues.capped(queue, load).is_none()
            };
            if app.need() == Some(Need::Admission)
                && (self.queues.at_running_limit(queue).is_some() || !fits(&total(&lots), &added))
            {
                continue;
            }
            let each = lots.iter().rev().flat_map(|lot| std::iter::repeat_n(lot, lot.count as usize));
            for (number, Lot { role, size, .. }) in each.take(limit).enumerate() {
                if !fits(&Load::one(size), &added) {
                    break;
                }
                added.push((queue, Load::one(size)));
                let submission = app.submission.clone();
                // Its pod gets the same sidecars as the real one.
                let size = size - self.padding.extra(*role);
                placeholders.push(Placeholder { app: app.id, number, role: *role, size, submission });
            }
        }
        if placeholders != self.agenda.placeholders {
            self.agenda.placeholders.clone_from(&placeholders);
            // Before any launch, which may need the room that a placeholder has.
            self.effects.actions.insert(0, Action::Demand(placeholders));
        }
    }
}
