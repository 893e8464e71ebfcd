//! Containers' output, kept as files that outlive them.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use stokehold_protocol::{AppId, ContainerId, LOG_CUT, Memory, Stream};

use crate::store::Logs;

const READ_SIZE: u64 = 256 << 10;

/// It holds a folder for each application.
pub struct LogFolder(pub PathBuf);

impl LogFolder {
    fn path(&self, id: ContainerId, stream: Stream) -> PathBuf {
        self.0.join(id.app.to_string()).join(format!("{id}.{stream}"))
    }
}

impl Logs for LogFolder {
    fn append(&self, id: ContainerId, stream: Stream, offset: u64, piece: &[u8], limit: Memory) -> io::Result<u64> {
        let path = self.path(id, stream);
        path.parent().map(fs::create_dir_all).transpose()?;
        let file = OpenOptions::new().create(true).read(true).write(true).truncate(false).open(path)?;
        let length = file.metadata()?.len();
        let end = offset.saturating_add(piece.len() as u64);
        if length >= limit.0 && is_cut(&file, length)? {
            return Ok(end);
        }
        let known = length.checked_sub(offset).and_then(|known| usize::try_from(known).ok());
        let new = known.and_then(|known| piece.get(known..)).unwrap_or_default();
        let room = usize::try_from(limit.0.saturating_sub(length)).unwrap_or(usize::MAX);
        if new.len() > room {
            return file.write_all_at(&[&new[..room], LOG_CUT].concat(), length).map(|()| end);
        }
        file.write_all_at(new, length)?;
        Ok(length + new.len() as u64)
    }

    fn seal(&self, id: ContainerId) -> io::Result<()> {
        let paths = Stream::ALL.iter().map(|stream| self.path(id, *stream));
        paths.filter(|path| path.exists()).try_for_each(|path| File::open(path)?.sync_all())
    }

    fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> io::Result<Vec<u8>> {
        let Some(file) = if_found(File::open(self.path(id, stream)))? else { return Ok(Vec::new()) };
        let mut piece = vec![0; file.metadata()?.len().saturating_sub(offset).min(READ_SIZE) as usize];
        file.read_exact_at(&mut piece, offset).map(|()| piece)
    }

    fn length(&self, id: ContainerId, stream: Stream) -> io::Result<u64> {
        Ok(if_found(fs::metadata(self.path(id, stream)))?.map_or(0, |found| found.len()))
    }

    fn applications(&self) -> io::Result<Vec<AppId>> {
        Ok(entries(&self.0)?.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    fn size(&self, id: AppId) -> io::Result<u64> {
        entries(&self.0.join(id.to_string()))?.iter().map(|entry| Ok(entry.metadata()?.len())).sum()
    }

    fn remove(&self, id: AppId) -> io::Result<()> {
        fs::remove_dir_all(self.0.join(id.to_string()))
    }
}

fn is_cut(file: &File, length: u64) -> io::Result<bool> {
    let (Some(start), mut tail) = (length.checked_sub(LOG_CUT.len() as u64), [0; LOG_CUT.len()]) else {
        return Ok(false);
    };
    file.read_exact_at(&mut tail, start).map(|()| tail == LOG_CUT)
}

/// What is in a folder, which need not exist.
pub fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    if_found(fs::read_dir(folder))?.into_iter().flatten().collect()
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_overlapping_and_early_pieces_leave_the_exact_log() {
        let folder = tempfile::tempdir().unwrap();
        let (logs, id) = (LogFolder(folder.path().into()), "app-1-1-0".parse().unwrap());
        for (offset, piece, length) in [(0, "abc", 3), (0, "abc", 3), (2, "cde", 5), (9, "xyz", 5), (1, "b", 5)] {
            assert_eq!(logs.append(id, Stream::Stdout, offset, piece.as_bytes(), Memory(5)).unwrap(), length);
        }
        assert_eq!(logs.read(id, Stream::Stdout, 1).unwrap(), b"bcde");
        assert_eq!(logs.read(id, Stream::Stdout, u64::MAX).unwrap(), b"");
        assert_eq!(logs.read(id, Stream::Stderr, 0).unwrap(), b"");
        for (offset, piece, length) in [(4, "efg", 7), (4, "efg", 7), (7, "h", 8)] {
            assert_eq!(logs.append(id, Stream::Stdout, offset, piece.as_bytes(), Memory(6)).unwrap(), length);
        }
        assert_eq!(logs.read(id, Stream::Stdout, 0).unwrap(), [b"abcdef", LOG_CUT].concat());
    }
}
