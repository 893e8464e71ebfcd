//! The data folder of a manager that has a database. A store that the folder holds from before is never changed.

use std::io::Write;
use std::path::{Path, PathBuf};

use stokehold_folders::{ArtifactFolder, DataFolder, read_token};

use crate::store::StoreResult;
use crate::store::folder::{RECORDS, TOKEN};

#[derive(Clone)]
pub struct Cache {
    data: PathBuf,
    pub(super) artifacts: ArtifactFolder,
}

impl Cache {
    pub fn open(data: &DataFolder) -> StoreResult<Self> {
        Ok(Self { data: data.path().to_owned(), artifacts: ArtifactFolder::open(&data.path().join("cache"))? })
    }

    /// The folder, if it holds a store of its own.
    pub fn earlier_store(&self) -> Option<&Path> {
        self.data.join(RECORDS).exists().then_some(&self.data)
    }

    /// Puts the generated admin token where an operator looks for it.
    pub fn show_token(&self, token: &str) -> StoreResult<()> {
        let path = self.data.join(TOKEN);
        if read_token(&path).is_ok_and(|shown| shown == token || self.earlier_store().is_some()) {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(self.artifacts.partial())?;
        writeln!(file, "{token}")?;
        Ok(file.persist(path).map(drop).map_err(std::io::Error::from)?)
    }

    pub(super) fn scratch(&self) -> StoreResult<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(self.artifacts.partial())?)
    }
}
