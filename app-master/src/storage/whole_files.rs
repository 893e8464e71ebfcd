//! Files that are one record each.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::{self, InputFile};
use super::lines::BYTE_ORDER_MARK;
use super::listing;
use super::location::bad_data;
use super::text::check_is_text;
use crate::context::Context;
use crate::data::Data;
use crate::plan::{Operator, Partition, Site, Stream};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;

const MAX_FILE: u64 = 1 << 30;
/// Opening a file costs about as much as reading this many bytes.
const OPEN_COST: u64 = 256 << 10;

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
        self.whole_files(Site::caller("whole_text_files"), path.as_ref(), WholeText)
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
        self.whole_files(Site::caller("binary_files"), path.as_ref(), WholeBytes)
    }

    fn whole_files<O: Operator>(&self, site: Site, path: &Path, operator: O) -> Rdd<O::Out> {
        let (path, wanted) = (path.to_owned(), self.default_parallelism());
        input::source(self, site, operator, move || {
            let files = listing::list(&path)?;
            for file in &files {
                check_size(file.len()).map_err(|error| file.location.unreadable(error))?;
            }
            let weight = |file: &InputFile| file.len() + OPEN_COST;
            let total = files.iter().map(weight).sum();
            Ok(input::gather(files, input::share(total, total, wanted), weight))
        })
    }
}

fn check_size(len: u64) -> io::Result<()> {
    if len > MAX_FILE { Err(bad_data("it is over the whole-file limit of 1 GiB; read it in records")) } else { Ok(()) }
}

/// One file to a batch, since any may be large.
fn each_file<T: Data>(
    partition: Partition,
    read: fn(&InputFile) -> io::Result<T>,
) -> TaskResult<impl Stream<(String, T)> + use<T>> {
    let mut files = partition.split::<Vec<InputFile>>()?.into_iter();
    Ok(move |out: &mut Vec<(String, T)>| {
        if let Some(file) = files.next() {
            let contents = read(&file).map_err(|error| file.location.read_failure(error))?;
            out.push((file.location.name().display().to_string(), contents));
        }
        Ok(())
    })
}

#[derive(Serialize, Deserialize)]
struct WholeText;

impl Operator for WholeText {
    type Out = (String, String);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a> {
        each_file(partition, |file| {
            let mut bytes = Vec::with_capacity(file.len() as usize);
            check_size(file.open_decompressed()?.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64)?;
            check_is_text(&bytes)?;
            if bytes.starts_with(BYTE_ORDER_MARK) {
                bytes.drain(..BYTE_ORDER_MARK.len());
            }
            Ok(String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()))
        })
    }
}

#[derive(Serialize, Deserialize)]
struct WholeBytes;

impl Operator for WholeBytes {
    type Out = (String, Vec<u8>);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a> {
        each_file(partition, |file| file.read(0..file.len()))
    }
}
