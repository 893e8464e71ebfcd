//! Numbered schema changes, which only a leader makes. `contents.format` counts those that a database has had.

use super::session::Pools;
use crate::store::sql::{Lane, Session, values};
use crate::store::{StoreError, StoreResult};

/// Released migrations never change; a new one goes at the end.
pub const MIGRATIONS: &[&str] =
    &[include_str!("0001_initial.sql"), include_str!("0002_schedules.sql"), include_str!("0003_teams.sql")];

/// Brings a database up to date, in one transaction. One from a later version is refused untouched.
pub fn apply(pools: &Pools, migrations: &[&str]) -> StoreResult<()> {
    let session = pools.transaction(Lane::Bulk)?;
    let found = <dyn Session>::cell::<u64>(&session, "SELECT format FROM contents", values![])?.unwrap_or(0) as usize;
    if found > migrations.len() {
        return Err(StoreError::of_later_format(found, migrations.len()));
    }
    for (format, migration) in (1..).zip(migrations).skip(found) {
        tracing::info!("bringing the database to format {format}");
        session.script(&format!("{migration}; UPDATE contents SET format = {format}"))?;
    }
    session.commit()
}
