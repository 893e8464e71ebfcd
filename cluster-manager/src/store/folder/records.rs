//! The durable copy of the state machine's records, in SQLite. Records are JSON; columns exist to be searched.

mod migrations;
mod search;

use std::path::Path;

use anyhow::Context;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde_json::to_string as json;
use stokehold_protocol::{AppId, Token, random_token};

use crate::cluster::{App, Cluster, Effects, Snapshot, Time};
use crate::sqlite;
pub use search::Filter;

/// Its name in the data folder.
pub const FILE: &str = "store.sqlite";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("cannot copy it: {0}")]
    Copy(#[from] std::io::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("it has format {found}, but this stoke knows formats up to {known}; run a later version")]
    Newer { found: usize, known: usize },
}

impl StoreError {
    /// Whether the disk is full or failing, so that the same write may succeed later.
    pub fn may_pass(&self) -> bool {
        let Self::Sqlite(error) = self else { return false };
        matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
    }
}

pub struct Store {
    connection: Connection,
}

impl Store {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let connection = migrations::open(path, migrations::MIGRATIONS);
        Ok(Self { connection: connection.with_context(|| format!("cannot open the store {}", path.display()))? })
    }

    /// Copies a store that is in use. Containers of the original mean nothing to the copy, so it gets another key.
    pub fn back_up(from: &Path, to: &Path) -> Result<(), StoreError> {
        copy(&sqlite::open(from)?, to)?;
        let mark =
            "DELETE FROM settings WHERE name = 'signing_key'; INSERT OR REPLACE INTO settings VALUES ('backup', '')";
        Ok(sqlite::open(to)?.execute_batch(mark)?)
    }

    /// Whether this is a backup that no manager has taken into use.
    pub fn is_backup(&self) -> Result<bool, StoreError> {
        Ok(self.connection.prepare("SELECT 1 FROM settings WHERE name = 'backup'")?.exists([])?)
    }

    pub fn take_into_use(&self) -> Result<(), StoreError> {
        Ok(self.connection.execute_batch("DELETE FROM settings WHERE name = 'backup'")?)
    }

    /// The key that signs containers' tokens, made at first use.
    pub fn signing_key(&self) -> Result<String, StoreError> {
        self.connection.execute("INSERT OR IGNORE INTO settings VALUES ('signing_key', ?)", [random_token()])?;
        Ok(self.connection.query_row("SELECT value FROM settings WHERE name = 'signing_key'", [], |row| row.get(0))?)
    }

    /// Writes every changed record in one transaction.
    pub fn save(&mut self, cluster: &Cluster, effects: &Effects) -> Result<(), StoreError> {
        if effects.apps.is_empty() && effects.nodes.is_empty() {
            return Ok(());
        }
        let transaction = self.connection.transaction()?;
        let execute = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        for app in effects.apps.iter().filter_map(|id| cluster.app(*id)) {
            let (id, state, record) = (key(app.id), app.state().as_str(), json(&app.record)?);
            if execute("UPDATE applications SET state = ?, record = ? WHERE id = ?", params![state, record, id])? == 0 {
                let (queue, name) = (app.queue_name(), app.name().to_lowercase());
                let values =
                    params![id, app.submission.owner, app.submission.idempotency_key, state, queue, name, record];
                execute(
                    "INSERT INTO applications (id, owner, idempotency_key, state, queue, lower_name, record) \
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                    values,
                )?;
                execute("INSERT INTO submissions VALUES (?, ?)", params![id, json(&*app.submission)?])?;
            }
        }
        for &id in &effects.containers {
            match cluster.container(id) {
                Some(container) => execute(
                    "INSERT OR REPLACE INTO containers VALUES (?, ?, ?)",
                    params![key(id.app), id.index, json(container)?],
                ),
                None => {
                    execute("DELETE FROM containers WHERE app = ? AND position = ?", params![key(id.app), id.index])
                }
            }?;
        }
        for queue in effects.queues.iter().map(|id| cluster.queue(*id)) {
            execute("INSERT OR REPLACE INTO queues VALUES (?, ?)", params![queue.name, json(&queue.meter)?])?;
        }
        for name in &effects.nodes {
            match cluster.node(name) {
                Some(node) => {
                    execute("INSERT OR REPLACE INTO nodes VALUES (?, ?)", params![name.as_str(), json(&node.record)?])
                }
                None => execute("DELETE FROM nodes WHERE name = ?", params![name.as_str()]),
            }?;
        }
        Ok(transaction.commit()?)
    }

    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let last = self.ids("SELECT seq FROM sqlite_sequence WHERE name = 'applications'", [])?;
        let unfinished =
            self.ids("SELECT id FROM applications WHERE state IN ('queued', 'starting', 'running')", [])?;
        Ok(Snapshot {
            last_app: last.first().map_or(0, |id| id.0),
            apps: unfinished.into_iter().filter_map(|id| self.app(id).transpose()).collect::<Result<_, _>>()?,
            nodes: self.records("SELECT json_array(name, json(record)) FROM nodes", [])?,
            meters: self.records("SELECT json_array(name, json(record)) FROM queues", [])?,
        })
    }

    pub fn app(&self, id: AppId) -> Result<Option<App>, StoreError> {
        let sql = "SELECT submissions.record, applications.record FROM applications JOIN submissions ON app = id \
                   WHERE id = ?";
        let row = self.connection.prepare_cached(sql)?.query_row([key(id)], |row| row.try_into()).optional()?;
        let Some((submission, record)): Option<(String, String)> = row else { return Ok(None) };
        let containers = self.records("SELECT record FROM containers WHERE app = ?", [key(id)])?;
        Ok(Some(App::new(id, serde_json::from_str(&submission)?, serde_json::from_str(&record)?, containers)))
    }

    pub fn app_with_key(&self, owner: &str, idempotency_key: &str) -> Result<Option<AppId>, StoreError> {
        let sql = "SELECT id FROM applications WHERE owner = ? AND idempotency_key = ?";
        Ok(self.ids(sql, [owner, idempotency_key])?.pop())
    }

    /// The applications that have ended, with when, latest first.
    pub fn finished(&self) -> Result<Vec<(AppId, Time)>, StoreError> {
        let sql = "SELECT id, ended_at FROM applications WHERE ended_at NOT NULL ORDER BY ended_at DESC";
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map([], |row| <(i64, i64)>::try_from(row))?;
        rows.map(|row| Ok(row.map(|(id, at)| (AppId(id as u64), Time(at as u64)))?)).collect()
    }

    pub fn remove(&mut self, ids: &[AppId]) -> Result<(), StoreError> {
        let transaction = self.connection.transaction()?;
        for id in ids {
            transaction.prepare_cached("DELETE FROM applications WHERE id = ?")?.execute([key(*id)])?;
        }
        Ok(transaction.commit()?)
    }

    /// The named tokens, each with its hash.
    pub fn tokens(&self) -> Result<Vec<(String, Token)>, StoreError> {
        self.records("SELECT json_array(hash, json(record)) FROM tokens ORDER BY name", [])
    }

    /// `false` means that the name is taken.
    pub fn add_token(&self, hash: &str, token: &Token) -> Result<bool, StoreError> {
        let values = params![token.name, hash, json(token)?];
        Ok(self.connection.execute("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?)", values)? == 1)
    }

    /// Returns its hash, if there was such a token.
    pub fn remove_token(&self, name: &str) -> Result<Option<String>, StoreError> {
        Ok(self.records("DELETE FROM tokens WHERE name = ? RETURNING json_quote(hash)", [name])?.pop())
    }

    fn ids(&self, sql: &str, values: impl Params) -> Result<Vec<AppId>, StoreError> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(values, |row| Ok(AppId(row.get::<_, i64>(0)? as u64)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn records<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, StoreError> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(values, |row| row.get::<_, String>(0))?;
        rows.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
    }
}

fn key(id: AppId) -> i64 {
    id.0 as i64
}

/// Writes what a store holds at one instant to another file, whole or not at all.
fn copy(from: &Connection, to: &Path) -> Result<(), StoreError> {
    let file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    from.execute("VACUUM INTO ?", [file.path().to_string_lossy()])?;
    file.as_file().sync_all()?;
    Ok(file.persist(to).map(drop).map_err(std::io::Error::from)?)
}
