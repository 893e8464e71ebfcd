//! Histories as a small database per application, beside its logs.

use std::path::PathBuf;

use rusqlite::{Connection, OpenFlags};
use stokehold_protocol::AppId;

use super::sqlite::{self, Sqlite};
use crate::store::history::Dialect;
use crate::store::sql::Session;
use crate::store::{Histories, StoreResult};

pub const HISTORY: &str = "history.sqlite";
const SCHEMA: &str = include_str!("history.sql");

/// It holds a folder for each application.
pub struct HistoryFolder(pub PathBuf);

impl HistoryFolder {
    pub fn path(&self, app: AppId) -> PathBuf {
        self.0.join(app.to_string()).join(HISTORY)
    }
}

impl Histories for HistoryFolder {
    fn write(&self, app: AppId) -> StoreResult<Box<dyn Session + '_>> {
        let path = self.path(app);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let connection = sqlite::open(&path)?;
        // A history survives a crash of the manager, but is not worth waiting for the disk.
        connection.pragma_update(None, "synchronous", "OFF")?;
        // A journal that came and went could vanish while retention is measuring the folder.
        connection.pragma_update(None, "journal_mode", "TRUNCATE")?;
        connection.execute_batch("BEGIN IMMEDIATE")?;
        if !has_schema(&connection)? {
            connection.execute_batch(SCHEMA)?;
        }
        Ok(Box::new(Sqlite(Box::new(connection))))
    }

    fn read(&self, app: AppId) -> StoreResult<Box<dyn Session + '_>> {
        let path = self.path(app);
        if path.try_exists()? {
            // Writable, because the first to open it after a crash rolls back.
            let connection = sqlite::open_with(&path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
            connection.execute_batch("BEGIN")?;
            if has_schema(&connection)? {
                return Ok(Box::new(Sqlite(Box::new(connection))));
            }
        }
        let empty = Connection::open_in_memory()?;
        empty.execute_batch(SCHEMA)?;
        Ok(Box::new(Sqlite(Box::new(empty))))
    }

    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            of_app: "?1 = ?1",
            put_driver: "INSERT INTO drivers VALUES (?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE \
                         SET sequence = ?3, reported = ?4, ui_url = coalesce(?5, ui_url), totals = ?6 \
                         WHERE sequence < ?3 RETURNING attempt",
            put_work: "INSERT OR REPLACE INTO work VALUES (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            used_bytes: "SELECT (page_count - freelist_count) * page_size \
                         FROM pragma_page_count, pragma_freelist_count, pragma_page_size WHERE ?1 = ?1",
        }
    }
}

fn has_schema(connection: &Connection) -> StoreResult<bool> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? > 0)
}
