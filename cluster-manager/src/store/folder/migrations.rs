//! Numbered schema changes. SQLite's `user_version` counts those that a store has had.

use std::path::Path;

use rusqlite::Connection;

use super::sqlite;
use crate::store::{StoreError, StoreResult};

/// Released migrations never change; a new one goes at the end.
pub const MIGRATIONS: &[&str] =
    &[include_str!("0001_initial.sql"), include_str!("0002_schedules.sql"), include_str!("0003_teams.sql")];

/// Opens a store and brings it up to date, having copied it first. One from a later version is refused untouched.
pub fn open(path: &Path, migrations: &[&str]) -> StoreResult<Connection> {
    let mut connection = sqlite::open(path)?;
    let found = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if found > migrations.len() {
        return Err(StoreError::of_later_format(found, migrations.len()));
    }
    if (1..migrations.len()).contains(&found) {
        let copy = path.with_extension(format!("format-{found}.sqlite"));
        sqlite::copy(&connection, &copy)?;
        tracing::info!("migrating the store; {} is what it was", copy.display());
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
    let transaction = connection.transaction()?;
    for (at, migration) in migrations.iter().enumerate().skip(found) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", at as u32 + 1)?;
    }
    transaction.commit()?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_copied_before_it_is_migrated_and_refused_untouched_by_an_earlier_version() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.sqlite");
        let migrations = ["CREATE TABLE t (n); INSERT INTO t VALUES (1)", "UPDATE t SET n = 2", "nonsense"];
        let read = |path: &Path, known| {
            open(path, &migrations[..known])
                .unwrap()
                .query_row("SELECT n FROM t", [], |row| row.get::<_, u32>(0))
                .unwrap()
        };
        assert_eq!(read(&path, 1), 1);
        assert!(open(&path, &migrations).is_err());
        assert_eq!([read(&path, 1), read(&path, 2), read(&folder.path().join("store.format-1.sqlite"), 1)], [1, 2, 1]);

        let before = std::fs::read(&path).unwrap();
        let error = open(&path, &migrations[..1]).unwrap_err().to_string();
        assert!(error.contains("format 2, but this stoke knows formats up to 1"), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
