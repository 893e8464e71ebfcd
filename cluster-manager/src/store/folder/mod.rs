//! The store in a data folder: records and histories in SQLite, logs and artifacts as plain files.

mod backup;
mod history;
mod logs;
mod migrations;
mod sqlite;

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stokehold_folders::{ArtifactFolder, DataFolder, Incoming, Received, read_token};
use stokehold_protocol::{Artifact, Digest, Memory, ProgramFormat};

pub(super) use backup::Archive;
pub(super) use history::{HISTORY, HistoryFolder};
pub(super) use logs::{LogFolder, entries, if_found};

use super::sql::Database;
use super::{AdminToken, Artifacts, Part, Records, Store, StoreError, StoreResult};

/// The names in a data folder.
pub(super) const RECORDS: &str = "store.sqlite";
pub(super) const LOGS: &str = "logs";
pub(super) const ARTIFACTS: &str = "artifacts";
pub(super) const TOKEN: &str = "token";

pub fn open(folder: Arc<DataFolder>) -> StoreResult<Store> {
    let data = folder.path();
    let records = Records::new(Arc::new(open_records(data)?));
    let artifacts = ArtifactFolder::open(&data.join(ARTIFACTS));
    let artifacts = artifacts.map_err(|error| StoreError::from(error).during("cannot open the artifacts"))?;
    Ok(Store {
        records: Part(Arc::new(records)),
        logs: Part(Arc::new(LogFolder(data.join(LOGS)))),
        histories: Part(Arc::new(HistoryFolder(data.join(LOGS)))),
        backups: Part(Arc::new(backup::Folders { data: data.to_owned(), scratch: artifacts.partial() })),
        artifacts: Part(Arc::new(artifacts)),
        admin: Part(folder),
    })
}

/// Opens the records in a data folder, and brings them up to date.
pub(super) fn open_records(data: &Path) -> StoreResult<impl Database + use<>> {
    let path = data.join(RECORDS);
    let open = || {
        let writer = migrations::open(&path, migrations::MIGRATIONS)?.into();
        Ok(sqlite::SqliteDatabase { writer, reader: sqlite::open(&path)?.into() })
    };
    open().map_err(|error: StoreError| error.during(format!("cannot open the store {}", path.display())))
}

impl AdminToken for DataFolder {
    fn settle(&self, given: Option<String>) -> StoreResult<String> {
        let Some(given) = given else { return Ok(self.token(TOKEN)?) };
        let path = self.path().join(TOKEN);
        if read_token(&path).is_ok_and(|earlier| earlier != given) {
            std::fs::remove_file(&path)?;
            File::open(self.path())?.sync_all()?;
            tracing::info!("removed the earlier admin token, {}", path.display());
        }
        Ok(given)
    }
}

impl Artifacts for ArtifactFolder {
    fn receive(&self) -> StoreResult<Incoming> {
        Ok(Self::receive(self)?)
    }

    fn keep(&self, received: Received) -> StoreResult<Artifact> {
        Ok(tokio::runtime::Handle::current().block_on(Self::keep(self, received))?)
    }

    fn touch(&self, id: Digest) -> StoreResult<bool> {
        Ok(Self::touch(self, id))
    }

    fn open(&self, id: Digest) -> StoreResult<Option<File>> {
        Ok(if_found(File::open(self.path(id)))?)
    }

    fn program_format(&self, id: Digest) -> StoreResult<ProgramFormat> {
        Ok(stokehold_folders::program_format(&self.path(id))?)
    }

    fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> StoreResult<()> {
        Ok(Self::trim(self, age, size, in_use)?)
    }
}
