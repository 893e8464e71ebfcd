//! The store in PostgreSQL, in the schema `stokehold`.
//!
//! Every manager is a [`Candidate`] for the lease. The one that gets it opens the store for its term, and each of its
//! writes begins with a check that the term has not ended.

mod admin;
mod artifacts;
mod backup;
mod cache;
mod lease;
mod logs;
mod migrations;
mod move_in;
mod server;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use stokehold_protocol::ManagerStatus;
use tokio_util::sync::CancellationToken;

pub use cache::{Cache, EarlierStore};
pub use lease::{Candidate, Lease, Peer, View};
pub use move_in::unfinished;
pub use server::Server;
pub use session::Pools;

use super::sql::{Database, Lane, values};
use super::{Part, Records, Roster, Store, StoreResult};

impl Candidate {
    /// The connections for a term that it has won. They fail once that has `ended`.
    pub fn pools(&self, epoch: i64, ended: CancellationToken) -> Part<Pools> {
        Part(Arc::new(Pools::new(&self.server, epoch, &(self.own)().id, ended)))
    }
}

/// Brings the database up to date, and fills it from the data folder if that is due. `name` is this manager's.
pub async fn open(pools: Part<Pools>, cache: Cache, name: String) -> StoreResult<Store> {
    let folder = cache.clone();
    let prepare = move |pools: &Pools| {
        migrations::apply(pools, migrations::MIGRATIONS)?;
        move_in::run(pools, &folder, &name)
    };
    pools.call(prepare).await?;
    let Part(pools) = pools;
    let artifacts = Arc::new(artifacts::SharedArtifacts::new(pools.clone(), cache.artifacts.clone()));
    Ok(Store {
        records: Part(Arc::new(Records::new(pools.clone()))),
        logs: Part(pools.clone()),
        artifacts: Part(artifacts.clone()),
        histories: Part(pools.clone()),
        admin: Part(Arc::new(admin::SharedToken(pools.clone(), cache.clone()))),
        backups: Part(Arc::new(backup::Export { pools, artifacts, cache })),
    })
}

impl Roster for Pools {
    fn managers(&self) -> StoreResult<Vec<ManagerStatus>> {
        let sql = "SELECT name, url, version, (extract(epoch FROM since) * 1e6)::bigint, epoch, \
                   greatest(extract(epoch FROM now() - heard) * 1000, 0)::bigint \
                   FROM managers LEFT JOIN lease ON holder = id ORDER BY epoch, name, url";
        self.read(Lane::Requests)?.rows(sql, values![], |row| {
            Ok(ManagerStatus {
                name: row.take()?,
                url: row.take()?,
                version: row.take()?,
                leading_since: row.take::<Option<i64>>()?.and_then(|since| Timestamp::from_microsecond(since).ok()),
                epoch: row.take()?,
                heartbeat_age_ms: row.take()?,
            })
        })
    }
}
