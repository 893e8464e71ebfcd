//! Containers' output as files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use stokehold_protocol::{AppId, ContainerId, Stream};

use crate::store::logs::{READ_SIZE, log_name};
use crate::store::{Logs, StoreResult};

/// It holds a folder for each application.
pub struct LogFolder(pub PathBuf);

impl LogFolder {
    fn path(&self, id: ContainerId, stream: Stream) -> PathBuf {
        self.0.join(id.app.to_string()).join(log_name(id, stream))
    }
}

impl Logs for LogFolder {
    fn extend(&self, id: ContainerId, stream: Stream, length: u64, bytes: &[u8]) -> StoreResult<()> {
        let path = self.path(id, stream);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(OpenOptions::new().create(true).write(true).truncate(false).open(path)?.write_all_at(bytes, length)?)
    }

    fn seal(&self, id: ContainerId) -> StoreResult<()> {
        let paths = Stream::ALL.iter().map(|stream| self.path(id, *stream));
        Ok(paths.filter(|path| path.exists()).try_for_each(|path| File::open(path)?.sync_all())?)
    }

    fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> StoreResult<Vec<u8>> {
        let Some(file) = if_found(File::open(self.path(id, stream)))? else { return Ok(Vec::new()) };
        let mut piece = vec![0; file.metadata()?.len().saturating_sub(offset).min(READ_SIZE as u64) as usize];
        Ok(file.read_exact_at(&mut piece, offset).map(|()| piece)?)
    }

    fn length(&self, id: ContainerId, stream: Stream) -> StoreResult<u64> {
        Ok(if_found(fs::metadata(self.path(id, stream)))?.map_or(0, |found| found.len()))
    }

    fn applications(&self) -> StoreResult<Vec<AppId>> {
        Ok(entries(&self.0)?.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    fn size(&self, id: AppId) -> StoreResult<u64> {
        entries(&self.0.join(id.to_string()))?.iter().map(|entry| Ok(entry.metadata()?.len())).sum()
    }

    fn remove(&self, id: AppId) -> StoreResult<()> {
        Ok(fs::remove_dir_all(self.0.join(id.to_string()))?)
    }
}

/// What is in a folder, which need not exist.
pub fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    if_found(fs::read_dir(folder))?.into_iter().flatten().collect()
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
