//! The store in a data folder: records and histories in SQLite, logs and artifacts as plain files.

mod backup;
mod history;
mod logs;
mod migrations;
mod records;
mod sqlite;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use stokehold_folders::{ArtifactFolder, Incoming, Received};
use stokehold_protocol::{Artifact, Digest, Memory, ProgramFormat};

use super::{Artifacts, Part, Store};

const RECORDS: &str = "store.sqlite";

pub fn open(data: &Path) -> anyhow::Result<Store> {
    let path = data.join(RECORDS);
    let records =
        records::SqliteRecords::open(&path).with_context(|| format!("cannot open the store {}", path.display()))?;
    let artifacts = ArtifactFolder::open(&data.join("artifacts")).context("cannot open the artifacts")?;
    Ok(Store {
        records: Part(Arc::new(records)),
        logs: Part(Arc::new(logs::LogFolder(data.join("logs")))),
        histories: Part(Arc::new(history::HistoryFolder(data.join("logs")))),
        backups: Part(Arc::new(backup::Folders { data: data.to_owned(), scratch: artifacts.partial() })),
        artifacts: Part(Arc::new(artifacts)),
    })
}

impl Artifacts for ArtifactFolder {
    fn receive(&self) -> io::Result<Incoming> {
        Self::receive(self)
    }

    fn keep(&self, received: Received) -> io::Result<Artifact> {
        tokio::runtime::Handle::current().block_on(Self::keep(self, received))
    }

    fn touch(&self, id: Digest) -> bool {
        Self::touch(self, id)
    }

    fn open(&self, id: Digest) -> io::Result<File> {
        File::open(self.path(id))
    }

    fn program_format(&self, id: Digest) -> io::Result<ProgramFormat> {
        stokehold_folders::program_format(&self.path(id))
    }

    fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> io::Result<()> {
        Self::trim(self, age, size, in_use)
    }
}
