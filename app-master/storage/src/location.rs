//! A path on some file system.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::file_system::{self, Entry, FileSystem, FileSystemId};

/// It is absolute, because executors need not share the driver's working folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    origin: FileSystemId,
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    path: OsString,
}

impl Location {
    /// As in Hadoop, what follows a URL's host is the path itself: nothing is percent-decoded.
    pub fn parse(name: &Path) -> io::Result<Self> {
        let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let url = name.to_str().and_then(|name| name.split_once(":/")).filter(|(scheme, _)| is_scheme(scheme));
        let Some((scheme, rest)) = url else { return Ok(Self::new(FileSystemId::Local, &std::path::absolute(name)?)) };
        let (host, path) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        let origin = match (scheme.to_ascii_lowercase().as_str(), host) {
            ("file", "" | "localhost") => FileSystemId::Local,
            ("file", _) => return Err(io::Error::other("a file URL has three slashes, as in file:///data/books")),
            ("s3" | "s3a", "") => return Err(io::Error::other("it names no bucket, as s3://BUCKET/KEY does")),
            ("s3" | "s3a", bucket) => FileSystemId::S3 { bucket: bucket.to_owned() },
            ("hdfs", name_node) => FileSystemId::Hdfs { name_node: name_node.to_owned() },
            _ => return Err(io::Error::other(format!("{scheme}:// is not supported; use a path, s3:// or hdfs://"))),
        };
        Ok(Self::new(origin, &Path::new("/").join(path)))
    }

    fn new(origin: FileSystemId, path: &Path) -> Self {
        Self { origin, path: path.components().collect::<PathBuf>().into() }
    }

    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self::new(self.origin.clone(), &self.path().join(name))
    }

    pub(crate) fn parent(&self) -> Self {
        self.join(self.path().parent().unwrap_or(self.path()))
    }

    pub fn file_system(&self) -> io::Result<Arc<dyn FileSystem>> {
        file_system::at(&self.origin)
    }

    pub fn entry(&self) -> io::Result<Entry> {
        self.file_system()?.entry(self.path())
    }

    /// A path or URL that [`parse`](Self::parse) reads back.
    pub fn name(&self) -> PathBuf {
        let mut name = OsString::from(self.origin.to_string());
        name.push(&self.path);
        name.into()
    }

    pub(crate) fn unreadable(&self, cause: impl fmt::Display) -> Unreadable {
        Unreadable { path: self.name(), cause: cause.to_string() }
    }

    pub fn is_local(&self) -> bool {
        self.origin == FileSystemId::Local
    }
}

/// Why an input could not be listed.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct Unreadable {
    pub path: PathBuf,
    pub cause: String,
}

/// A name that readers pass over.
pub(crate) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'_' | b'.', ..])
}

/// A fault of the data itself, which no retry would mend.
pub fn bad_data(cause: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(input: &str) -> io::Result<String> {
        Ok(Location::parse(input.as_ref())?.name().display().to_string())
    }

    #[test]
    fn every_spelling_of_a_place_gives_one_name() {
        let cases = [
            ("/a//b/./c/", "/a/b/c"),
            ("file:///a/b", "/a/b"),
            ("file:/a/b", "/a/b"),
            ("/odd/s3://name", "/odd/s3:/name"),
            ("S3A://bucket/a b/%20?/", "s3://bucket/a b/%20?"),
            ("s3://bucket", "s3://bucket/"),
            ("hdfs://host:8020/a", "hdfs://host:8020/a"),
            ("hdfs:/a", "hdfs:///a"),
        ];
        for (input, expected) in cases {
            assert_eq!(name(input).unwrap(), expected);
        }
        assert_eq!(Path::new(&name("a").unwrap()), std::env::current_dir().unwrap().join("a"));
    }

    #[test]
    fn a_bad_url_says_what_to_write() {
        for (input, advice) in [("gs://b/k", "gs:// is not"), ("file://a/b", "three slashes"), ("s3:///k", "no bucket")]
        {
            assert!(name(input).unwrap_err().to_string().contains(advice), "{input}");
        }
    }
}
