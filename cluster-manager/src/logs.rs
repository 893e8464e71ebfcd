//! Containers' output, kept as files that outlive them.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use axum::body::Bytes;
use stokehold_protocol::{ContainerId, Stream};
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
    /// would leave a gap is dropped; the length tells the sender where to go on.
    pub async fn append(&self, id: ContainerId, stream: Stream, offset: u64, piece: Bytes) -> io::Result<u64> {
        let path = self.path(id, stream);
        let write = move || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let file = OpenOptions::new().create(true).write(true).truncate(false).open(path)?;
            let length = file.metadata()?.len();
            let known = length.checked_sub(offset).and_then(|known| usize::try_from(known).ok());
            let new = known.and_then(|known| piece.get(known..)).unwrap_or_default();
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

    pub fn listen(&self, id: ContainerId, stream: Stream) -> Listener<(ContainerId, Stream)> {
        self.grown.listen((id, stream))
    }

    fn path(&self, id: ContainerId, stream: Stream) -> PathBuf {
        self.root.join(id.app.to_string()).join(format!("{id}.{stream}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn repeated_overlapping_and_early_pieces_leave_the_exact_log() {
        let folder = tempfile::tempdir().unwrap();
        let (logs, id) = (Logs::new(folder.path().into()), "app-1-1-0".parse().unwrap());
        for (offset, piece, length) in [(0, "abc", 3), (0, "abc", 3), (2, "cde", 5), (9, "xyz", 5), (1, "b", 5)] {
            assert_eq!(logs.append(id, Stream::Stdout, offset, piece.into()).await.unwrap(), length);
        }
        assert_eq!(logs.read(id, Stream::Stdout, 1).await.unwrap(), "bcde");
        assert_eq!(logs.read(id, Stream::Stdout, u64::MAX).await.unwrap(), "");
        assert_eq!(logs.read(id, Stream::Stderr, 0).await.unwrap(), "");
    }
}
