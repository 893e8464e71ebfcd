//! A folder of files named by their content, as the manager and each agent keep one.

use std::collections::HashSet;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use stokehold_protocol::{Artifact, Digest, Hasher, Memory};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};

/// Whoever has just uploaded a file, or found it, can count on it for this long.
pub const FRESH: Duration = Duration::from_secs(600);

/// A file appears under its digest only when it is whole.
#[derive(Debug, Clone)]
pub struct ArtifactFolder {
    root: PathBuf,
    /// Held while a file's time of last use is set, or is read to decide on its removal.
    dating: Arc<Mutex<()>>,
}

impl ArtifactFolder {
    /// Opens the folder, and removes the transfers that an earlier process left unfinished.
    pub fn open(root: &Path) -> io::Result<Self> {
        let folder = Self { root: root.to_owned(), dating: Arc::default() };
        if folder.partial().exists() {
            std::fs::remove_dir_all(folder.partial())?;
        }
        std::fs::create_dir_all(folder.partial())?;
        Ok(folder)
    }

    pub fn path(&self, id: Digest) -> PathBuf {
        self.root.join(id.hex())
    }

    /// Says whether a file is there, and notes that it is in use.
    pub fn touch(&self, id: Digest) -> bool {
        let _dating = self.dating.lock().unwrap_or_else(PoisonError::into_inner);
        std::fs::File::open(self.path(id)).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    /// Reads a whole file, to say whether it still has the content that names it.
    pub fn is_intact(&self, id: Digest) -> io::Result<bool> {
        let (mut file, mut hasher) =
            (io::BufReader::with_capacity(1 << 20, std::fs::File::open(self.path(id))?), Hasher::default());
        while let piece @ [_, ..] = file.fill_buf()? {
            let length = piece.len();
            hasher.update(piece);
            file.consume(length);
        }
        Ok(hasher.finish() == id)
    }

    /// Removes the files that have gone unused for `age`, and the longest unused ones beyond `size`.
    pub fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> io::Result<()> {
        let in_use: HashSet<_> = in_use.iter().map(|id| self.path(*id)).collect();
        let mut files = Vec::new();
        for entry in std::fs::read_dir(&self.root)? {
            let (metadata, path) = entry.and_then(|entry| Ok((entry.metadata()?, entry.path())))?;
            files.extend(metadata.is_file().then_some((
                in_use.contains(&path),
                metadata.modified()?,
                metadata.len(),
                path,
            )));
        }
        files.sort_unstable();
        let mut taken = 0;
        for (is_in_use, _, length, path) in files.into_iter().rev() {
            taken += length;
            let _dating = self.dating.lock().unwrap_or_else(PoisonError::into_inner);
            let unused_for = path.metadata()?.modified()?.elapsed().unwrap_or_default();
            if !is_in_use && unused_for > FRESH && (unused_for > age || taken > size.0) {
                std::fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    pub fn receive(&self) -> io::Result<Incoming> {
        let (file, path) = NamedTempFile::new_in(self.partial())?.into_parts();
        Ok(Incoming { file: BufWriter::with_capacity(1 << 20, file.into()), path, hasher: Hasher::default(), size: 0 })
    }

    /// Gives a received file its name, durably.
    pub async fn keep(&self, received: Received) -> io::Result<Artifact> {
        let (folder, id) = (self.clone(), received.artifact.id);
        let persist = move || {
            if !folder.touch(id) {
                std::fs::File::open(&received.path)?.sync_all()?;
                received.path.persist(folder.path(id))?;
            }
            std::fs::File::open(folder.root)?.sync_all()?;
            Ok(received.artifact)
        };
        tokio::task::spawn_blocking(persist).await?
    }

    /// For files that are not whole yet. It is emptied when the folder is opened.
    pub fn partial(&self) -> PathBuf {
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
