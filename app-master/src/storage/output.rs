//! Saving an RDD as a folder of parts, in any format.

use std::io::{BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stokehold_runtime::{TaskResult, confirm_attempt};
use stokehold_scheduler::{CallSite, Error, Result, Shipped};
use stokehold_storage::{Destination, Location, OutputCommitter, PartName, Replaces, StagedPart};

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
    pub(super) replaces: Replaces,
    pub(super) compression: Option<Compression>,
    #[cfg(feature = "tables")]
    pub(super) table: super::tables::Options,
}

impl Output {
    /// A folder that must not exist yet.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: folder.as_ref().to_owned(),
            replaces: Replaces::Nothing,
            compression: None,
            #[cfg(feature = "tables")]
            table: Default::default(),
        }
    }

    /// Lets the folder exist. **All that it holds is deleted**, but only once the whole job has succeeded, so a job
    /// may overwrite its own input.
    pub fn overwrite(self) -> Self {
        Self { replaces: Replaces::All, ..self }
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
    #[cfg(feature = "tables")]
    if !output.table.keys.is_empty() || matches!(output.replaces, Replaces::Partitions(_)) {
        return Err(Error::InvalidArgument("lines of text have no fields to be partitioned by".into()));
    }
    let consumer = |to: &Destination| ship_consumer(&(to.clone(), output.compression, format.clone()?), write_part);
    commit_job(rdd, site, output, extension, &consumer)
}

/// Runs a job whose consumer stages files and returns their [`StagedPart`]s, and commits those.
pub(super) fn commit_job(
    rdd: &AnyRdd,
    site: CallSite,
    output: &Output,
    extension: &str,
    consumer: &dyn Fn(&Destination) -> Result<Shipped>,
) -> Result<Location> {
    // Inputs are listed first, or a glob could match the new folder.
    rdd.node.resolve()?;
    let folder = Location::parse(&output.folder).map_err(|error| Error::output(&output.folder, error))?;
    let driver = stokehold_protocol::ContainerEnv::current().ok().flatten().map(|env| env.id);
    let begin = |files| OutputCommitter::begin(files, folder.clone(), extension, output.replaces.clone(), driver);
    let failure = |error| unwritable(&folder, error);
    let committer = confirm_attempt().and_then(|()| folder.file_system()).and_then(begin).map_err(failure)?;
    let winners: Vec<StagedPart> = rdd.run_job(site, consumer(&committer.destination))?;
    confirm_attempt().and_then(|()| committer.commit(&winners)).map_err(failure)?;
    Ok(folder)
}

fn write_part(settings: Arc<(Destination, Option<Compression>, Maker<WritePart>)>, task: &Task) -> TaskResult<()> {
    let ((destination, compression, format), records) = (&*settings, task.records()?);
    stage(task, destination, String::new(), 0, |file, location| {
        format.make()?(Part { records, file, location, compression: *compression })
    })
}

/// Stages the task's file for `folder`, and adds it to the task's result. `serial` counts its files.
pub(super) fn stage(
    task: &Task,
    destination: &Destination,
    folder: String,
    serial: usize,
    write: impl FnOnce(&mut (dyn Write + Send), &Location) -> TaskResult<()>,
) -> TaskResult<()> {
    let share = task.handle.portion().share.as_ref().map(|share| share.number);
    let name = PartName { folder, partition: task.partition, share, attempt: task.attempt(), serial };
    let location = &destination.part(&name);
    let failure = |error| write_failure(location, error);
    let mut file = BufWriter::with_capacity(256 << 10, destination.stage(&name).map_err(failure)?);
    write(&mut file, location)?;
    let receipt = file.into_inner().map_err(IntoInnerError::into_error).and_then(|staged| staged.finish());
    task.write(&vec![StagedPart { name, receipt: receipt.map_err(failure)? }])
}
