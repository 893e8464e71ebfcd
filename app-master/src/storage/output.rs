//! Saving an RDD as a folder of parts, in any format.

use std::io::{BufWriter, IntoInnerError, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Compression;
use super::commit::{Destination, OutputCommitter, StagedPart};
use super::fence::confirm_attempt;
use super::location::Location;
use crate::block::BlockWriter;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::plan::{Batches, Sink, Site, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;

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

/// How one partition becomes one file.
pub(super) trait Format: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Record: Data;

    /// With its leading dot, if there is one.
    fn extension(&self) -> String;

    /// `part` is the file's final name, for errors.
    fn write(&self, records: Batches<Self::Record>, file: impl Write + Send, part: &Location) -> TaskResult<()>;
}

/// Returns the folder.
pub(super) fn save<F: Format>(rdd: &Rdd<F::Record>, site: Site, output: &Output, format: F) -> Result<Location> {
    // Inputs are listed first, or a glob could match the new folder.
    rdd.num_partitions()?;
    let folder = Location::parse(&output.folder).map_err(|error| Error::output(&output.folder, error))?;
    let driver = stokehold_protocol::ContainerEnv::current().ok().flatten().map(|env| env.id);
    let begin = |files| OutputCommitter::begin(files, folder.clone(), &format.extension(), output.overwrite, driver);
    let committer = confirm_attempt()
        .and_then(|()| folder.file_system())
        .and_then(begin)
        .map_err(|error| folder.unwritable(error))?;
    let sink = WritePart { destination: committer.destination.clone(), format };
    let winners: Vec<Vec<StagedPart>> = rdd.context.run_job(rdd, site, sink)?;
    confirm_attempt().and_then(|()| committer.commit(&winners.concat())).map_err(|error| folder.unwritable(error))?;
    Ok(folder)
}

#[derive(Serialize, Deserialize)]
struct WritePart<F> {
    destination: Destination,
    format: F,
}

impl<F: Format> Sink for WritePart<F> {
    type In = F::Record;

    fn consume(&self, records: Batches<F::Record>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let part = self.destination.part(task.partition);
        let failure = |error| part.write_failure(error);
        let staged = self.destination.stage(task.partition, task.id).map_err(failure)?;
        let mut file = BufWriter::with_capacity(256 << 10, staged);
        self.format.write(records, &mut file, &part)?;
        let receipt = file.into_inner().map_err(IntoInnerError::into_error).and_then(|staged| staged.finish());
        out.push(&StagedPart { attempt: task.id, receipt: receipt.map_err(failure)? })
    }
}
