//! Everything that a manager keeps. `folder` keeps it in SQLite and plain files, and `postgres` in a database that
//! several managers share. Records and histories are the same SQL in both.
//!
//! Every method may block. The control loop calls [`Records`] itself, and everybody else goes through a [`Part`].

mod audit;
mod deliveries;
mod error;
pub mod folder;
mod history;
mod logs;
pub mod postgres;
mod records;
mod search;
mod sql;
#[cfg(test)]
mod tests;
mod tokens;
mod usage;

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use stokehold_folders::{Incoming, Received};
use stokehold_protocol::{Artifact, Digest, ManagerStatus, Memory, ProgramFormat};

pub use audit::AuditFilter;
pub use deliveries::Delivery;
pub use error::{StoreError, StoreResult, Trouble};
pub use history::{Driver, Histories, Order, Reader, Row, Scope, Selection, TaskSpan};
pub use logs::Logs;
pub use postgres::Lease;
pub use records::Records;
pub use search::{Filter, Place, Reach, given, given_label};
pub use tokens::SignIn;
pub use usage::{DayUsage, UsageFilter};

#[derive(Clone)]
pub struct Store {
    pub records: Part<Records>,
    pub logs: Part<dyn Logs>,
    pub artifacts: Part<dyn Artifacts>,
    pub histories: Part<dyn Histories>,
    pub backups: Part<dyn Backups>,
    pub admin: Part<dyn AdminToken>,
}

/// One part of the store.
pub struct Part<T: ?Sized>(pub Arc<T>);

impl<T: ?Sized> Clone for Part<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized + Send + Sync + 'static> Part<T> {
    /// Runs on a thread that may block. Once started, the work is finished even if nobody waits for it any more.
    pub async fn call<R: Send + 'static>(&self, work: impl FnOnce(&T) -> R + Send + 'static) -> R {
        let part = self.0.clone();
        match tokio::task::spawn_blocking(move || work(&part)).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Files by their SHA-256. They come in and go out through the local disk, which may be only a cache.
pub trait Artifacts: Send + Sync {
    fn receive(&self) -> StoreResult<Incoming>;
    fn keep(&self, received: Received) -> StoreResult<Artifact>;
    /// Says whether a file is there, and notes that it is in use.
    fn touch(&self, id: Digest) -> StoreResult<bool>;
    fn open(&self, id: Digest) -> StoreResult<Option<File>>;
    fn program_format(&self, id: Digest) -> StoreResult<ProgramFormat>;
    /// Removes the files that have gone unused for `age`, and the longest unused ones beyond `size`.
    fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> StoreResult<()>;
}

pub trait Backups: Send + Sync {
    /// Writes a tar archive of a data folder, with the records as they are at one instant.
    fn write(&self, out: &mut dyn Write) -> StoreResult<()>;
}

pub trait AdminToken: Send + Sync {
    /// The token that is `given`, or else the stored one, which is made the first time.
    ///
    /// A given token replaces the stored one for good, so that a later start without it does not bring that back.
    fn settle(&self, given: Option<String>) -> StoreResult<String>;
}

pub trait Roster: Send + Sync {
    /// The managers that use this store, the leader first.
    fn managers(&self) -> StoreResult<Vec<ManagerStatus>>;
}

/// A data folder has only the one.
impl Roster for ManagerStatus {
    fn managers(&self) -> StoreResult<Vec<ManagerStatus>> {
        Ok(vec![self.clone()])
    }
}
