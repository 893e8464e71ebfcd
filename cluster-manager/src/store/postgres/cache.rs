//! The data folder of a manager that has a database. A store that the folder holds from before is never changed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use stokehold_folders::{ArtifactFolder, DataFolder, read_token};
use stokehold_protocol::Hasher;
use tempfile::TempDir;

use crate::store::folder::{self, RECORDS, TOKEN, if_found};
use crate::store::sql::{Database, Lane, values};
use crate::store::{StoreResult, records};

#[derive(Clone)]
pub struct Cache {
    pub data: PathBuf,
    pub earlier_store: Option<EarlierStore>,
    pub(super) artifacts: ArtifactFolder,
}

/// A store that the folder holds from a manager with no database.
#[derive(Clone)]
pub struct EarlierStore {
    /// The same for every copy of it, wherever that lies.
    pub identity: String,
    /// Whether programs may be running that only this store knows of.
    pub has_running: bool,
}

impl Cache {
    pub fn open(data: &DataFolder) -> StoreResult<Self> {
        let artifacts = ArtifactFolder::open(&data.path().join("cache"))?;
        let cache = Self { data: data.path().to_owned(), earlier_store: None, artifacts };
        let earlier_store = cache.data.join(RECORDS).exists().then(|| cache.inspect()).transpose();
        let step = format!("cannot read the store in {}", cache.data.display());
        Ok(Self { earlier_store: earlier_store.map_err(|error| error.during(step))?, ..cache })
    }

    fn inspect(&self) -> StoreResult<EarlierStore> {
        let copy = self.copy_sqlite(&self.data, RECORDS, "")?;
        let store = folder::open_records(copy.path())?;
        let (session, mut hasher) = (store.read(Lane::Bulk)?, Hasher::default());
        // A backup has no key, and its applications have no claim to be running.
        let key = records::setting(&*session, records::SIGNING_KEY)?;
        hasher.update(key.as_deref().unwrap_or_default().as_bytes());
        let sql = "SELECT count(*) FROM applications WHERE state IN ('starting', 'running')";
        let has_running = key.is_some() && session.cell(sql, values![])? > Some(0_u64);
        Ok(EarlierStore { identity: hasher.finish().hex(), has_running })
    }

    /// Opening an SQLite file may write to it, so it is read from a copy, which lies in the folder `inside` of the one
    /// that is returned. The journals that a crash may have left come along.
    pub(super) fn copy_sqlite(&self, from: &Path, name: &str, inside: &str) -> StoreResult<TempDir> {
        let scratch = self.scratch()?;
        fs::create_dir_all(scratch.path().join(inside))?;
        for name in ["", "-wal", "-journal"].map(|suffix| format!("{name}{suffix}")) {
            if_found(fs::copy(from.join(&name), scratch.path().join(inside).join(&name)))?;
        }
        Ok(scratch)
    }

    /// Puts the generated admin token where an operator looks for it.
    pub fn show_token(&self, token: &str) -> StoreResult<()> {
        let path = self.data.join(TOKEN);
        if read_token(&path).is_ok_and(|shown| shown == token || self.earlier_store.is_some()) {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(self.artifacts.partial())?;
        writeln!(file, "{token}")?;
        Ok(file.persist(path).map(drop).map_err(std::io::Error::from)?)
    }

    pub(super) fn scratch(&self) -> StoreResult<TempDir> {
        Ok(tempfile::tempdir_in(self.artifacts.partial())?)
    }
}
