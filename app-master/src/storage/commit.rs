//! Publishing a job's files all together or not at all.
//!
//! Every task attempt writes a file of its own under `_temporary`, and returns its id as its result. The scheduler
//! accepts one result per partition, and only those attempts' files are renamed into place, by the driver, after the
//! whole job has succeeded. So a late or repeated attempt has no way to publish anything.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::local_path;
use crate::error::{Error, Result};
use crate::ids::TaskId;

const STAGING: &str = "_temporary";

/// Where an attempt writes. It must not create the folder, whose absence means that the job is over.
pub(super) fn attempt_path(output: &Path, attempt: TaskId) -> PathBuf {
    output.join(STAGING).join(format!("attempt-{attempt}"))
}

/// An output folder that this job created. Dropping it before the commit removes it.
pub(super) struct OutputCommitter {
    folder: PathBuf,
    committed: bool,
}

impl OutputCommitter {
    pub fn begin(output: &Path) -> Result<Self> {
        let folder = local_path(output).map_err(|cause| Error::output(output, cause))?;
        if let Some(parent) = folder.parent() {
            fs::create_dir_all(parent).map_err(|error| Error::output(parent, error))?;
        }
        fs::create_dir(&folder).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::output(&folder, "it already exists; remove it or choose another"),
            _ => Error::output(&folder, error),
        })?;
        let committer = Self { folder, committed: false };
        fs::create_dir(committer.folder.join(STAGING)).map_err(|error| Error::output(output, error))?;
        Ok(committer)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `winners` has the accepted attempt of each partition, in order.
    pub fn commit(mut self, winners: impl IntoIterator<Item = TaskId>) -> Result<()> {
        let publish = || {
            for (partition, attempt) in winners.into_iter().enumerate() {
                fs::rename(attempt_path(&self.folder, attempt), self.folder.join(format!("part-{partition:05}")))?;
            }
            remove_all(&self.folder.join(STAGING))?;
            let folder = File::open(&self.folder)?;
            folder.sync_all()?;
            File::create(self.folder.join("_SUCCESS"))?;
            folder.sync_all()
        };
        publish().map_err(|error| Error::output(&self.folder, error))?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for OutputCommitter {
    fn drop(&mut self) {
        if !self.committed
            && let Err(error) = remove_all(&self.folder)
        {
            tracing::warn!(folder = %self.folder.display(), %error, "cannot remove a failed job's output");
        }
    }
}

/// An attempt that has not yet noticed its kill may add a file meanwhile. Each can do so once, so a few passes win.
fn remove_all(folder: &Path) -> io::Result<()> {
    let mut passes = std::iter::repeat_with(|| fs::remove_dir_all(folder)).take(16);
    let settled =
        |pass: &io::Result<()>| !matches!(pass, Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty);
    passes.find(settled).unwrap_or_else(|| Err(io::ErrorKind::DirectoryNotEmpty.into()))
}
