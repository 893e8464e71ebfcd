//! What was booked and used over time, and how that is entered by the day.
//!
//! Each application keeps a [`Ledger`] of how much of its usage has been entered. The entries are stored in the same
//! transaction as that ledger, so the days' sums equal the applications', wherever the manager is stopped.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use stokehold_protocol::{AppId, Cpu, Resources, Usage};

use super::{App, Container};
use crate::time::Time;

/// A program can report for its own container, so what it says is believed only this far.
const MOST_CORES: u64 = 1024;
const MOST_TIMES_ITS_MEMORY: u64 = 16;

/// CPU and memory, each times a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Amount {
    pub core_milliseconds: u64,
    pub mebibyte_milliseconds: u64,
}

impl Amount {
    fn each(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            core_milliseconds: combine(self.core_milliseconds, other.core_milliseconds),
            mebibyte_milliseconds: combine(self.mebibyte_milliseconds, other.mebibyte_milliseconds),
        }
    }

    fn share(self, part: u64, whole: u64) -> Self {
        self.each(self, |all, _| (u128::from(all) * u128::from(part) / u128::from(whole)) as u64)
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.each(other, u64::saturating_add)
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.each(other, u64::saturating_sub)
    }
}

impl From<Amount> for Usage {
    fn from(amount: Amount) -> Self {
        let memory_gib_seconds = (amount.mebibyte_milliseconds / 1024) as f64 / 1000.0;
        Self { core_seconds: amount.core_milliseconds as f64 / 1000.0, memory_gib_seconds }
    }
}

/// Usage up to the last change in what is held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    #[serde(flatten)]
    pub(crate) amount: Amount,
    until: Time,
}

impl Meter {
    pub(super) fn tick(&mut self, held: &Resources, now: Time) {
        *self = Self { amount: self.read(held, now), until: now.max(self.until) };
    }

    pub fn read(&self, held: &Resources, now: Time) -> Amount {
        let over = |amount: u64, unit: u128| (u128::from(amount) * now.since(self.until).as_millis() / unit) as u64;
        self.amount
            + Amount { core_milliseconds: over(held.cpu.0, 1000), mebibyte_milliseconds: over(held.memory.0, 1 << 20) }
    }
}

impl Container {
    /// Counts its peak memory for the time since the last report, and takes its CPU time as it is reported.
    pub(super) fn meter_use(&mut self, cpu_milliseconds: u64, now: Time) {
        let meter =
            self.used.get_or_insert(Meter { until: self.started_at.unwrap_or(self.placed_at), ..Meter::default() });
        let mut memory = self.peak_memory.unwrap_or_default();
        memory.0 = memory.0.min(self.resources.memory.0.saturating_mul(MOST_TIMES_ITS_MEMORY));
        meter.tick(&Resources::new(Cpu(0), memory), now);
        let possible = (now.since(self.placed_at).as_millis() as u64 + 1).saturating_mul(MOST_CORES);
        meter.amount.core_milliseconds = meter.amount.core_milliseconds.max(cpu_milliseconds.min(possible));
    }

    pub(super) fn amount_used(&self) -> Amount {
        self.used.unwrap_or_default().amount
    }
}

/// How much of an application's usage has been entered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    booked: Amount,
    used: Amount,
    until: Time,
    is_closed: bool,
}

/// What an application adds to one day's usage.
#[derive(Debug, Clone, PartialEq)]
pub struct UsageEntry {
    pub app: AppId,
    /// Counted from 1970, in UTC.
    pub day: u64,
    pub has_ended: bool,
    pub booked: Amount,
    pub used: Amount,
}

impl App {
    /// What it has held so far.
    pub fn usage(&self, now: Time) -> Amount {
        self.record.meter.read(&self.booked().size, now)
    }

    /// Heartbeats are not stored, so after a restart the ledger may know of more than the containers do.
    pub fn used(&self) -> Amount {
        let reported = self.containers().map(Container::amount_used).fold(self.record.used_by_unlisted, Add::add);
        reported.each(self.record.ledger.used, u64::max)
    }

    /// Enters what has not been entered, spread evenly over the time since the last entry.
    pub(super) fn enter_usage(&mut self, now: Time) -> Vec<UsageEntry> {
        let (earlier, end) = (self.record.ledger, self.record.ended_at.unwrap_or(now));
        let ledger =
            Ledger { booked: self.usage(now), used: self.used(), until: end, is_closed: self.state().is_final() };
        let (booked, used) = (ledger.booked - earlier.booked, ledger.used - earlier.used);
        if earlier.is_closed || !ledger.is_closed && booked.is_zero() && used.is_zero() {
            return Vec::new();
        }
        self.record.ledger = ledger;
        let (start, end) = (earlier.until.max(self.record.started_at.unwrap_or(end)).min(end).0, end.0);
        // The last millisecond counts too, so that the span is never empty.
        let before =
            |all: Amount, day: u64| all.share(Time::start_of(day).0.clamp(start, end + 1) - start, end + 1 - start);
        let entry = |day| UsageEntry {
            app: self.id,
            day,
            has_ended: ledger.is_closed && day == Time(end).day(),
            booked: before(booked, day + 1) - before(booked, day),
            used: before(used, day + 1) - before(used, day),
        };
        (Time(start).day()..=Time(end).day()).map(entry).collect()
    }
}
