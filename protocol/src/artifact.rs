//! A folder of files named by their content, as the manager and each agent keep one.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::digest::Hasher;
use crate::{Artifact, Digest};

/// A file appears under its digest only when it is whole.
#[derive(Debug, Clone)]
pub struct ArtifactFolder {
    root: PathBuf,
}

impl ArtifactFolder {
    /// Opens the folder, and removes the transfers that an earlier process left unfinished.
    pub fn open(root: &Path) -> io::Result<Self> {
        let folder = Self { root: root.to_owned() };
        if folder.partial().exists() {
            std::fs::remove_dir_all(folder.partial())?;
        }
        std::fs::create_dir_all(folder.partial())?;
        Ok(folder)
    }

    pub fn path(&self, id: Digest) -> PathBuf {
        self.root.join(id.hex())
    }

    pub fn receive(&self) -> io::Result<Incoming> {
        let (file, path) = NamedTempFile::new_in(self.partial())?.into_parts();
        Ok(Incoming { file: BufWriter::with_capacity(1 << 20, file.into()), path, hasher: Hasher::default(), size: 0 })
    }

    /// Gives a received file its name, durably.
    pub async fn keep(&self, received: Received) -> io::Result<Artifact> {
        let (root, target) = (self.root.clone(), self.path(received.artifact.id));
        let persist = move || {
            if !target.exists() {
                std::fs::File::open(&received.path)?.sync_all()?;
                received.path.persist(target)?;
            }
            std::fs::File::open(root)?.sync_all()?;
            Ok(received.artifact)
        };
        tokio::task::spawn_blocking(persist).await?
    }

    fn partial(&self) -> PathBuf {
        self.root.join("partial")
    }
}

/// A file on its way in. Dropping it leaves nothing behind.
pub struct Incoming {
    file: BufWriter<tokio::fs::File>,
    path: TempPath,
    hasher: Hasher,
    size: u64,
}

impl Incoming {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.file.write_all(bytes).await
    }

    pub async fn finish(mut self) -> io::Result<Received> {
        self.file.flush().await?;
        Ok(Received { artifact: Artifact { id: self.hasher.finish(), size: self.size }, path: self.path })
    }
}

/// A whole file that has not been kept yet. Dropping it leaves nothing behind.
pub struct Received {
    pub artifact: Artifact,
    pub path: TempPath,
}
