//! Saving an RDD as a folder of parts, in any format.

use std::io::{BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stokehold_runtime::{TaskResult, confirm_attempt};
use stokehold_scheduler::{CallSite, Error, Result};
use stokehold_storage::{Destination, Location, OutputCommitter, StagedPart};

use super::compression::Compression;
use super::failure::{unwritable, write_failure};
use crate::batch::Stream;
use crate::rdd::AnyRdd;
use crate::shipping::Maker;
use crate::task::{Task, ship_consumer};

/// A folder to save into, and how. Any path or URL converts into one with the defaults.
///
/// ```
/// use stokehold::storage::{Compression, Output};
///
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path().join("numbers");
/// let ctx = stokehold::Context::local()?;
/// ctx.parallelize(1..=4, 2).save_as_text_file(&folder)?;
/// ctx.parallelize(5..=6, 1).save_as_text_file(Output::new(&folder).overwrite().compression(Compression::Gzip))?;
/// assert_eq!(ctx.text_file(&folder).collect()?, ["5", "6"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "pass it to an action such as `save_as_text_file`"]
pub struct Output {
    pub(super) folder: PathBuf,
    overwrite: bool,
    pub(super) compression: Option<Compression>,
}

impl Output {
    /// A folder that must not exist yet.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self { folder: folder.as_ref().to_owned(), overwrite: false, compression: None }
    }

    /// Lets the folder exist. **All that it holds is deleted**, but only once the whole job has succeeded, so a job
    /// may overwrite its own input.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// By default text is not compressed, and Parquet uses Snappy.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(folder: P) -> Self {
        Self::new(folder)
    }
}

/// One partition on its way into one file.
pub(super) struct Part<'a> {
    pub records: Stream,
    pub file: &'a mut (dyn Write + Send),
    /// The file's final name, for errors.
    pub location: &'a Location,
    pub compression: Option<Compression>,
}

/// A file format, for one type of record.
pub(super) type WritePart = fn(Part) -> TaskResult<()>;

/// Returns the folder. `extension` has its leading dot, if there is one.
pub(super) fn save(
    rdd: &AnyRdd,
    site: CallSite,
    output: &Output,
    extension: &str,
    format: Result<Maker<WritePart>>,
) -> Result<Location> {
    // Inputs are listed first, or a glob could match the new folder.
    rdd.node.resolve()?;
    let folder = Location::parse(&output.folder).map_err(|error| Error::output(&output.folder, error))?;
    let driver = stokehold_protocol::ContainerEnv::current().ok().flatten().map(|env| env.id);
    let begin = |files| OutputCommitter::begin(files, folder.clone(), extension, output.overwrite, driver);
    let failure = |error| unwritable(&folder, error);
    let committer = confirm_attempt().and_then(|()| folder.file_system()).and_then(begin).map_err(failure)?;
    let consumer = ship_consumer(&(committer.destination.clone(), output.compression, format?), write_part);
    let winners: Vec<StagedPart> = rdd.run_job(site, consumer)?;
    confirm_attempt().and_then(|()| committer.commit(&winners)).map_err(failure)?;
    Ok(folder)
}

fn write_part(settings: Arc<(Destination, Option<Compression>, Maker<WritePart>)>, task: &Task) -> TaskResult<()> {
    let ((destination, compression, format), records) = (&*settings, task.records()?);
    let (partition, attempt) = (task.partition, task.attempt());
    let location = &destination.part(partition);
    let failure = |error| write_failure(location, error);
    let mut file = BufWriter::with_capacity(256 << 10, destination.stage(partition, attempt).map_err(failure)?);
    format.make()?(Part { records, file: &mut file, location, compression: *compression })?;
    let receipt = file.into_inner().map_err(IntoInnerError::into_error).and_then(|staged| staged.finish());
    task.write(&vec![StagedPart { attempt, receipt: receipt.map_err(failure)? }])
}
