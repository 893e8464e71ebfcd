//! The jobs, stages and tasks that drivers report: a small database per application, beside its logs.
//!
//! Nothing is held in memory, so a running application reads like one that ended last week.

mod read;
mod row;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use stokehold_protocol::history::Report;
use stokehold_protocol::{AppId, ContainerId};
use tokio::task::spawn_blocking;

pub use read::{Order, Reader, Scope, Selection, TaskSpan};
pub use row::Row;

const SCHEMA: &str = include_str!("schema.sql");

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type HistoryResult<T> = Result<T, HistoryError>;

/// One attempt's driver.
#[derive(Debug, Clone, Copy)]
pub struct Driver {
    pub app: AppId,
    pub attempt: u32,
    /// What it left unfinished then shows as stopped.
    pub has_ended: bool,
}

pub struct Histories {
    root: PathBuf,
}

impl Histories {
    /// `root` holds a folder for each application.
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub async fn record(&self, driver: ContainerId, report: Report) -> HistoryResult<()> {
        let path = self.path(driver.app);
        let work = move || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let mut connection = crate::sqlite::open(&path)?;
            // A history survives a crash of the manager, but is not worth waiting for the disk.
            connection.pragma_update(None, "synchronous", "OFF")?;
            // A journal that came and went could vanish while retention is measuring the folder.
            connection.pragma_update(None, "journal_mode", "TRUNCATE")?;
            write::record(&mut connection, driver.attempt, report, Timestamp::now())
        };
        spawn_blocking(work).await.map_err(std::io::Error::from)?
    }

    /// Looks at one moment of a driver's history, which is empty if it never reported.
    pub async fn read<T: Send + 'static>(
        &self,
        driver: Driver,
        look: impl FnOnce(&Reader) -> HistoryResult<T> + Send + 'static,
    ) -> HistoryResult<T> {
        let path = self.path(driver.app);
        let work = move || look(&Reader::new(open_for_reading(&path)?, driver)?);
        spawn_blocking(work).await.map_err(std::io::Error::from)?
    }

    fn path(&self, app: AppId) -> PathBuf {
        self.root.join(app.to_string()).join("history.sqlite")
    }
}

fn open_for_reading(path: &Path) -> HistoryResult<Connection> {
    if path.try_exists()? {
        // Writable, because the first to open it after a crash rolls back.
        let connection = crate::sqlite::open_with(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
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
