//! Text files, in and out.

use std::fmt::Display;
use std::io::{self, BufRead, BufWriter, IntoInnerError, Read, Write};
use std::marker::PhantomData;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::{self, FileSplit, InputFile};
use super::lines::LineReader;
use super::location::{Location, bad_data};
use super::output::{self, Format};
use super::{Compression, Output, listing};
use crate::context::Context;
use crate::data::Data;
use crate::error::Result;
use crate::plan::{Batches, Operator, Partition, Site, Stream};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;

/// How much of a file [`check_is_text`] looks at.
const HEAD: u64 = 10;

impl Context {
    /// The lines of a file, a folder, a glob, or several of those with commas between. See [`storage`](super) for paths.
    ///
    /// Lines end at LF, CRLF or CR. A leading byte-order mark is dropped, and bytes that are not UTF-8 become U+FFFD.
    /// A line may be 256 MiB long. Files that end in `.gz`, `.bz2` or `.zst` are decompressed, and are one split each.
    ///
    /// The first action lists the files, and cuts them into at least
    /// [`default_parallelism`](Self::default_parallelism) splits of at most 128 MiB.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("poem.txt");
    /// std::fs::write(&path, "fire\r\nand steam")?;
    /// assert_eq!(stokehold::Context::local()?.text_file(&path).collect()?, ["fire", "and steam"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn text_file(&self, path: impl AsRef<Path>) -> Rdd<String> {
        self.text_file_in(path, self.default_parallelism())
    }

    /// Like [`text_file`](Self::text_file), in at least that many splits if the input has as many bytes.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("poem.txt");
    /// std::fs::write(&path, "fire\nand steam\n")?;
    /// assert_eq!(stokehold::Context::local()?.text_file_in(&path, 7).num_partitions()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn text_file_in(&self, path: impl AsRef<Path>, min_partitions: usize) -> Rdd<String> {
        let (site, path) = (Site::caller("text_file"), path.as_ref().to_owned());
        let unit = |file: &InputFile| Ok(if is_compressed(file)? { file.len() } else { 1 });
        input::source(self, site, ReadLines, move || {
            input::cut(&listing::list(&path)?, site.check_partitions(min_partitions)?, unit)
        })
    }
}

#[derive(Serialize, Deserialize)]
struct ReadLines;

impl Operator for ReadLines {
    type Out = String;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<String> + 'a> {
        let split: FileSplit = partition.split()?;
        let mut lines = open_lines(&split).map_err(|error| split.file.location.read_failure(error))?;
        Ok(move |out: &mut Vec<String>| lines.read(out).map_err(|error| split.file.location.read_failure(error)))
    }
}

fn open_lines(FileSplit { file, range }: &FileSplit) -> io::Result<LineReader<impl BufRead + use<>>> {
    let (mut source, end) = match is_compressed(file)? {
        true => (file.open_decompressed()?, u64::MAX),
        false => (file.open(range.clone())?, range.end),
    };
    // Every split checks, so that no closure is ever given the garbage.
    let mut head = Vec::new();
    if range.start == 0 {
        source.by_ref().take(HEAD).read_to_end(&mut head)?;
        check_is_text(&head)?;
    } else {
        check_is_text(&file.read(0..file.len().min(HEAD))?)?;
    }
    LineReader::new(io::Cursor::new(head).chain(source), range.start, end)
}

fn is_compressed(file: &InputFile) -> io::Result<bool> {
    Ok(Compression::of(file.location.path())? != Compression::None)
}

/// Refuses a file that announces itself as something else than UTF-8 text.
pub(super) fn check_is_text(head: &[u8]) -> io::Result<()> {
    Err(bad_data(match head {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "it is UTF-32; convert it to UTF-8",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is UTF-16; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`",
        [0x1f, 0x8b, 8, ..] => "it holds gzip data; a name that ends in .gz has that decompressed, once",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => {
            "it holds bzip2 data; a name that ends in .bz2 has that decompressed, once"
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "it holds zstd data; a name that ends in .zst has that decompressed, once",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "it is Parquet; read it with `parquet_file`",
        _ => return Ok(()),
    }))
}

impl<T: Data + Display> Rdd<T> {
    /// Writes a line per record into a new folder: `part-00000` and so on, one per partition, and `_SUCCESS` last.
    ///
    /// A folder that exists is refused, and a job that fails publishes nothing. Pass an [`Output`] to overwrite or to
    /// compress.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let output = folder.path().join("numbers");
    /// stokehold::Context::local()?.parallelize(1..=4, 2).save_as_text_file(&output)?;
    /// assert_eq!(std::fs::read_to_string(output.join("part-00001"))?, "3\n4\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn save_as_text_file(&self, folder: impl Into<Output>) -> Result<()> {
        let output = folder.into();
        let format = Lines { compression: output.compression.unwrap_or(Compression::None), records: PhantomData };
        output::save(self, Site::caller("save_as_text_file"), &output, format).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Lines<T> {
    compression: Compression,
    records: PhantomData<T>,
}

impl<T: Data + Display> Format for Lines<T> {
    type Record = T;

    fn extension(&self) -> String {
        self.compression.extension().to_owned()
    }

    fn write(&self, records: Batches<T>, file: impl Write + Send, part: &Location) -> TaskResult<()> {
        let failure = |error| part.write_failure(error);
        let mut text = BufWriter::with_capacity(256 << 10, self.compression.encoder(file).map_err(failure)?);
        records.for_each(|batch| batch.iter().try_for_each(|record| writeln!(text, "{record}")).map_err(failure))?;
        text.into_inner().map_err(IntoInnerError::into_error).and_then(|mut encoder| encoder.end()).map_err(failure)
    }
}
