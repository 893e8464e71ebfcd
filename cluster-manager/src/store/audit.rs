//! The audit trail. An entry is stored in the same transaction as what it tells of.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde::Deserialize;
use stokehold_manager_core::{App, Time};
use stokehold_protocol::{AuditAction, AuditEntry};

use super::records::{remove_setting, setting, setting_or};
use super::search::Rows;
use super::sql::{Lane, Statement, values};
use super::{Place, Reach, Records, StoreResult};

pub(super) const COLUMNS: &str = "id, at, actor, action, target, queue, detail";
pub(super) const ADD_ENTRY: &str = "INSERT INTO audit VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
/// The setting that holds a hash of each section of the settings file, as it was last seen.
const SECTIONS: &str = "settings_sections";
/// Anybody can have a refusal stored, with a path of their choice.
const TARGET_CHARS: usize = 300;
const DETAIL_CHARS: usize = 1200;

/// What an entry must match. Empty text matches all.
#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<AuditAction>,
    /// An application's id, or the name of a node, token or schedule.
    pub target: Option<String>,
    /// Its queue, or one above that.
    pub queue: Option<String>,
    /// The earliest instant.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
}

impl AuditFilter {
    fn rows(&self, reach: &Reach) -> Rows {
        let mut rows = Rows::of("audit", reach, "actor");
        rows.with_text("actor", &self.actor);
        rows.with_text("action", &self.action.map(|action| action.to_string()));
        rows.with_text("target", &self.target);
        rows.within(&self.queue);
        self.since.into_iter().for_each(|since| rows.and(|with| format!("at >= {}", with.bind(Time::from(since).0))));
        rows
    }
}

pub(super) fn submission_of(app: &App) -> AuditEntry {
    let (origin, name) = (&app.submission.origin, app.name());
    let detail = match (origin.rerun_of, &origin.schedule, &origin.object) {
        (Some(earlier), ..) => format!("{name}, as a rerun of {earlier}"),
        (_, Some(schedule), _) => format!("{name}, by the schedule {schedule}"),
        (.., Some(object)) => format!("{name}, for its {}", object.kind),
        _ if origin.is_connect_server => format!("{name}, through the gateway"),
        _ => name.to_owned(),
    };
    let actor = origin.rerun_by.as_ref().unwrap_or(&app.submission.owner);
    about(app, app.record.submitted_at, actor, AuditAction::Submit).with_detail(detail)
}

pub(super) fn cancellation_of(app: &App, at: Time) -> Option<AuditEntry> {
    let detail = format!("{}, of {}", app.name(), app.submission.owner);
    Some(about(app, at, app.record.cancelled_by.as_ref()?, AuditAction::Cancel).with_detail(detail))
}

fn about(app: &App, at: Time, actor: &str, action: AuditAction) -> AuditEntry {
    AuditEntry { queue: Some(app.queue_name().to_owned()), ..AuditEntry::new(at.timestamp(), actor, action, app.id) }
}

impl Records {
    /// The statement that adds an entry. Ids follow the clock, so none comes again even if retention removes them all.
    pub(super) fn entry(&self, entry: &AuditEntry) -> Statement<'static> {
        let (at, cut) = (Time::from(entry.at).0, |text: &str, most| String::from_iter(text.chars().take(most)));
        self.last_entry.fetch_max(at * 1000, Ordering::Relaxed);
        let id = self.last_entry.fetch_add(1, Ordering::Relaxed) + 1;
        let actor = entry.actor.as_deref().map(|actor| cut(actor, TARGET_CHARS));
        let (target, detail) =
            (cut(&entry.target, TARGET_CHARS), entry.detail.as_deref().map(|it| cut(it, DETAIL_CHARS)));
        (ADD_ENTRY, values![id, at, actor, entry.action.as_str(), target, entry.queue.as_deref(), detail])
    }

    /// For what changes nothing else in the store.
    pub fn note(&self, entry: &AuditEntry) -> StoreResult<()> {
        self.commit(Lane::Requests, vec![self.entry(entry)])
    }

    /// Adds an entry if the sections of the settings file are not those that were last noted.
    pub fn note_settings(&self, sections: &BTreeMap<String, String>, entry: AuditEntry) -> StoreResult<()> {
        let noted = setting(&*self.database.read(Lane::Requests)?, SECTIONS)?;
        let noted: BTreeMap<String, String> = serde_json::from_str(noted.as_deref().unwrap_or("{}"))?;
        let gone = noted.keys().filter(|name| !sections.contains_key(*name)).map(|name| format!("removed {name}"));
        let others = sections.iter().filter_map(|(name, hash)| match noted.get(name) {
            None => Some(format!("added {name}")),
            Some(earlier) => (earlier != hash).then(|| format!("changed {name}")),
        });
        let changes = Vec::from_iter(others.chain(gone));
        if changes.is_empty() {
            return Ok(());
        }
        let session = self.database.write(Lane::Requests)?;
        session.run(vec![remove_setting(SECTIONS), self.entry(&entry.with_detail(changes.join(", ")))])?;
        setting_or(&*session, SECTIONS, serde_json::to_string(sections)?)?;
        session.commit()
    }

    /// The newest entries that are older than `after`.
    pub fn audit(
        &self,
        reach: &Reach,
        filter: &AuditFilter,
        after: Option<u64>,
        limit: u32,
    ) -> StoreResult<Vec<AuditEntry>> {
        let (sql, with) = filter.rows(reach).newest(COLUMNS, after, limit);
        self.database.read(Lane::Requests)?.rows(&sql, with.0, |row| {
            Ok(AuditEntry {
                id: row.take()?,
                at: Time(row.take()?).timestamp(),
                actor: row.take()?,
                action: serde_json::from_value(row.take::<String>()?.into())?,
                target: row.take()?,
                queue: row.take()?,
                detail: row.take()?,
            })
        })
    }

    pub fn audit_place(
        &self,
        reach: &Reach,
        filter: &AuditFilter,
        after: Option<u64>,
        limit: u32,
    ) -> StoreResult<Place> {
        filter.rows(reach).place(&*self.database.read(Lane::Requests)?, after, limit, |id| id.to_string())
    }

    pub fn trim_audit(&self, before: Time) -> StoreResult<()> {
        self.trim("audit", "at", before.0)
    }

    /// Deletes the rows in which a column is below some value. It takes the writer only if there are any.
    pub(super) fn trim(&self, table: &str, column: &str, least: u64) -> StoreResult<()> {
        let rows = format!("FROM {table} WHERE {column} < ?1");
        let first = self
            .database
            .read(Lane::Requests)?
            .cell::<u64>(&format!("SELECT {column} {rows} LIMIT 1"), values![least])?;
        first.map_or(Ok(()), |_| self.commit(Lane::Bulk, vec![(&format!("DELETE {rows}"), values![least])]))
    }
}
