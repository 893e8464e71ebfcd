//! One schedule: which of its times have come, and what became of each.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{AppId, Overlap, Run, RunOutcome, ScheduleRequest, SpecError, Trigger};

use super::Calendar;
use crate::books::Declaration;
use crate::time::Time;

const DEFAULT_CATCH_UP: Duration = Duration::from_secs(3600);
/// A due time that is noticed within this long is on time.
const PUNCTUAL: Duration = Duration::from_secs(1);
/// The least `catchUp`, so that a busy manager misses nothing.
const LEAST_CATCH_UP: Duration = Duration::from_secs(5);
pub const MAX_WAITING: usize = 1000;
const RUNS_KEPT: usize = 50;
const KEYS_KEPT: usize = 20;

/// What its owner has said.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub request: ScheduleRequest,
    pub owner: String,
    /// Where a run would have gone when this was said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub object: Option<Declaration>,
}

impl Definition {
    pub fn calendar(&self) -> Result<Calendar, SpecError> {
        Calendar::new(&self.request.cron, self.request.time_zone.as_deref())
    }

    /// A blank one is UTC.
    pub fn time_zone(&self) -> &str {
        self.request.time_zone.as_deref().map(str::trim).filter(|zone| !zone.is_empty()).unwrap_or("UTC")
    }

    /// The queue whose roles apply to it.
    pub fn queue(&self) -> Option<&str> {
        self.queue.as_deref().or(self.request.spec.queue.as_deref())
    }

    pub fn overlap(&self) -> Overlap {
        self.request.overlap.unwrap_or(Overlap::Allow)
    }

    pub fn catch_up(&self) -> Duration {
        self.request.catch_up.map_or(DEFAULT_CATCH_UP, |span| span.0)
    }
}

/// The part of a schedule that changes as it runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub paused: bool,
    pub next: Option<Time>,
    /// The latest due time that has come. None up to it can come again, whatever a clock or an edit says.
    latest: Time,
    pub waiting: VecDeque<Due>,
    last_number: u64,
    /// Its applications that have not ended.
    pub active: BTreeSet<AppId>,
    /// Latest first.
    pub runs: VecDeque<Run>,
    /// The idempotency keys of the latest requests for runs.
    keys: VecDeque<String>,
}

/// A run that is due, and has not been submitted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Due {
    pub number: u64,
    pub at: Time,
    pub trigger: Trigger,
}

pub struct Schedule {
    pub definition: Arc<Definition>,
    pub progress: Progress,
    /// Absent if this version cannot read what another has stored.
    pub(super) calendar: Option<Calendar>,
}

impl Schedule {
    pub fn new(definition: Definition, progress: Progress) -> Self {
        Self { calendar: definition.calendar().ok(), definition: definition.into(), progress }
    }

    /// The runs that may be submitted now.
    pub fn ready(&self) -> impl Iterator<Item = &Due> {
        let most = match self.definition.overlap() {
            Overlap::Allow => usize::MAX,
            _ => self.progress.active.is_empty().into(),
        };
        self.progress.waiting.iter().take(most)
    }

    /// Goes on from now, and makes nothing up.
    pub(super) fn start_over(&mut self, now: Time) {
        let calendar = self.calendar.as_ref().filter(|_| !self.progress.paused);
        self.progress.next = calendar.and_then(|calendar| calendar.after(now.max(self.progress.latest)));
    }

    pub(super) fn pause(&mut self, paused: bool, now: Time) {
        if std::mem::replace(&mut self.progress.paused, paused) != paused {
            self.drop_waiting(RunOutcome::Skipped, "the schedule was paused", |due| {
                paused && due.trigger == Trigger::Cron
            });
            self.start_over(now);
        }
    }

    /// Takes the times that have come, though no more than fit one turn. Returns the applications to cancel.
    pub(super) fn fire(&mut self, now: Time) -> BTreeSet<AppId> {
        let window = self.definition.catch_up().max(LEAST_CATCH_UP);
        if self.progress.next.is_some_and(|next| now.since(next) > window) {
            self.miss_until(Time(now.0 - window.as_millis() as u64), "passed while no manager ran");
        }
        let mut replaced = BTreeSet::new();
        for _ in 0..MAX_WAITING {
            let Some(at) = self.progress.next.filter(|next| *next <= now) else { break };
            (self.progress.latest, self.progress.next) = (at, self.calendar.as_ref().and_then(|it| it.after(at)));
            match (self.definition.overlap(), self.progress.active.first()) {
                // After an outage, what still counts as running may have ended long before a time that is made up.
                (Overlap::Skip, Some(earlier)) if now.since(at) <= PUNCTUAL => {
                    let due = Due { number: 0, at, trigger: Trigger::Cron };
                    self.note(due, RunOutcome::Skipped, None, Some(format!("{earlier} had not ended")));
                    continue;
                }
                (Overlap::Replace, _) => {
                    self.drop_waiting(RunOutcome::Skipped, "a later time came first", |due| {
                        due.trigger == Trigger::Cron
                    });
                    replaced.clone_from(&self.progress.active);
                }
                _ => {}
            }
            self.add(at, Trigger::Cron);
            if self.progress.waiting.len() > MAX_WAITING {
                let oldest = self.progress.waiting.iter().find(|due| due.trigger == Trigger::Cron).copied();
                self.drop_waiting(RunOutcome::Missed, "1,000 other runs were waiting", |due| Some(*due) == oldest);
            }
        }
        replaced
    }

    /// Gives up the due times before `end`, as one entry.
    pub(super) fn miss_until(&mut self, end: Time, why: &str) {
        let Some((first, calendar)) = self.progress.next.filter(|next| *next < end).zip(self.calendar.as_ref()) else {
            return;
        };
        let missed = Vec::from_iter(calendar.from(first).take_while(|due| *due < end).take(MAX_WAITING));
        self.progress.next = calendar.from(end).next();
        let reason = match missed[..] {
            [] | [_] => format!("it {why}"),
            [.., last] if missed.len() < MAX_WAITING => {
                format!("{} due times, up to {}, {why}", missed.len(), last.timestamp())
            }
            _ => format!("all due times before {} {why}", end.timestamp()),
        };
        self.note(Due { number: 0, at: first, trigger: Trigger::Cron }, RunOutcome::Missed, None, Some(reason));
    }

    pub(super) fn add(&mut self, at: Time, trigger: Trigger) {
        self.progress.last_number += 1;
        self.progress.waiting.push_back(Due { number: self.progress.last_number, at, trigger });
    }

    pub fn has_seen(&self, key: Option<&String>) -> bool {
        key.is_some_and(|key| self.progress.keys.contains(key))
    }

    pub(super) fn remember(&mut self, key: Option<String>) {
        key.into_iter().for_each(|key| self.progress.keys.push_front(key));
        self.progress.keys.truncate(KEYS_KEPT);
    }

    pub(super) fn drop_waiting(&mut self, outcome: RunOutcome, why: &str, which: impl Fn(&Due) -> bool) {
        for due in Vec::from_iter(self.progress.waiting.iter().copied().filter(which)) {
            self.note(due, outcome, None, Some(why.to_owned()));
        }
    }

    /// Settles a due time.
    pub(super) fn note(&mut self, due: Due, outcome: RunOutcome, application: Option<AppId>, reason: Option<String>) {
        let Progress { waiting, active, runs, .. } = &mut self.progress;
        waiting.retain(|other| other.number != due.number);
        active.extend(application);
        let (scheduled_at, trigger) = (due.at.timestamp(), due.trigger);
        runs.push_front(Run { scheduled_at, trigger, outcome, application, state: None, reason });
        // The latest miss stays in sight, or the times that are made up after it would push it out at once.
        if runs.len() > RUNS_KEPT {
            let spared = runs.iter().position(|run| run.outcome == RunOutcome::Missed);
            runs.remove(if spared == Some(RUNS_KEPT) { RUNS_KEPT - 1 } else { RUNS_KEPT });
        }
    }
}
