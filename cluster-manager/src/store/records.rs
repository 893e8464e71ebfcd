//! The durable copy of the state machine's records. Records are JSON; columns exist to be searched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{from_str, to_string as json};
use stokehold_manager_core::{App, Changed, Cluster, Schedule, Snapshot, Time};
use stokehold_protocol::{AppId, AuditEntry, random_token};

use super::sql::{Database, Lane, Session, Statement, Value, values};
use super::{Delivery, StoreResult, audit, tokens, usage};

const ADD_APP: &str = "INSERT INTO applications (id, owner, idempotency_key, state, queue, lower_name, record) \
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
const ADD_SUBMISSION: &str = "INSERT INTO submissions VALUES (?1, ?2)";
const PUT_CONTAINER: &str =
    "INSERT INTO containers VALUES (?1, ?2, ?3) ON CONFLICT (app, position) DO UPDATE SET record = excluded.record";
const PUT_NODE: &str = "INSERT INTO nodes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
const PUT_QUEUE: &str = "INSERT INTO queues VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET record = excluded.record";
const ADD_LABEL: &str = "INSERT INTO labels VALUES (?1, ?2, ?3)";
const PUT_SCHEDULE: &str = "INSERT INTO schedules VALUES (?1, ?2, ?3) \
                            ON CONFLICT (name) DO UPDATE SET definition = excluded.definition, progress = excluded.progress";
const ADD_DELIVERY: &str = "INSERT INTO deliveries VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
const ADD_SETTING: &str = "INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO NOTHING";

/// Each table with its columns, and the statement that takes a row of those.
const TABLES: [(&str, &str, &str); 13] = [
    ("settings", "name, value", ADD_SETTING),
    ("applications", "id, owner, idempotency_key, state, queue, lower_name, record", ADD_APP),
    ("submissions", "app, record", ADD_SUBMISSION),
    ("containers", "app, position, record", PUT_CONTAINER),
    ("nodes", "name, record", PUT_NODE),
    ("queues", "name, record", PUT_QUEUE),
    ("tokens", "name, hash, record", tokens::ADD_TOKEN),
    ("sessions", "hash, token, signed_in_at, expires_at", tokens::ADD_SESSION),
    ("labels", "app, name, value", ADD_LABEL),
    ("audit", audit::COLUMNS, audit::ADD_ENTRY),
    ("usage", usage::COLUMNS, usage::ADD_USAGE),
    ("schedules", "name, definition, progress", PUT_SCHEDULE),
    ("deliveries", "app, due, record", ADD_DELIVERY),
];

/// The settings, which are single values by name.
pub(super) const SIGNING_KEY: &str = "signing_key";
const BACKUP: &str = "backup";

/// The control loop calls the first five methods, and no call of the others keeps it waiting for long.
pub struct Records {
    pub(super) database: Arc<dyn Database>,
    /// An application with a higher id is not stored yet.
    last_app: AtomicU64,
    pub(super) last_entry: AtomicU64,
}

impl Records {
    pub(super) fn new(database: Arc<dyn Database>) -> Self {
        Self { database, last_app: AtomicU64::new(0), last_entry: AtomicU64::new(0) }
    }

    /// Call it before [`save`](Self::save).
    pub fn snapshot(&self) -> StoreResult<Snapshot> {
        let session = self.database.read(Lane::Control)?;
        let last_app = last_app(&*session, self.database.sequences())?;
        self.last_app.store(last_app, Ordering::Relaxed);
        let last_entry = session.cell("SELECT id FROM audit ORDER BY id DESC LIMIT 1", values![])?;
        self.last_entry.fetch_max(last_entry.unwrap_or(0), Ordering::Relaxed);
        let schedules = session.rows("SELECT name, definition, progress FROM schedules", values![], |row| {
            Ok((row.take()?, Schedule::new(row.json()?, row.json()?)))
        })?;
        Ok(Snapshot {
            last_app,
            schedules: schedules.into_iter().collect(),
            apps: apps(&*session, "state IN ('queued', 'starting', 'running')", values![])?,
            nodes: session.rows("SELECT name, record FROM nodes", values![], |row| {
                Ok((serde_json::from_value(row.take::<String>()?.into())?, row.json()?))
            })?,
            meters: session.rows("SELECT name, record FROM queues", values![], |row| Ok((row.take()?, row.json()?)))?,
        })
    }

    /// Writes every changed record, durably and in one transaction. The audit trail gets the `deeds` that led to that,
    /// and an entry for each submission and cancellation.
    pub fn save(&self, cluster: &Cluster, changed: &Changed, deeds: &[AuditEntry]) -> StoreResult<()> {
        if changed.apps.is_empty() && changed.nodes.is_empty() && changed.schedules.is_empty() && deeds.is_empty() {
            return Ok(());
        }
        let last_app = self.last_app.load(Ordering::Relaxed);
        let mut statements = Vec::from_iter(deeds.iter().map(|deed| self.entry(deed)));
        for app in changed.apps.iter().filter_map(|id| cluster.app(*id)) {
            let (id, state, record) = (app.id, app.state().as_str(), json(&app.record)?);
            if id.0 <= last_app {
                let sql = "UPDATE applications SET state = ?1, record = ?2 WHERE id = ?3";
                statements.push((sql, values![state, record, id]));
                continue;
            }
            let (owner, key) = (app.submission.owner.as_str(), app.submission.idempotency_key.as_deref());
            let (queue, name) = (app.queue_name(), app.name().to_lowercase());
            statements.push((ADD_APP, values![id, owner, key, state, queue, name, record]));
            statements.push((ADD_SUBMISSION, values![id, json(&*app.submission)?]));
            let labels = app.spec().labels.iter();
            statements.extend(labels.map(|(name, value)| (ADD_LABEL, values![id, name.as_str(), value.as_str()])));
            statements.push(self.entry(&audit::submission_of(app)));
        }
        let cancelled = changed.cancelled.iter().filter_map(|(id, at)| audit::cancellation_of(cluster.app(*id)?, *at));
        statements.extend(cancelled.map(|entry| self.entry(&entry)));
        for (entry, app) in changed.usage.iter().filter_map(|entry| Some((entry, cluster.app(entry.app)?))) {
            statements.push(usage::addition(app, entry)?);
        }
        let ended = changed.apps.iter().filter_map(|id| cluster.app(*id)).filter(|app| app.state().is_final());
        for app in ended.filter(|app| app.spec().webhook.is_some()) {
            statements.push((ADD_DELIVERY, values![app.id, 0_u64, json(&Delivery::default())?]));
        }
        for (name, is_redefined) in &changed.schedules {
            let name = name.as_str();
            statements.push(match cluster.timetable().schedules().get(name) {
                Some(it) if *is_redefined => (PUT_SCHEDULE, values![name, json(&it.definition)?, json(&it.progress)?]),
                Some(it) => ("UPDATE schedules SET progress = ?2 WHERE name = ?1", values![name, json(&it.progress)?]),
                None => ("DELETE FROM schedules WHERE name = ?1", values![name]),
            });
        }
        for &id in &changed.containers {
            statements.push(match cluster.container(id) {
                Some(container) => (PUT_CONTAINER, values![id.app, id.index, json(container)?]),
                None => ("DELETE FROM containers WHERE app = ?1 AND position = ?2", values![id.app, id.index]),
            });
        }
        for queue in changed.queues.iter().map(|id| cluster.queue(*id)) {
            statements.push((PUT_QUEUE, values![queue.name.as_str(), json(&queue.meter)?]));
        }
        for name in &changed.nodes {
            statements.push(match cluster.node(name) {
                Some(node) => (PUT_NODE, values![name.as_str(), json(&node.record)?]),
                None => ("DELETE FROM nodes WHERE name = ?1", values![name.as_str()]),
            });
        }
        self.commit(Lane::Control, statements)?;
        self.last_app.fetch_max(changed.apps.iter().map(|id| id.0).max().unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }

    pub fn app_with_key(&self, owner: &str, idempotency_key: &str) -> StoreResult<Option<App>> {
        let session = self.database.read(Lane::Control)?;
        Ok(apps(&*session, "owner = ?1 AND idempotency_key = ?2", values![owner, idempotency_key])?.pop())
    }

    /// Whether this is a backup that no manager has taken into use.
    pub fn is_backup(&self) -> StoreResult<bool> {
        Ok(setting(&*self.database.read(Lane::Control)?, BACKUP)?.is_some())
    }

    pub fn take_into_use(&self) -> StoreResult<()> {
        self.commit(Lane::Control, vec![remove_setting(BACKUP)])
    }

    pub fn app(&self, id: AppId) -> StoreResult<Option<App>> {
        Ok(apps(&*self.database.read(Lane::Requests)?, "id = ?1", values![id])?.pop())
    }

    /// The applications that have ended, with when, latest first.
    pub fn finished(&self) -> StoreResult<Vec<(AppId, Time)>> {
        let sql = "SELECT id, ended_at FROM applications WHERE ended_at IS NOT NULL ORDER BY ended_at DESC";
        self.database.read(Lane::Requests)?.rows(sql, values![], |row| Ok((row.take()?, Time(row.take()?))))
    }

    pub fn remove(&self, ids: &[AppId]) -> StoreResult<()> {
        self.commit(Lane::Bulk, ids.iter().map(|id| ("DELETE FROM applications WHERE id = ?1", values![*id])).collect())
    }

    /// The key that signs containers' tokens, made at first use.
    pub fn signing_key(&self) -> StoreResult<String> {
        let session = self.database.write(Lane::Control)?;
        let key = setting_or(&*session, SIGNING_KEY, random_token())?;
        session.commit().map(|()| key)
    }

    pub(super) fn commit(&self, lane: Lane, statements: Vec<Statement>) -> StoreResult<()> {
        let session = self.database.write(lane)?;
        session.run(statements)?;
        session.commit()
    }
}

/// Reads whole applications in one statement, and so at one instant.
fn apps(session: &dyn Session, condition: &str, values: Vec<Value>) -> StoreResult<Vec<App>> {
    let sql = format!(
        "SELECT id, CAST(-1 AS BIGINT), submissions.record, applications.record FROM applications JOIN submissions ON app = id \
         WHERE {condition} UNION ALL \
         SELECT id, position, containers.record, NULL FROM applications JOIN containers ON app = id WHERE {condition} \
         ORDER BY 1, 2"
    );
    let mut found = BTreeMap::new();
    session.each(&sql, values, &mut |mut row| {
        let (id, _, text, record): (AppId, i64, String, Option<String>) =
            (row.take()?, row.take()?, row.take()?, row.take()?);
        if let Some(record) = record {
            found.insert(id, (from_str(&text)?, from_str(&record)?, Vec::new()));
        } else if let Some((.., containers)) = found.get_mut(&id) {
            containers.push(from_str(&text)?);
        }
        Ok(())
    })?;
    Ok(found.into_iter().map(|(id, (submission, record, all))| App::new(id, submission, record, all)).collect())
}

fn last_app(session: &dyn Session, sequences: &str) -> StoreResult<u64> {
    Ok(session.cell(&format!("SELECT seq FROM {sequences} WHERE name = 'applications'"), values![])?.unwrap_or(0))
}

pub(super) fn setting(session: &dyn Session, name: &str) -> StoreResult<Option<String>> {
    session.cell("SELECT value FROM settings WHERE name = ?1", values![name])
}

/// A setting's value, which is `first` if it had none.
pub(super) fn setting_or(session: &dyn Session, name: &str, first: String) -> StoreResult<String> {
    session.run(vec![(ADD_SETTING, values![name, first.as_str()])])?;
    Ok(setting(session, name)?.unwrap_or(first))
}

pub(super) fn remove_setting(name: &str) -> Statement<'static> {
    ("DELETE FROM settings WHERE name = ?1", values![name])
}

/// Turns a copy into a backup. Containers of the original mean nothing to it, so it will get another key.
/// It has no sessions, since those may have been ended by the time that it is restored.
pub(super) fn mark_as_backup(copy: &dyn Session) -> StoreResult<()> {
    copy.run(vec![remove_setting(SIGNING_KEY), (ADD_SETTING, values![BACKUP, ""]), ("DELETE FROM sessions", values![])])
}

/// Copies all records into a store that has none. Each session comes with its [`Database::sequences`].
pub(super) fn copy(from: (&dyn Session, &str), to: (&dyn Session, &str)) -> StoreResult<()> {
    for (table, columns, insert) in TABLES {
        to.0.copy(insert, from.0, (&format!("SELECT {columns} FROM {table}"), values![]))?;
    }
    to.0.run(vec![
        (&format!("DELETE FROM {} WHERE name = 'applications'", to.1), values![]),
        (&format!("INSERT INTO {} VALUES ('applications', ?1)", to.1), values![last_app(from.0, from.1)?]),
    ])
}
