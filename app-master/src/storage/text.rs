//! Text files, in and out.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::commit::{OutputCommitter, attempt_path};
use super::lines::LineReader;
use super::listing::{self, FileSplit};
use crate::block::BlockWriter;
use crate::codec;
use crate::context::Context;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::ids::TaskId;
use crate::plan::{Batches, Operator, Partition, Partitions, Sink, Site, Stream, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::{TaskFailure, TaskResult};

impl Context {
    /// The lines of a file, a folder, a glob, or several of those with commas between.
    ///
    /// Lines end at LF, CRLF or CR. A leading byte-order mark is dropped, and bytes that are not UTF-8 become U+FFFD.
    /// Folders and globs skip names that start with `_` or `.`. Every executor must see the files at the same path.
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
        let list = move || {
            let splits = listing::split(&listing::list(&path)?, site.check_partitions(min_partitions)?);
            splits.iter().map(|split| Ok(codec::encode(split)?.into())).collect()
        };
        Rdd::new(self, site, ReadLines, Vec::new(), Partitions::Splits(Box::new(list)))
    }
}

#[derive(Serialize, Deserialize)]
struct ReadLines;

impl Operator for ReadLines {
    type Out = String;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<String> + 'a> {
        let FileSplit { path, start, end, file_len } = partition.split()?;
        let open = File::open(&path).and_then(|mut file| {
            if file.metadata()?.len() < file_len {
                return Err(io::Error::other("it has shrunk since it was listed"));
            }
            file.seek(SeekFrom::Start(start))?;
            let buffer = (end - start).clamp(4 << 10, 128 << 10) as usize;
            LineReader::new(BufReader::with_capacity(buffer, file.take(file_len - start)), start, end)
        });
        let failure = move |error| TaskFailure::Error(Error::input(path.as_ref(), error).to_string());
        let mut lines = open.map_err(&failure)?;
        Ok(move |out: &mut Vec<String>| lines.read(out).map_err(&failure))
    }
}

impl<T: Data + Display> Rdd<T> {
    /// Writes a line per record into a new folder: `part-00000` and so on, one per partition, and `_SUCCESS` last.
    ///
    /// A folder that exists is refused, and a job that fails leaves none. The driver and every executor must see the
    /// folder at the same path.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let output = folder.path().join("numbers");
    /// stokehold::Context::local()?.parallelize(1..=4, 2).save_as_text_file(&output)?;
    /// assert_eq!(std::fs::read_to_string(output.join("part-00001"))?, "3\n4\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn save_as_text_file(&self, folder: impl AsRef<Path>) -> Result<()> {
        // Inputs are listed first, or a glob could match the new folder.
        self.node.resolve()?;
        let committer = OutputCommitter::begin(folder.as_ref())?;
        let sink = WriteLines { folder: committer.folder().into(), records: PhantomData };
        let winners: Vec<Vec<TaskId>> = self.context.run_job(self, Site::caller("save_as_text_file"), sink)?;
        committer.commit(winners.into_iter().flatten())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct WriteLines<T> {
    folder: OsString,
    records: PhantomData<T>,
}

impl<T: Data + Display> Sink for WriteLines<T> {
    type In = T;

    fn consume(&self, records: Batches<T>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let path = attempt_path(self.folder.as_ref(), task.id);
        let failure = |error: io::Error| TaskFailure::Error(Error::output(&path, error).to_string());
        let mut file = BufWriter::with_capacity(256 << 10, File::create_new(&path).map_err(failure)?);
        records.for_each(|batch| batch.iter().try_for_each(|record| writeln!(file, "{record}")).map_err(failure))?;
        file.flush().and_then(|()| file.get_ref().sync_data()).map_err(failure)?;
        out.push(&task.id)
    }
}
