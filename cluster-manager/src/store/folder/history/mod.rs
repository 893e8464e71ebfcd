//! Histories as a small database per application, beside its logs.

mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use stokehold_protocol::history::Report;
use stokehold_protocol::{AppId, ContainerId};

use super::sqlite;
use crate::store::{Driver, Histories, HistoryResult, Reader};

const SCHEMA: &str = include_str!("schema.sql");

/// It holds a folder for each application.
pub struct HistoryFolder(pub PathBuf);

impl HistoryFolder {
    fn path(&self, app: AppId) -> PathBuf {
        self.0.join(app.to_string()).join("history.sqlite")
    }
}

impl Histories for HistoryFolder {
    fn record(&self, driver: ContainerId, report: Report) -> HistoryResult<()> {
        let path = self.path(driver.app);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut connection = sqlite::open(&path)?;
        // A history survives a crash of the manager, but is not worth waiting for the disk.
        connection.pragma_update(None, "synchronous", "OFF")?;
        // A journal that came and went could vanish while retention is measuring the folder.
        connection.pragma_update(None, "journal_mode", "TRUNCATE")?;
        write::record(&mut connection, driver.attempt, report, Timestamp::now())
    }

    fn open(&self, driver: Driver) -> HistoryResult<Box<dyn Reader>> {
        Ok(Box::new(read::SqliteReader::new(open_for_reading(&self.path(driver.app))?, driver)?))
    }
}

fn open_for_reading(path: &Path) -> HistoryResult<Connection> {
    if path.try_exists()? {
        // Writable, because the first to open it after a crash rolls back.
        let connection = sqlite::open_with(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        connection.execute_batch("BEGIN")?;
        if has_schema(&connection)? {
            return Ok(connection);
        }
    }
    let empty = Connection::open_in_memory()?;
    empty.execute_batch(SCHEMA)?;
    Ok(empty)
}

fn has_schema(connection: &Connection) -> HistoryResult<bool> {
    Ok(pragma(connection, "user_version")? > 0)
}

fn pragma(connection: &Connection, name: &str) -> HistoryResult<i64> {
    Ok(connection.pragma_query_value(None, name, |row| row.get(0))?)
}
