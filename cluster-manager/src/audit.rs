//! Reading the audit trail, and adding what is no change of the cluster's state: refusals, backups and the settings.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use stokehold_manager_core::Time;
use stokehold_protocol::quoting::without_values;
use stokehold_protocol::{AuditAction, AuditEntry};
use tokio::sync::watch;

use crate::config::Settings;
use crate::control::now;
use crate::store::{AuditFilter, Part, Place, Reach, Records, StoreResult};

/// The actor of a change in the settings. The manager cannot know who wrote the file.
pub const SETTINGS_FILE: &str = "the settings file";

const WINDOW: Duration = Duration::from_secs(60);
/// How many different refusals of one caller are stored in a window, and how many of all strangers together.
const REFUSALS_OF_ONE: usize = 30;
const REFUSALS_OF_STRANGERS: usize = 5;

pub struct Trail {
    records: Part<Records>,
    refusals: Mutex<Refusals>,
}

/// Those stored since a window began, by actor. A caller that keeps being refused must not fill the store.
#[derive(Default)]
struct Refusals {
    since: Time,
    stored: HashMap<Option<String>, HashSet<(String, Option<String>)>>,
}

impl Refusals {
    /// The entry as it is to be stored, if it is.
    fn admit(&mut self, mut entry: AuditEntry) -> Option<AuditEntry> {
        if Time::from(entry.at).since(self.since) >= WINDOW {
            *self = Self { since: entry.at.into(), ..Self::default() };
        }
        entry.detail = entry.detail.as_deref().map(without_values);
        let most = if entry.actor.is_some() { REFUSALS_OF_ONE } else { REFUSALS_OF_STRANGERS };
        let stored = self.stored.entry(entry.actor.clone()).or_default();
        if stored.len() == most || !stored.insert((entry.target.clone(), entry.detail.clone())) {
            return None;
        }
        if stored.len() == most {
            entry.detail = entry.detail.map(|why| format!("{why} (further refusals in this minute are not recorded)"));
        }
        Some(entry)
    }
}

impl Trail {
    pub fn new(records: Part<Records>) -> Self {
        Self { records, refusals: Mutex::default() }
    }

    /// If the store cannot take the entry, the manager's log gets it.
    pub async fn note(&self, entry: AuditEntry) {
        let entry = match entry.action {
            AuditAction::Refusal => self.refusals.lock().unwrap_or_else(PoisonError::into_inner).admit(entry),
            _ => Some(entry),
        };
        let Some(entry) = entry else { return };
        if let (Err(error), entry) = self.records.call(|records| (records.note(&entry), entry)).await {
            tracing::warn!("the audit trail cannot take {entry:?}: {error}");
        }
    }

    pub async fn list(
        &self,
        reach: Reach,
        filter: AuditFilter,
        after: Option<u64>,
        limit: u32,
    ) -> StoreResult<Vec<AuditEntry>> {
        self.records.call(move |records| records.audit(&reach, &filter, after, limit)).await
    }

    pub async fn place(&self, reach: Reach, filter: AuditFilter, after: Option<u64>, limit: u32) -> StoreResult<Place> {
        self.records.call(move |records| records.audit_place(&reach, &filter, after, limit)).await
    }

    /// Notes each change of the settings, also one that was made while no manager ran.
    pub async fn follow(&self, mut settings: watch::Receiver<Settings>) -> ! {
        let mut last_error = None;
        loop {
            let (config, error) = {
                let current = settings.borrow_and_update();
                (current.config.clone(), current.error.clone())
            };
            let entry = |action| AuditEntry::new(now().timestamp(), SETTINGS_FILE, action, "settings");
            if let Some(why) = error.as_ref().filter(|_| error != last_error) {
                self.note(entry(AuditAction::Refusal).with_detail(why)).await;
            }
            last_error = error;
            let change = entry(AuditAction::ChangeSettings);
            match self.records.call(move |records| records.note_settings(&config.sections, change)).await {
                Ok(()) if settings.changed().await.is_ok() => {}
                _ => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_is_cut_short_and_hides_nobody_elses() {
        let mut refusals = Refusals::default();
        let mut refuse = |second: u64, actor: Option<&str>, target: usize| {
            let entry = AuditEntry::new(Time(1000 * second).timestamp(), "", AuditAction::Refusal, target);
            refusals.admit(AuditEntry { actor: actor.map(str::to_owned), ..entry.with_detail("no") })?.detail
        };
        let stored = Vec::from_iter((0..100).filter_map(|target| refuse(100, None, target / 2)));
        assert_eq!(stored, ["no", "no", "no", "no", "no (further refusals in this minute are not recorded)"]);
        assert_eq!([refuse(159, Some("ann"), 0), refuse(159, None, 99)], [Some("no".into()), None]);
        assert_eq!(refuse(160, None, 0), Some("no".into()));
    }
}
