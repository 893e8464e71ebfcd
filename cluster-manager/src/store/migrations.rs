//! Numbered schema changes. SQLite's `user_version` counts those that a store has had.

use rusqlite::Connection;

use super::StoreError;

/// Released migrations never change; a new one goes at the end.
const MIGRATIONS: &[&str] = &[include_str!("0001_initial.sql")];

/// Refuses a store from a later version, before anything is written to it.
pub fn version(connection: &Connection) -> Result<usize, StoreError> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if found > MIGRATIONS.len() { Err(StoreError::Newer { found, known: MIGRATIONS.len() }) } else { Ok(found) }
}

pub fn apply(connection: &mut Connection, from: usize) -> Result<(), StoreError> {
    for (at, migration) in MIGRATIONS.iter().enumerate().skip(from) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", at as u32 + 1)?;
        transaction.commit()?;
    }
    Ok(())
}
