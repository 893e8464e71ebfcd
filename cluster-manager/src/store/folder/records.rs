//! The durable copy of the state machine's records, in SQLite. Records are JSON; columns exist to be searched.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use serde::de::DeserializeOwned;
use serde_json::to_string as json;
use stokehold_manager_core::{App, Changed, Cluster, Snapshot, Time};
use stokehold_protocol::{AppId, AppState, Token, random_token};

use super::{migrations, sqlite};
use crate::store::{Filter, Records, StoreResult, given};

pub struct SqliteRecords {
    /// For every write, and for the control loop's own reads.
    writer: Mutex<Connection>,
    /// For the reads that may be slow. It sees only what is committed, and never keeps the writer waiting.
    reader: Mutex<Connection>,
}

impl SqliteRecords {
    pub fn open(path: &Path) -> StoreResult<Self> {
        Ok(Self { writer: migrations::open(path, migrations::MIGRATIONS)?.into(), reader: sqlite::open(path)?.into() })
    }
}

/// Copies a store that is in use. Containers of the original mean nothing to the copy, so it gets another key.
pub fn back_up(from: &Path, to: &Path) -> StoreResult<()> {
    sqlite::copy(&sqlite::open(from)?, to)?;
    let mark = "DELETE FROM settings WHERE name = 'signing_key'; INSERT OR REPLACE INTO settings VALUES ('backup', '')";
    Ok(sqlite::open(to)?.execute_batch(mark)?)
}

impl Records for SqliteRecords {
    fn is_backup(&self) -> StoreResult<bool> {
        Ok(lock(&self.writer).prepare("SELECT 1 FROM settings WHERE name = 'backup'")?.exists([])?)
    }

    fn take_into_use(&self) -> StoreResult<()> {
        Ok(lock(&self.writer).execute_batch("DELETE FROM settings WHERE name = 'backup'")?)
    }

    fn signing_key(&self) -> StoreResult<String> {
        lock(&self.writer).execute("INSERT OR IGNORE INTO settings VALUES ('signing_key', ?)", [random_token()])?;
        Ok(lock(&self.writer)
            .query_row("SELECT value FROM settings WHERE name = 'signing_key'", [], |row| row.get(0))?)
    }

    fn save(&self, cluster: &Cluster, changed: &Changed) -> StoreResult<()> {
        if changed.apps.is_empty() && changed.nodes.is_empty() {
            return Ok(());
        }
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction()?;
        let execute = |sql: &str, values: &[&dyn ToSql]| transaction.prepare_cached(sql)?.execute(values);
        for app in changed.apps.iter().filter_map(|id| cluster.app(*id)) {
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
        for &id in &changed.containers {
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
        for queue in changed.queues.iter().map(|id| cluster.queue(*id)) {
            execute("INSERT OR REPLACE INTO queues VALUES (?, ?)", params![queue.name, json(&queue.meter)?])?;
        }
        for name in &changed.nodes {
            match cluster.node(name) {
                Some(node) => {
                    execute("INSERT OR REPLACE INTO nodes VALUES (?, ?)", params![name.as_str(), json(&node.record)?])
                }
                None => execute("DELETE FROM nodes WHERE name = ?", params![name.as_str()]),
            }?;
        }
        Ok(transaction.commit()?)
    }

    fn snapshot(&self) -> StoreResult<Snapshot> {
        let writer = lock(&self.writer);
        let last = ids(&writer, "SELECT seq FROM sqlite_sequence WHERE name = 'applications'", [])?;
        let unfinished =
            ids(&writer, "SELECT id FROM applications WHERE state IN ('queued', 'starting', 'running')", [])?;
        Ok(Snapshot {
            last_app: last.first().map_or(0, |id| id.0),
            apps: unfinished.into_iter().filter_map(|id| app(&writer, id).transpose()).collect::<Result<_, _>>()?,
            nodes: records(&writer, "SELECT json_array(name, json(record)) FROM nodes", [])?,
            meters: records(&writer, "SELECT json_array(name, json(record)) FROM queues", [])?,
        })
    }

    fn app(&self, id: AppId) -> StoreResult<Option<App>> {
        app(&*lock(&self.reader).transaction()?, id)
    }

    fn list(&self, owner: Option<&str>, filter: &Filter, after: Option<AppId>, limit: u32) -> StoreResult<Vec<AppId>> {
        let search = given(&filter.search).map(str::to_lowercase);
        let by_id = search.as_deref().and_then(|id| id.parse().ok()).map_or(0, key);
        let by_search = format!("(instr(lower_name, ?) OR id = {by_id})");
        // A condition that may not apply would keep SQLite from using its index.
        let conditions = [
            ("owner = ?", owner),
            ("owner = ?", given(&filter.owner)),
            ("state = ?", filter.state.map(AppState::as_str)),
            ("instr(queue || '.', ? || '.') = 1", given(&filter.queue)),
            (&by_search, search.as_deref()),
        ];
        let (mut sql, after) = ("SELECT id FROM applications WHERE id < ?".to_owned(), after.map_or(i64::MAX, key));
        let mut values: Vec<&dyn ToSql> = vec![&after];
        for (condition, value) in conditions.iter().filter(|(_, value)| value.is_some()) {
            sql += &format!(" AND {condition}");
            values.push(value);
        }
        ids(&lock(&self.reader), &format!("{sql} ORDER BY id DESC LIMIT {limit}"), &*values)
    }

    fn app_with_key(&self, owner: &str, idempotency_key: &str) -> StoreResult<Option<App>> {
        let sql = "SELECT id FROM applications WHERE owner = ? AND idempotency_key = ?";
        let writer = lock(&self.writer);
        ids(&writer, sql, [owner, idempotency_key])?.pop().map_or(Ok(None), |id| app(&writer, id))
    }

    fn finished(&self) -> StoreResult<Vec<(AppId, Time)>> {
        let sql = "SELECT id, ended_at FROM applications WHERE ended_at NOT NULL ORDER BY ended_at DESC";
        let reader = lock(&self.reader);
        let mut statement = reader.prepare_cached(sql)?;
        let rows = statement.query_map([], |row| <(i64, i64)>::try_from(row))?;
        rows.map(|row| Ok(row.map(|(id, at)| (AppId(id as u64), Time(at as u64)))?)).collect()
    }

    fn remove(&self, ids: &[AppId]) -> StoreResult<()> {
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction()?;
        for id in ids {
            transaction.prepare_cached("DELETE FROM applications WHERE id = ?")?.execute([key(*id)])?;
        }
        Ok(transaction.commit()?)
    }

    fn tokens(&self) -> StoreResult<Vec<(String, Token)>> {
        records(&lock(&self.reader), "SELECT json_array(hash, json(record)) FROM tokens ORDER BY name", [])
    }

    fn add_token(&self, hash: &str, token: &Token) -> StoreResult<bool> {
        let values = params![token.name, hash, json(token)?];
        Ok(lock(&self.writer).execute("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?)", values)? == 1)
    }

    fn remove_token(&self, name: &str) -> StoreResult<Option<String>> {
        Ok(records(&lock(&self.writer), "DELETE FROM tokens WHERE name = ? RETURNING json_quote(hash)", [name])?.pop())
    }
}

fn app(connection: &Connection, id: AppId) -> StoreResult<Option<App>> {
    let sql = "SELECT submissions.record, applications.record FROM applications JOIN submissions ON app = id \
               WHERE id = ?";
    let row = connection.prepare_cached(sql)?.query_row([key(id)], |row| row.try_into()).optional()?;
    let Some((submission, record)): Option<(String, String)> = row else { return Ok(None) };
    let containers = records(connection, "SELECT record FROM containers WHERE app = ?", [key(id)])?;
    Ok(Some(App::new(id, serde_json::from_str(&submission)?, serde_json::from_str(&record)?, containers)))
}

fn ids(connection: &Connection, sql: &str, values: impl Params) -> StoreResult<Vec<AppId>> {
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement.query_map(values, |row| Ok(AppId(row.get::<_, i64>(0)? as u64)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn records<T: DeserializeOwned>(connection: &Connection, sql: &str, values: impl Params) -> StoreResult<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement.query_map(values, |row| row.get::<_, String>(0))?;
    rows.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
}

fn lock(connection: &Mutex<Connection>) -> MutexGuard<'_, Connection> {
    connection.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(id: AppId) -> i64 {
    id.0 as i64
}
