//! What listing, reading and committing need of a place that holds files. Every call blocks.

#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "s3")]
mod s3;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Paths are absolute. One that does not exist is an error of the kind `NotFound`, unless a method says otherwise.
pub trait FileSystem: Send + Sync {
    fn entry(&self, path: &Path) -> io::Result<Entry>;

    /// The names directly inside a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>>;

    /// Streams from the start of `range` to the end of `version`, but fetches past `range` only on demand.
    fn read(&self, file: &Path, version: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>>;

    /// Copies a whole file. It needs only the right to read that file, and none to list its folder.
    fn download(&self, file: &Path, out: &mut dyn Write) -> io::Result<()> {
        let Entry::File(version) = self.entry(file)? else { return Err(io::Error::other("it is not a file")) };
        io::copy(&mut self.read(file, &version, 0..version.len)?, out).map(drop)
    }

    /// Creates its parents too. Where it can tell in the same step, a folder that exists is `AlreadyExists`.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;

    /// Creates an empty file, which becomes durable no earlier than the other changes to its folder.
    fn touch(&self, file: &Path) -> io::Result<()>;

    /// Makes the changes to a folder's names durable, where they are not so at once.
    fn sync_folder(&self, _folder: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Starts a file that nobody sees at `target` until it is published. `staged` is a fresh name in a job's staging
    /// folder, which holds [`CLAIM`]. Once that folder has been discarded, this fails and leaves nothing.
    fn stage(&self, staged: &Path, target: &Path) -> io::Result<Box<dyn StagedFile>>;

    fn publish(&self, staged: &Path, target: &Path, _receipt: &Bytes) -> io::Result<()> {
        self.rename(staged, target)
    }

    /// Removes a staging folder, with all that was staged in it and not published.
    fn discard(&self, staging: &Path) -> io::Result<()> {
        self.remove_all(staging)
    }

    /// Drops whatever is still staged for the files below `folder` that `is_own` names, though no staging folder notes
    /// it.
    fn abandon_unpublished(&self, _folder: &Path, _is_own: &dyn Fn(&str) -> bool) -> io::Result<()> {
        Ok(())
    }

    fn can_rename(&self) -> bool {
        true
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, or a folder with all that it holds. It need not exist.
    fn remove_all(&self, path: &Path) -> io::Result<()>;

    /// Fails or does nothing if the folder holds anything.
    fn remove_if_empty(&self, folder: &Path) -> io::Result<()>;
}

/// The file that makes a staging folder exist even where folders are only prefixes.
pub const CLAIM: &str = "claim";

pub trait StagedFile: Write + Send {
    /// Makes the bytes durable, and returns the receipt that [`FileSystem::publish`] needs.
    fn finish(self: Box<Self>) -> io::Result<Bytes>;
}

#[derive(Debug)]
pub enum Entry {
    Folder,
    File(Version),
    /// Why it is neither.
    Other(String),
}

/// A file as it was listed. What is appended later is not read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub len: u64,
    /// Tells the file from another that took its name.
    pub tag: String,
}

fn changed() -> io::Error {
    io::Error::other("it has shrunk or been replaced since it was listed")
}

/// One file system.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FileSystemId {
    Local,
    S3 { bucket: String },
    Hdfs { name_node: String },
}

impl fmt::Display for FileSystemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => Ok(()),
            Self::S3 { bucket } => write!(f, "s3://{bucket}"),
            Self::Hdfs { name_node } => write!(f, "hdfs://{name_node}"),
        }
    }
}

/// The tasks of a process share one client, and so its connections and credentials.
pub fn at(origin: &FileSystemId) -> io::Result<Arc<dyn FileSystem>> {
    static CLIENTS: Mutex<BTreeMap<FileSystemId, Arc<dyn FileSystem>>> = Mutex::new(BTreeMap::new());
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(origin) {
        return Ok(Arc::clone(client));
    }
    let client: Arc<dyn FileSystem> = match origin {
        FileSystemId::Local => Arc::new(local::Local),
        #[cfg(feature = "s3")]
        FileSystemId::S3 { bucket } => Arc::new(s3::S3::new(bucket)?),
        #[cfg(not(feature = "s3"))]
        FileSystemId::S3 { .. } => return Err(io::Error::other("s3:// needs the `s3` feature of the stokehold crate")),
        #[cfg(feature = "hdfs")]
        FileSystemId::Hdfs { name_node } => Arc::new(hdfs::Hdfs::new(name_node)?),
        #[cfg(not(feature = "hdfs"))]
        FileSystemId::Hdfs { .. } => {
            return Err(io::Error::other("hdfs:// needs the `hdfs` feature of the stokehold crate"));
        }
    };
    clients.insert(origin.clone(), Arc::clone(&client));
    Ok(client)
}

/// Turns `NotFound` into `None`.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
