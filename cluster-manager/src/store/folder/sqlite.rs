//! Opening and copying SQLite files.

use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::store::{StoreError, StoreResult};

pub fn open(path: &Path) -> rusqlite::Result<Connection> {
    open_with(path, OpenFlags::default())
}

/// The data folder may be the only place that can be written, so a large statement must need no temporary file.
pub fn open_with(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(connection)
}

/// Writes what a store holds at one instant to another file, whole or not at all.
pub fn copy(from: &Connection, to: &Path) -> StoreResult<()> {
    let failed = |error: std::io::Error| StoreError { message: format!("cannot copy it: {error}"), may_pass: false };
    let file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to)).map_err(failed)?;
    from.execute("VACUUM INTO ?", [file.path().to_string_lossy()])?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(to).map(drop).map_err(|error| failed(error.into()))
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let may_pass = matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure));
        Self { message: error.to_string(), may_pass }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self { message: format!("a stored record cannot be read: {error}"), may_pass: false }
    }
}
