//! Opening, querying and copying SQLite files.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params_from_iter};

use crate::store::sql::{Cells, Database, Lane, Session, Statement, Value};
use crate::store::{StoreError, StoreResult, Trouble};

/// A file in write-ahead mode.
pub struct SqliteDatabase {
    /// For every write, and for the control loop's own reads.
    pub writer: Mutex<Connection>,
    /// For the reads that may be slow. It sees only what is committed, and never keeps the writer waiting.
    pub reader: Mutex<Connection>,
}

impl Database for SqliteDatabase {
    fn read(&self, lane: Lane) -> StoreResult<Box<dyn Session + '_>> {
        let connection = if let Lane::Control = lane { &self.writer } else { &self.reader };
        Ok(Box::new(Sqlite(connection.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    fn write(&self, _: Lane) -> StoreResult<Box<dyn Session + '_>> {
        let session = self.read(Lane::Control)?;
        session.run(vec![("BEGIN", Vec::new())]).map(|()| session)
    }

    fn sequences(&self) -> &'static str {
        "sqlite_sequence"
    }
}

pub struct Sqlite<C: Deref<Target = Connection>>(pub C);

impl<C: Deref<Target = Connection>> Session for Sqlite<C> {
    fn each(&self, sql: &str, values: Vec<Value>, visit: &mut dyn FnMut(Cells) -> StoreResult<()>) -> StoreResult<()> {
        let mut statement = self.0.prepare_cached(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            visit(Cells((0..columns).map(|at| row.get(at)).collect::<Result<Vec<_>, _>>()?.into_iter()))?;
        }
        Ok(())
    }

    fn run(&self, statements: Vec<Statement>) -> StoreResult<()> {
        statements.into_iter().try_for_each(|(sql, values)| self.each(sql, values, &mut |_| Ok(())))
    }

    fn commit(&self) -> StoreResult<()> {
        self.run(vec![("COMMIT", Vec::new())])
    }
}

impl<C: Deref<Target = Connection>> Drop for Sqlite<C> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            drop(self.0.execute_batch("ROLLBACK"));
        }
    }
}

pub fn open(path: &Path) -> rusqlite::Result<Connection> {
    open_with(path, OpenFlags::default())
}

/// The data folder may be the only place that can be written, so a large statement must need no temporary file.
pub fn open_with(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Writes what a store holds at one instant to another file, whole or not at all.
pub fn copy(from: &Connection, to: &Path) -> StoreResult<()> {
    let file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    from.execute("VACUUM INTO ?", [file.path().to_string_lossy()])?;
    file.as_file().sync_all()?;
    Ok(file.persist(to).map(drop).map_err(std::io::Error::from)?)
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => rusqlite::types::Null.to_sql(to),
            Self::Int(number) => number.to_sql(to),
            Self::Text(text) => text.to_sql(to),
            Self::Bytes(bytes) => bytes.to_sql(to),
        }
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Null => Ok(Self::Null),
            ValueRef::Integer(number) => Ok(Self::Int(number)),
            ValueRef::Text(_) => String::column_result(value).map(Self::Text),
            ValueRef::Blob(bytes) => Ok(Self::Bytes(bytes.to_vec())),
            ValueRef::Real(_) => Err(FromSqlError::InvalidType),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let is_full = matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure));
        Self::new(if is_full { Trouble::Full } else { Trouble::Lasting }, error)
    }
}
