//! Text files, in and out.

use std::fmt::Display;
use std::io::{self, BufRead, BufWriter, IntoInnerError, Read, Write};
use std::path::Path;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result};
use stokehold_storage::{InputFile, Location, bad_data};

use super::compression::{Compression, open_decompressed};
use super::failure::{list, read_failure, write_failure};
use super::lines::LineReader;
use super::output::{Output, Part, WritePart, save};
use super::splits::{FileSplit, cut, sized_source};
use crate::batch::{AnyBatch, Stream, typed};
use crate::context::Context;
use crate::data::Data;
use crate::rdd::Rdd;
use crate::shipping::Maker;
use crate::task::ship_operator;

/// How much of a file [`check_is_text`] looks at.
const HEAD: u64 = 10;

impl Context {
    /// The lines of a file, a folder, a glob, or several of those with commas between. See [`storage`](super) for
    /// paths.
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
        self.lines_of(CallSite::caller("text_file"), path.as_ref(), min_partitions)
    }

    fn lines_of(&self, site: CallSite, path: &Path, wanted: usize) -> Rdd<String> {
        let operator = ship_operator(&(), |_, partition| {
            let split: FileSplit = partition.split()?;
            let mut lines = open_lines(&split).map_err(|error| read_failure(&split.file.location, error))?;
            Ok(Stream::of(move |out| lines.read(out).map_err(|error| read_failure(&split.file.location, error))))
        });
        let path = path.to_owned();
        let splits = move || cut(&list(&path)?, site.check_partitions(wanted)?, unit_of_text);
        Rdd::new(sized_source(self, site, operator, splits, FileSplit::size))
    }
}

fn open_lines(FileSplit { file, range }: &FileSplit) -> io::Result<LineReader<impl BufRead + use<>>> {
    let (mut source, end) = match is_compressed(file)? {
        true => (open_decompressed(file)?, u64::MAX),
        false => (file.open(range.clone())?, range.end),
    };
    // Every split checks, so that no closure is ever given the garbage.
    let mut head = Vec::new();
    if range.start == 0 {
        source.by_ref().take(HEAD).read_to_end(&mut head)?;
        check_is_text(&head)?;
    } else {
        check_is_text(&file.read(0..file.size().min(HEAD))?)?;
    }
    LineReader::new(io::Cursor::new(head).chain(source), range.start, end)
}

/// Text can be cut anywhere, unless it is compressed.
pub(super) fn unit_of_text(file: &InputFile) -> io::Result<u64> {
    Ok(if is_compressed(file)? { file.size() } else { 1 })
}

pub(super) fn is_compressed(file: &InputFile) -> io::Result<bool> {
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
        let extension = output.compression.map_or("", Compression::extension);
        let format =
            Maker::new(&(), |_, ()| -> WritePart { |part| write_text(part, &mut Vec::<T>::new(), write_lines::<T>) });
        save(&self.any, CallSite::caller("save_as_text_file"), &output, extension, format).map(drop)
    }
}

fn write_lines<T: Data + Display>(batch: &mut dyn AnyBatch, text: &mut dyn Write) -> io::Result<()> {
    for record in typed::<T>(batch).as_slice() {
        writeln!(text, "{record}")?;
    }
    Ok(())
}

fn write_text(
    mut part: Part,
    batch: &mut dyn AnyBatch,
    write: fn(&mut dyn AnyBatch, &mut dyn Write) -> io::Result<()>,
) -> TaskResult<()> {
    let failure = |error| write_failure(part.location, error);
    compressed(part.file, part.location, part.compression, &mut |text| {
        while part.records.pull(batch)? {
            write(batch, text).map_err(failure)?;
        }
        Ok(())
    })
}

/// Compresses what `write` writes.
pub(super) fn compressed(
    file: &mut dyn Write,
    location: &Location,
    compression: Option<Compression>,
    write: &mut dyn FnMut(&mut dyn Write) -> TaskResult<()>,
) -> TaskResult<()> {
    let failure = |error| write_failure(location, error);
    let encoder = compression.unwrap_or(Compression::None).encoder(file).map_err(failure)?;
    let mut text = BufWriter::with_capacity(256 << 10, encoder);
    write(&mut text)?;
    text.into_inner().map_err(IntoInnerError::into_error).and_then(|mut encoder| encoder.end()).map_err(failure)
}
