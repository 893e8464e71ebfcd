//! Opening SQLite files.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

pub fn open(path: &Path) -> rusqlite::Result<Connection> {
    open_with(path, OpenFlags::default())
}

/// The data folder may be the only place that can be written, so a large statement must need no temporary file.
pub fn open_with(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(connection)
}
