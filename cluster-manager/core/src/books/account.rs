//! What applications and queues hold now.

use super::{App, Load};

/// What an application, or a whole queue, holds and has coming.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Account {
    /// Live containers and reservations.
    pub used: Load,
    /// The part of that which has notice or is stopping.
    pub leaving: Load,
    /// Minimum executors that have no room.
    pub owed: Load,
    /// Room that preemption is freeing for it.
    pub promised: Load,
    pub queued: u32,
    pub running: u32,
}

impl Account {
    pub fn of(app: &App) -> Self {
        let promised = app.promise.iter().flat_map(|promise| &promise.slots).map(|(_, size)| Load::one(size)).sum();
        Self {
            used: app.booked(),
            leaving: app.leaving().clone(),
            owed: app.load_of_executors(app.shortfall()),
            promised,
            queued: app.is_queued().into(),
            running: app.is_under_way().into(),
        }
    }

    /// What it will hold once everything under way has happened.
    pub fn outlook(&self) -> Load {
        &self.used + &self.promised - &self.leaving
    }

    pub fn replace(&mut self, old: &Self, new: &Self) {
        let swap = |sum: &mut Load, old: &Load, new: &Load| {
            if old != new {
                *sum = std::mem::take(sum) - old + new;
            }
        };
        swap(&mut self.used, &old.used, &new.used);
        swap(&mut self.leaving, &old.leaving, &new.leaving);
        swap(&mut self.owed, &old.owed, &new.owed);
        swap(&mut self.promised, &old.promised, &new.promised);
        self.queued = self.queued - old.queued + new.queued;
        self.running = self.running - old.running + new.running;
    }
}
