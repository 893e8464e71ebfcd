//! What an action can fail with.

use std::fmt;
use std::path::{Path, PathBuf};

use stokehold_protocol::Memory;

/// The result of an action.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a `Context` could not start or an action failed.
///
/// `Debug` prints the same sentence as `Display`, so returning this from `main` reads well.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input could not be listed.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Input {
        /// The file, folder or pattern.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// An output folder could not be created or committed.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Output {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A user's own `Source` or `Sink` failed on the driver.
    #[error("{operator} failed: {cause}")]
    #[non_exhaustive]
    Connector {
        /// The call and its line.
        operator: String,
        /// What it returned.
        cause: String,
    },
    /// A value cannot travel between processes. See `Json`.
    #[error("{0}")]
    Encoding(String),
    /// A task failed on its last attempt.
    #[error(
        "stage {stage}, partition {partition} failed{} in {operator}: {cause}",
        if *attempts > 1 { format!(" {attempts} times, the last time") } else { String::new() }
    )]
    #[non_exhaustive]
    TaskFailed {
        /// The task's stage.
        stage: u64,
        /// The task's partition.
        partition: usize,
        /// How often it was tried.
        attempts: u32,
        /// The operator that was running and the line that called it, such as `map at src/main.rs:12`.
        operator: String,
        /// The last attempt's panic, error or loss.
        cause: String,
    },
    /// A stage could not run, or kept losing its input.
    #[error("stage {stage} ({operator}) failed: {cause}")]
    #[non_exhaustive]
    StageFailed {
        /// The stage.
        stage: u64,
        /// The stage's last operator and the line that called it.
        operator: String,
        /// Why it was given up.
        cause: String,
    },
    /// A job's results are larger than the driver accepts.
    #[error(
        "the result of {operator} is over max_result_size ({}); raise it with `ContextBuilder::max_result_size`, or \
         use `to_local_iterator` or save the records instead",
        Memory(*limit)
    )]
    #[non_exhaustive]
    ResultTooLarge {
        /// The action and the line that called it.
        operator: String,
        /// The limit, in bytes.
        limit: u64,
    },
    /// Lost shuffle output was recomputed and came out differently, after some records had been returned.
    #[error(
        "{operator} cannot go on: lost shuffle output was recomputed and differs from what its earlier records came \
         from; checkpoint an RDD that is random or reads changing input"
    )]
    #[non_exhaustive]
    InputChanged {
        /// The action and the line that called it.
        operator: String,
    },
    /// The job was cancelled. See `JobGroup`.
    #[error("the job was cancelled")]
    Cancelled,
    /// A setting or argument is out of range.
    #[error("{0}")]
    InvalidArgument(String),
    /// The driver could not start, has stopped, or cannot get executors.
    #[error("{0}")]
    Driver(String),
}

/// For the library, which cannot name the fields of variants that may grow.
#[doc(hidden)]
impl Error {
    pub fn connector(operator: String, cause: String) -> Self {
        Self::Connector { operator, cause }
    }

    pub fn input(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Input { path: path.to_owned(), cause: cause.to_string() }
    }

    pub fn output(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Output { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
