//! The folder in which a daemon keeps its state.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use stokehold_protocol::random_token;

/// A folder that one process holds at a time.
#[derive(Debug)]
pub struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    /// Takes the folder, making it private to this user if it is new.
    pub fn lock(path: &Path) -> io::Result<Self> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let lock = File::create(path.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => Ok(Self { path: path.canonicalize()?, _lock: lock }),
                Err(TryLockError::WouldBlock) => Err(io::Error::other("another stoke process is using it")),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        open().map_err(|error| io::Error::new(error.kind(), format!("data folder {}: {error}", path.display())))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of the file `name`, which is made with a random token the first time.
    pub fn token(&self, name: &str) -> io::Result<String> {
        let path = self.path.join(name);
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(file, "{}", random_token())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
        }
        read_token(&path)
    }
}

/// Reads a token from a file, without the byte-order mark and white space that editors put around it.
pub fn read_token(path: &Path) -> io::Result<String> {
    let fault = |problem: &dyn std::fmt::Display| io::Error::other(format!("{}: {problem}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| fault(&error))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() { Err(fault(&"the file is empty")) } else { Ok(token.to_owned()) }
}
