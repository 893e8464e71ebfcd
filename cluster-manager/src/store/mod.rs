//! Everything that a manager keeps, as traits that say nothing of where. `folder` keeps it in SQLite and plain files.
//!
//! Every method may block. The control loop calls [`Records`] itself, and everybody else goes through a [`Part`].

pub mod folder;
mod history;
mod row;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use stokehold_folders::{Incoming, Received};
use stokehold_manager_core::{App, Changed, Cluster, Snapshot, Time};
use stokehold_protocol::{AppId, AppState, Artifact, ContainerId, Digest, Memory, ProgramFormat, Stream, Token};

pub use history::{Driver, Histories, HistoryResult, Order, Reader, Scope, Selection, TaskSpan};
pub use row::Row;

#[derive(Clone)]
pub struct Store {
    pub records: Part<dyn Records>,
    pub logs: Part<dyn Logs>,
    pub artifacts: Part<dyn Artifacts>,
    pub histories: Part<dyn Histories>,
    pub backups: Part<dyn Backups>,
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

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    message: String,
    /// Whether the same write may succeed later, as when the disk is full.
    pub may_pass: bool,
}

pub type StoreResult<T> = Result<T, StoreError>;

/// The durable copy of the state machine's records, and the named tokens.
///
/// The control loop calls the first five methods, and no call of the others may keep it waiting for long.
pub trait Records: Send + Sync {
    fn snapshot(&self) -> StoreResult<Snapshot>;
    /// Writes every changed record, durably and in one transaction.
    fn save(&self, cluster: &Cluster, changed: &Changed) -> StoreResult<()>;
    fn app_with_key(&self, owner: &str, idempotency_key: &str) -> StoreResult<Option<App>>;
    /// Whether this is a backup that no manager has taken into use.
    fn is_backup(&self) -> StoreResult<bool>;
    fn take_into_use(&self) -> StoreResult<()>;

    fn app(&self, id: AppId) -> StoreResult<Option<App>>;
    /// The newest applications that are older than `after`, of all owners or only of `owner`.
    fn list(&self, owner: Option<&str>, filter: &Filter, after: Option<AppId>, limit: u32) -> StoreResult<Vec<AppId>>;
    /// The applications that have ended, with when, latest first.
    fn finished(&self) -> StoreResult<Vec<(AppId, Time)>>;
    fn remove(&self, ids: &[AppId]) -> StoreResult<()>;

    /// The key that signs containers' tokens, made at first use.
    fn signing_key(&self) -> StoreResult<String>;
    /// The named tokens, each with its hash.
    fn tokens(&self) -> StoreResult<Vec<(String, Token)>>;
    /// `false` means that the name is taken.
    fn add_token(&self, hash: &str, token: &Token) -> StoreResult<bool>;
    /// Returns its hash, if there was such a token.
    fn remove_token(&self, name: &str) -> StoreResult<Option<String>>;
}

/// Containers' output, which outlives them.
pub trait Logs: Send + Sync {
    /// Writes a piece at its offset and returns the log's length. A repeated piece changes nothing, and one that
    /// would leave a gap is dropped; the length tells the sender where to go on. Past `limit`, pieces are dropped and
    /// counted as written.
    fn append(&self, id: ContainerId, stream: Stream, offset: u64, piece: &[u8], limit: Memory) -> io::Result<u64>;
    /// Makes a container's logs durable.
    fn seal(&self, id: ContainerId) -> io::Result<()>;
    /// The next bytes from `offset`; none if there are no more yet.
    fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> io::Result<Vec<u8>>;
    fn length(&self, id: ContainerId, stream: Stream) -> io::Result<u64>;
    /// The applications that have logs or a history. `size` and `remove` also cover both.
    fn applications(&self) -> io::Result<Vec<AppId>>;
    fn size(&self, id: AppId) -> io::Result<u64>;
    fn remove(&self, id: AppId) -> io::Result<()>;
}

/// Files by their SHA-256. They come in and go out through the local disk, which may be only a cache.
pub trait Artifacts: Send + Sync {
    fn receive(&self) -> io::Result<Incoming>;
    fn keep(&self, received: Received) -> io::Result<Artifact>;
    /// Says whether a file is there, and notes that it is in use.
    fn touch(&self, id: Digest) -> bool;
    fn open(&self, id: Digest) -> io::Result<File>;
    fn program_format(&self, id: Digest) -> io::Result<ProgramFormat>;
    /// Removes the files that have gone unused for `age`, and the longest unused ones beyond `size`.
    fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> io::Result<()>;
}

pub trait Backups: Send + Sync {
    /// Writes a tar archive of a data folder, with the records as they are at one instant.
    fn write(&self, out: &mut dyn Write) -> io::Result<()>;
}

/// What an application must match. Empty text matches all, as from a form's empty field.
#[derive(Clone, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub state: Option<AppState>,
    /// Its queue, or one above that.
    pub queue: Option<String>,
    /// The name of the token that submitted it.
    pub owner: Option<String>,
    /// Its id, or a part of its name in any letter case.
    pub search: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.state.is_none() && [&self.queue, &self.owner, &self.search].into_iter().all(|text| given(text).is_none())
    }
}

/// The text of a filter's field, if it has any.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
