//! HDFS, over its own protocols: no JVM is needed.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::net::ToSocketAddrs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::remote::{RUNTIME, RangeReader, wait};
use super::{Entry, FileSystem, StagedFile, Version, changed, if_found};

const DEFAULT_PORT: u16 = 8020;
const UMASK: &str = "fs.permissions.umask-mode";

pub(super) struct Hdfs {
    client: Client,
    /// The permission bits that the umask leaves.
    allowed: u32,
}

impl Hdfs {
    /// An empty `name_node` means the configuration's `fs.defaultFS`.
    pub fn new(name_node: &str) -> io::Result<Self> {
        let connect = |url| ClientBuilder::new().with_url(url).with_io_runtime(RUNTIME.handle().clone()).build();
        let client = match connect(format!("hdfs://{name_node}")) {
            // A name with no port is a name service, or else a host.
            Err(_) if (name_node, DEFAULT_PORT).to_socket_addrs().is_ok() => {
                connect(format!("hdfs://{name_node}:{DEFAULT_PORT}"))
            }
            client => client,
        };
        let umask = setting(UMASK)?.unwrap_or_else(|| "022".into());
        let allowed =
            allowed_by(&umask).ok_or_else(|| io::Error::other(format!("{UMASK}: {umask:?} is not a umask")))?;
        Ok(Self { client: client.map_err(explain)?, allowed })
    }

    fn create(&self, file: &Path, overwrite: bool) -> io::Result<Box<Writer>> {
        let options =
            WriteOptions::default().create_parent(false).overwrite(overwrite).permission(0o666 & self.allowed);
        Ok(Box::new(Writer(call(self.client.create(text(file)?, options))?)))
    }
}

impl FileSystem for Hdfs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        Ok(entry(&call(self.client.get_file_info(text(path)?))?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let name = |status: &FileStatus| Path::new(&status.path).file_name().unwrap_or_default().to_owned();
        Ok(call(self.client.list_status(text(folder)?, false))?
            .iter()
            .map(|status| (name(status), entry(status)))
            .collect())
    }

    fn read(&self, file: &Path, listed: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        let path = text(file)?;
        let file = call(self.client.read(path))?;
        if (file.file_length() as u64) < listed.len
            || version(&call(self.client.get_file_info(path))?).tag != listed.tag
        {
            return Err(changed());
        }
        Ok(Box::new(RangeReader::new(range, listed.len, move |range: Range<u64>| {
            let _entered = RUNTIME.enter();
            let chunks = file.read_range_stream(range.start as usize, (range.end - range.start) as usize);
            Ok(chunks.map_err(explain).boxed())
        })))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        call(self.client.mkdirs(text(folder)?, self.allowed, true))
    }

    fn touch(&self, file: &Path) -> io::Result<()> {
        self.create(file, true)?.finish().map(drop)
    }

    fn stage(&self, staged: &Path, _: &Path) -> io::Result<Box<dyn StagedFile>> {
        Ok(self.create(staged, false)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        call(self.client.rename(text(from)?, text(to)?, false))
    }

    fn remove_all(&self, path: &Path) -> io::Result<()> {
        call(self.client.delete(text(path)?, true)).map(drop)
    }

    fn remove_if_empty(&self, folder: &Path) -> io::Result<()> {
        call(self.client.delete(text(folder)?, false)).map(drop)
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

/// One of Hadoop's settings. hdfs-native reads the same files, but keeps them to itself.
fn setting(name: &str) -> io::Result<Option<String>> {
    let home = || Some(PathBuf::from(std::env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
    let (folder, mut value) = (std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(home), None);
    for path in folder.iter().flat_map(|folder| ["core-site.xml", "hdfs-site.xml"].map(|file| folder.join(file))) {
        let Some(text) = if_found(std::fs::read_to_string(&path))? else { continue };
        let options = roxmltree::ParsingOptions {
            allow_dtd: true,
            entity_resolver: Some(&|_, _| Ok(Some(""))),
            ..Default::default()
        };
        let document = roxmltree::Document::parse_with_options(&text, options);
        let document = document.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        let field = |property: roxmltree::Node, tag| {
            Some(property.children().find(|it| it.has_tag_name(tag))?.text()?.trim().to_owned())
        };
        let properties = document.descendants().filter(|node| field(*node, "name").is_some_and(|own| own == name));
        value = properties.filter_map(|property| field(property, "value")).next_back().or(value);
    }
    Ok(value)
}

/// Reads a umask: `027`, or what it allows, as in `u=rwx,g=rx,o=`.
fn allowed_by(umask: &str) -> Option<u32> {
    if let Ok(octal) = u32::from_str_radix(umask, 8) {
        return Some(0o777 & !octal);
    }
    let bits = |letters: &str, all: &[(char, u32)]| {
        letters.chars().try_fold(0, |bits, letter| Some(bits | all.iter().find(|(known, _)| *known == letter)?.1))
    };
    umask.split(',').try_fold(0, |allowed, clause| {
        let (who, what) = clause.trim().split_once('=')?;
        let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        Some(allowed & !who | who & bits(what, &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?)
    })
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
            io::Error::other("there is no such host, and HADOOP_CONF_DIR defines no such name service")
        }
        HdfsError::RPCError(class, trace) | HdfsError::FatalRPCError(class, trace) => {
            let missing = class == "java.io.FileNotFoundException";
            let kind = if missing { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
            io::Error::new(kind, trace.lines().next().unwrap_or(&class))
        }
        error => io::Error::other(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        assert_eq!(
            ["027", "u=rwx,g=rx,o=", "a=r,u=rwx", "lax"].map(allowed_by),
            [Some(0o750), Some(0o750), Some(0o744), None]
        );
    }

    #[test]
    fn a_host_with_no_port_is_dialled_at_the_usual_one() {
        // Only Linux has more than one loopback address.
        let mut hosts = (1..255).rev().map(|last| format!("127.0.0.{last}"));
        let listener = hosts.find_map(|host| std::net::TcpListener::bind((host, DEFAULT_PORT)).ok()).unwrap();
        let hdfs = Hdfs::new(&listener.local_addr().unwrap().ip().to_string()).unwrap();
        std::thread::spawn(move || hdfs.entry("/".as_ref()).map(drop));
        listener.accept().unwrap();
    }
}
