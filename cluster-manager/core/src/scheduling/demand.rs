//! What would run if there were more nodes, in a form that node autoscalers understand.

use std::sync::Arc;

use stokehold_protocol::{AppId, Resources, Role};

use super::Scheduling;
use crate::books::{Ask, Load, Need, Queue, QueueId, Submission};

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

impl Scheduling<'_> {
    pub(super) fn demand(&self) -> Vec<Placeholder> {
        let mut placeholders = Vec::new();
        let waiting = self.own.unserved.iter().copied().chain(self.books.lists().parked.iter().map(|rank| rank.1));
        // What the placeholders so far would add to each queue.
        let mut added: Vec<(QueueId, Load)> = Vec::new();
        for app in waiting.filter_map(|id| self.books.apps().get(&id)).filter(|app| app.promise.is_none()) {
            let (queue, asks, limit) = (app.queue, app.asks(), self.rules.placeholders - placeholders.len());
            if limit == 0 {
                break;
            }
            let fits = |size: &Load, added: &[(QueueId, Load)]| {
                let load = |capped: &Queue| {
                    let is_below = |id| self.books.queues().path(id).any(|id| self.books[id].name == capped.name);
                    let added = added.iter().filter(|(id, _)| is_below(*id)).map(|(_, size)| size);
                    added.sum::<Load>() + size + &capped.account.used
                };
                self.books.queues().capped(queue, load).is_none()
            };
            if app.need() == Some(Need::Admission)
                && (self.books.queues().at_running_limit(queue).is_some() || !fits(&Ask::total(&asks), &added))
            {
                continue;
            }
            let each = asks.iter().rev().flat_map(|ask| std::iter::repeat_n(ask, ask.count as usize));
            for (number, Ask { role, size, .. }) in each.take(limit).enumerate() {
                if !fits(&Load::one(size), &added) {
                    break;
                }
                added.push((queue, Load::one(size)));
                let submission = app.submission.clone();
                // Its pod gets the same sidecars as the real one.
                let size = size - self.lifecycle.padding(None).extra(*role);
                placeholders.push(Placeholder { app: app.id, number, role: *role, size, submission });
            }
        }
        placeholders
    }
}
