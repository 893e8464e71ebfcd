//! The state machine's notion of time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch, on a clock that never runs backwards within one process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    const DAY: u64 = 86_400_000;

    /// How many days, in UTC, have passed since the epoch.
    pub fn day(self) -> u64 {
        self.0 / Self::DAY
    }

    pub fn start_of(day: u64) -> Self {
        Self(day * Self::DAY)
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0 as i64).unwrap_or(Timestamp::MAX)
    }
}

/// Times before 1970 become its first instant.
impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond().try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// At most one deadline for each key.
pub struct Timers<K> {
    by_key: BTreeMap<K, Time>,
    by_time: BTreeSet<(Time, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    pub fn set(&mut self, key: K, deadline: Time) {
        self.cancel(&key);
        self.by_key.insert(key.clone(), deadline);
        self.by_time.insert((deadline, key));
    }

    pub fn cancel(&mut self, key: &K) {
        if let Some((key, deadline)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(deadline, key));
        }
    }

    pub fn postpone(&mut self, by: Duration, which: impl Fn(&K) -> bool) {
        let moved: Vec<_> = self.by_time.iter().filter(|(_, key)| which(key)).cloned().collect();
        moved.into_iter().for_each(|(deadline, key)| self.set(key, deadline + by));
    }

    pub fn is_set(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        let (_, key) = self.by_time.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.cancel(&key);
        Some(key)
    }
}
