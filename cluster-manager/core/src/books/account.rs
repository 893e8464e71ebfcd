//! What applications and queues hold now, and what they have held over time.

use serde::{Deserialize, Serialize};
use stokehold_protocol::{Resources, Role, Usage};

use super::{App, Load};
use crate::time::Time;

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
            owed: Load::of(&app.size(Role::Executor), app.shortfall() as u64),
            promised,
            queued: app.is_queued().into(),
            running: (!app.is_queued() && !app.state().is_final()).into(),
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

/// Usage up to the last change in what is held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meter {
    core_milliseconds: u64,
    mebibyte_milliseconds: u64,
    until: Time,
}

impl Meter {
    pub(super) fn tick(&mut self, held: &Resources, now: Time) {
        let over = |amount: u64, unit: u128| (u128::from(amount) * now.since(self.until).as_millis() / unit) as u64;
        *self = Self {
            core_milliseconds: self.core_milliseconds.saturating_add(over(held.cpu.0, 1000)),
            mebibyte_milliseconds: self.mebibyte_milliseconds.saturating_add(over(held.memory.0, 1 << 20)),
            until: now.max(self.until),
        };
    }

    pub fn read(mut self, held: &Resources, now: Time) -> Usage {
        self.tick(held, now);
        let memory_gib_seconds = (self.mebibyte_milliseconds / 1024) as f64 / 1000.0;
        Usage { core_seconds: self.core_milliseconds as f64 / 1000.0, memory_gib_seconds }
    }
}
