//! Containers' output, kept as files that outlive them.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use axum::body::Bytes;
use stokehold_protocol::{AppId, ContainerId, LOG_CUT, Memory, Stream};
use tokio::task::spawn_blocking;

use crate::signals::{Listener, Signals};

const READ_SIZE: u64 = 256 << 10;

pub struct Logs {
    root: PathBuf,
    grown: Signals<(ContainerId, Stream)>,
}

impl Logs {
    pub fn new(root: PathBuf) -> Self {
        Self { root, grown: Signals::default() }
    }

    /// Writes a piece at its offset and returns the log's length. A repeated piece changes nothing, and one that
    /// would leave a gap is dropped; the length tells the sender where to go on. Past `limit`, pieces are dropped and
    /// counted as written.
    pub async fn append(
        &self,
        id: ContainerId,
        stream: Stream,
        offset: u64,
        piece: Bytes,
        limit: Memory,
    ) -> io::Result<u64> {
        let path = self.path(id, stream);
        let write = move || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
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
        };
        let length = spawn_blocking(write).await?;
        self.grown.notify(&(id, stream));
        length
    }

    /// Makes a container's logs durable.
    pub async fn seal(&self, id: ContainerId) -> io::Result<()> {
        let paths: Vec<PathBuf> = Stream::ALL.iter().map(|stream| self.path(id, *stream)).collect();
        spawn_blocking(move || paths.iter().filter(|path| path.exists()).try_for_each(|p| File::open(p)?.sync_all()))
            .await?
    }

    /// The next bytes from `offset`; none if there are no more yet.
    pub async fn read(&self, id: ContainerId, stream: Stream, offset: u64) -> io::Result<Bytes> {
        let path = self.path(id, stream);
        let read = move || {
            let file = match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Bytes::new()),
                opened => opened?,
            };
            let mut piece = vec![0; file.metadata()?.len().saturating_sub(offset).min(READ_SIZE) as usize];
            file.read_exact_at(&mut piece, offset)?;
            Ok(piece.into())
        };
        spawn_blocking(read).await?
    }

    pub async fn length(&self, id: ContainerId, stream: Stream) -> io::Result<u64> {
        match tokio::fs::metadata(self.path(id, stream)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            found => Ok(found?.len()),
        }
    }

    pub fn listen(&self, id: ContainerId, stream: Stream) -> Listener<(ContainerId, Stream)> {
        self.grown.listen((id, stream))
    }

    /// The applications that have a folder here.
    pub async fn applications(&self) -> io::Result<Vec<AppId>> {
        Ok(entries(self.root.clone()).await?.iter().filter_map(|(name, _)| name.to_str()?.parse().ok()).collect())
    }

    /// How much an application's folder takes.
    pub async fn size(&self, id: AppId) -> io::Result<u64> {
        Ok(entries(self.root.join(id.to_string())).await?.iter().map(|(_, size)| size).sum())
    }

    pub async fn remove(&self, id: AppId) -> io::Result<()> {
        tokio::fs::remove_dir_all(self.root.join(id.to_string())).await
    }

    fn path(&self, id: ContainerId, stream: Stream) -> PathBuf {
        self.root.join(id.app.to_string()).join(format!("{id}.{stream}"))
    }
}

fn is_cut(file: &File, length: u64) -> io::Result<bool> {
    let (Some(start), mut tail) = (length.checked_sub(LOG_CUT.len() as u64), [0; LOG_CUT.len()]) else {
        return Ok(false);
    };
    file.read_exact_at(&mut tail, start).map(|()| tail == LOG_CUT)
}

/// The names and sizes in a folder, which need not exist.
async fn entries(folder: PathBuf) -> io::Result<Vec<(std::ffi::OsString, u64)>> {
    let list = move || match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => {
            listed?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?.len())))).collect()
        }
    };
    spawn_blocking(list).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn repeated_overlapping_and_early_pieces_leave_the_exact_log() {
        let folder = tempfile::tempdir().unwrap();
        let (logs, id) = (Logs::new(folder.path().into()), "app-1-1-0".parse().unwrap());
        for (offset, piece, length) in [(0, "abc", 3), (0, "abc", 3), (2, "cde", 5), (9, "xyz", 5), (1, "b", 5)] {
            assert_eq!(logs.append(id, Stream::Stdout, offset, piece.into(), Memory(5)).await.unwrap(), length);
        }
        assert_eq!(logs.read(id, Stream::Stdout, 1).await.unwrap(), "bcde");
        assert_eq!(logs.read(id, Stream::Stdout, u64::MAX).await.unwrap(), "");
        assert_eq!(logs.read(id, Stream::Stderr, 0).await.unwrap(), "");
        for (offset, piece, length) in [(4, "efg", 7), (4, "efg", 7), (7, "h", 8)] {
            assert_eq!(logs.append(id, Stream::Stdout, offset, piece.into(), Memory(6)).await.unwrap(), length);
        }
        assert_eq!(logs.read(id, Stream::Stdout, 0).await.unwrap(), [b"abcdef", LOG_CUT].concat());
    }
}
