//! HDFS, over its own protocols: no JVM is needed.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::remote::{RUNTIME, RangeReader, wait};
use super::{Entry, FileSystem, StagedFile, Version, changed};

pub(super) struct Hdfs(Client);

impl Hdfs {
    /// An empty `name_node` means the configuration's `fs.defaultFS`.
    pub fn new(name_node: &str) -> io::Result<Self> {
        let builder = ClientBuilder::new().with_url(format!("hdfs://{name_node}"));
        builder.with_io_runtime(RUNTIME.handle().clone()).build().map(Self).map_err(explain)
    }

    fn create(&self, file: &Path, overwrite: bool) -> io::Result<Box<Writer>> {
        let options = WriteOptions::default().create_parent(false).overwrite(overwrite);
        Ok(Box::new(Writer(call(self.0.create(text(file)?, options))?)))
    }
}

impl FileSystem for Hdfs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        Ok(entry(&call(self.0.get_file_info(text(path)?))?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let name = |status: &FileStatus| Path::new(&status.path).file_name().unwrap_or_default().to_owned();
        Ok(call(self.0.list_status(text(folder)?, false))?.iter().map(|status| (name(status), entry(status))).collect())
    }

    fn read(&self, file: &Path, listed: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        let path = text(file)?;
        let file = call(self.0.read(path))?;
        if (file.file_length() as u64) < listed.len || version(&call(self.0.get_file_info(path))?).tag != listed.tag {
            return Err(changed());
        }
        Ok(Box::new(RangeReader::new(range, listed.len, move |range: Range<u64>| {
            let _entered = RUNTIME.enter();
            let chunks = file.read_range_stream(range.start as usize, (range.end - range.start) as usize);
            Ok(chunks.map_err(explain).boxed())
        })))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        call(self.0.mkdirs(text(folder)?, 0o755, true))
    }

    fn touch(&self, file: &Path) -> io::Result<()> {
        self.create(file, true)?.finish().map(drop)
    }

    fn stage(&self, staged: &Path, _: &Path) -> io::Result<Box<dyn StagedFile>> {
        Ok(self.create(staged, false)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        call(self.0.rename(text(from)?, text(to)?, false))
    }

    fn remove_all(&self, path: &Path) -> io::Result<()> {
        call(self.0.delete(text(path)?, true)).map(drop)
    }

    fn remove_if_empty(&self, folder: &Path) -> io::Result<()> {
        call(self.0.delete(text(folder)?, false)).map(drop)
    }
}

struct Writer(FileWriter);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        call(self.0.write_bytes(Bytes::copy_from_slice(bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Writer {
    fn finish(mut self: Box<Self>) -> io::Result<Bytes> {
        call(self.0.close()).map(|()| Bytes::new())
    }
}

fn entry(status: &FileStatus) -> Entry {
    if status.isdir { Entry::Folder } else { Entry::File(version(status)) }
}

fn version(status: &FileStatus) -> Version {
    Version { len: status.length as u64, tag: status.modification_time.to_string() }
}

fn text(path: &Path) -> io::Result<&str> {
    path.to_str().ok_or_else(|| io::Error::other("an HDFS path must be UTF-8"))
}

fn call<T>(call: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
    wait(call).map_err(explain)
}

fn explain(error: HdfsError) -> io::Error {
    match error {
        HdfsError::FileNotFound(_) => io::Error::new(io::ErrorKind::NotFound, "no such file or folder"),
        HdfsError::IOError(cause) => io::Error::other(format!("cannot talk to HDFS: {cause}")),
        HdfsError::GSSAPIError(_, _, cause) => io::Error::other(format!("Kerberos failed: {cause}")),
        HdfsError::InvalidArgument(cause) if cause == "No NameNode hosts found" => {
            io::Error::other("it has no port, and HADOOP_CONF_DIR defines no such name service")
        }
        HdfsError::RPCError(class, trace) | HdfsError::FatalRPCError(class, trace) => {
            let missing = class == "java.io.FileNotFoundException";
            let kind = if missing { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
            io::Error::new(kind, trace.lines().next().unwrap_or(&class))
        }
        error => io::Error::other(error),
    }
}
