//! Files that are one record each.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result, Shipped};
use stokehold_storage::{InputFile, bad_data};

use super::compression::open_decompressed;
use super::failure::{list, read_failure, unreadable};
use super::lines::BYTE_ORDER_MARK;
use super::splits::{OPEN_COST, gather, share, source};
use super::text::check_is_text;
use crate::batch::Stream;
use crate::context::Context;
use crate::data::Data;
use crate::rdd::{AnyRdd, Rdd};
use crate::task::{Partition, ship_operator};

const MAX_FILE: u64 = 1 << 30;

impl Context {
    /// The path or URL and the whole text of each file. Small files share a partition, and a file may be 1 GiB.
    ///
    /// Files are named, decompressed and decoded as for [`text_file`](Self::text_file), and line ends are kept.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// std::fs::write(folder.join("poem.txt"), "fire\nand steam")?;
    /// let (path, text) = stokehold::Context::local()?.whole_text_files(folder).collect()?.remove(0);
    /// assert!(path.ends_with("/poem.txt") && text == "fire\nand steam");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn whole_text_files(&self, path: impl AsRef<Path>) -> Rdd<(String, String)> {
        Rdd::new(self.whole_files(CallSite::caller("whole_text_files"), path.as_ref(), text_reader()))
    }

    /// The path or URL and the bytes of each file, as stored. Small files share a partition, and a file may be 1 GiB.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// std::fs::write(folder.join("dot.png"), [0x89, b'P'])?;
    /// let images = stokehold::Context::local()?.binary_files(folder.join("*.png"));
    /// assert_eq!(images.map(|(_path, bytes)| bytes.len()).collect()?, [2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn binary_files(&self, path: impl AsRef<Path>) -> Rdd<(String, Vec<u8>)> {
        Rdd::new(self.whole_files(CallSite::caller("binary_files"), path.as_ref(), byte_reader()))
    }

    fn whole_files(&self, site: CallSite, path: &Path, operator: Result<Shipped>) -> Arc<AnyRdd> {
        let (path, wanted) = (path.to_owned(), self.default_parallelism());
        source(self, site, operator, move || {
            let files = list(&path)?;
            for file in &files {
                check_size(file.size()).map_err(|error| unreadable(&file.location, error))?;
            }
            let weight = |file: &InputFile| file.size() + OPEN_COST;
            let total = files.iter().map(weight).sum();
            Ok(gather(files, share(total, total, wanted), weight))
        })
    }
}

fn check_size(len: u64) -> io::Result<()> {
    if len > MAX_FILE { Err(bad_data("it is over the whole-file limit of 1 GiB; read it in records")) } else { Ok(()) }
}

/// One file to a batch, since any may be large.
fn each_file<T: Data>(partition: &Partition, read: fn(&InputFile) -> io::Result<T>) -> TaskResult<Stream> {
    let mut files = partition.split::<Vec<InputFile>>()?.into_iter();
    Ok(Stream::of(move |out: &mut Vec<(String, T)>| {
        if let Some(file) = files.next() {
            let contents = read(&file).map_err(|error| read_failure(&file.location, error))?;
            out.push((file.location.name().display().to_string(), contents));
        }
        Ok(())
    }))
}

fn byte_reader() -> Result<Shipped> {
    ship_operator(&(), |_, partition| each_file(partition, |file| file.read(0..file.size())))
}

fn text_reader() -> Result<Shipped> {
    ship_operator(&(), |_, partition| each_file(partition, read_text))
}

fn read_text(file: &InputFile) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(file.size() as usize);
    check_size(open_decompressed(file)?.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64)?;
    check_is_text(&bytes)?;
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()))
}
