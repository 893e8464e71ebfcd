//! Holds keep the room that a waiting application needs from those behind it, so that small ones cannot starve it.
//!
//! They last for one pass. Each pass takes the free room first, so what has gathered stays gathered.

use std::time::Duration;

use stokehold_protocol::{AppId, NodeName, Resources};

use super::{REVIEW_EVERY, Scheduling};
use crate::books::{Ask, Load, Need, QueueId, Room};

/// How many applications may hold nodes in one pass. The rest get their turn when these are served.
const MAX_HOLDERS: usize = 32;
/// The node that a hold waits on may run something endless, so the hold takes in one more after each such time.
const WIDEN_EVERY: Duration = Duration::from_secs(10);
const FIRST_LAPSE: Duration = Duration::from_secs(120);
/// How many nodes a hold looks at, beyond one for each container.
const MAX_WIDENING: u64 = 64;

#[derive(Default)]
pub struct Holds {
    on_nodes: Vec<(AppId, Vec<(NodeName, Resources)>)>,
    on_queues: Vec<(AppId, QueueId, Load)>,
}

impl Holds {
    pub fn holders(&self) -> Vec<AppId> {
        self.on_nodes.iter().map(|(id, _)| *id).collect()
    }
}

/// What a hold waits for may never end, so it lapses for a moment at intervals that double. Those behind it get in, and
/// the intervals come to outlast them.
fn has_lapsed(waited: Duration) -> bool {
    let (intervals, rest) = (waited.as_secs() / FIRST_LAPSE.as_secs(), waited.as_secs() % FIRST_LAPSE.as_secs());
    intervals.is_power_of_two() && rest < 3
}

impl Scheduling<'_> {
    pub(super) fn hold(&mut self, id: AppId, holds: &mut Holds) {
        let app = &self.books[id];
        if app.promise.is_some() || app.is_queued() && has_lapsed(app.waited(self.now)) {
            return;
        }
        let (asks, queue, is_new) = (app.asks(), app.queue, app.need() == Some(Need::Admission));
        let widening = (app.waited(self.now).div_duration_f64(WIDEN_EVERY) as u64).min(MAX_WIDENING);
        let size = Ask::total(&asks);
        // What is owed already counts against the caps.
        let capped = match is_new {
            true => self.books.queues().lacking_room(queue, &size),
            false => self.books.queues().capped(queue, |queue| &size + &queue.account.used),
        };
        if is_new {
            let path = self
                .books
                .queues()
                .path(queue)
                .filter(|on| capped.is_none_or(|top| self.books.queues().is_within(*on, top)));
            for queue in path.filter(|on| self.books[*on].is_bounded()).collect::<Vec<_>>() {
                self.books.hold_in_queue(queue, &size);
                holds.on_queues.push((id, queue, size.clone()));
            }
        }
        // One that waits for its own queue must not keep nodes from the others.
        if capped.is_none() && holds.on_nodes.len() < MAX_HOLDERS {
            let held = asks.iter().flat_map(|ask| self.hold_nodes(ask, widening)).collect();
            holds.on_nodes.push((id, held));
        }
    }

    fn hold_nodes(&mut self, Ask { pool, size, count, .. }: &Ask, widening: u64) -> Vec<(NodeName, Resources)> {
        let (mut held, mut lacking) = (Vec::new(), *count);
        while lacking > 0 {
            let Some(name) = self.books.pools().fitting(*pool, size, Room::Free).next().cloned() else { break };
            let count = self.books[&name].free().count_of(size).clamp(1, lacking);
            held.push(self.hold_on(name, size.times(count)));
            lacking -= count;
        }
        if lacking > 0 {
            // The rest is awaited where there is most room already.
            let roomiest = self.books.pools().roomiest(*pool);
            let nodes = roomiest.take((lacking + MAX_WIDENING) as usize).chain(self.books.pools().fitting(
                *pool,
                size,
                Room::Whole,
            ));
            let could_hold = |name: &&NodeName| (self.books[*name].capacity() - &self.books[*name].held).holds(size);
            let nodes = nodes.take(2 * (lacking + MAX_WIDENING) as usize).filter(could_hold);
            for name in nodes.take((lacking + widening) as usize).cloned().collect::<Vec<_>>() {
                held.push(self.hold_on(name, size.clone()));
            }
        }
        held
    }

    fn hold_on(&mut self, name: NodeName, size: Resources) -> (NodeName, Resources) {
        self.books.hold_on_node(&name, &size);
        (name, size)
    }

    /// Lifts the holds of those that preemption could not serve either, and says whether there were any. Executors
    /// may then use that room, since it can be taken back from them as soon as that is enough.
    pub(super) fn lend(&mut self, holds: &mut Holds) -> bool {
        let Some(after) = self.rules.preempt_after else { return false };
        let is_old = |id: &AppId| self.books[*id].waited(self.now) > after + REVIEW_EVERY;
        let lent = Holds {
            on_nodes: holds.on_nodes.extract_if(.., |(id, _)| is_old(id)).collect(),
            on_queues: holds.on_queues.extract_if(.., |(id, ..)| is_old(id)).collect(),
        };
        let any = !lent.on_nodes.is_empty() || !lent.on_queues.is_empty();
        self.release(lent);
        any
    }

    pub(super) fn release(&mut self, holds: Holds) {
        for (name, size) in holds.on_nodes.into_iter().flat_map(|(_, held)| held) {
            self.books.release_on_node(&name, &size);
        }
        for (_, queue, size) in holds.on_queues {
            self.books.release_in_queue(queue, &size);
        }
    }
}
