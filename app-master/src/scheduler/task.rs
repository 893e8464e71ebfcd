//! Tasks, and how they end.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::block::{BlockId, BlockLocation};
use crate::codec::CodecError;
use crate::ids::{ExecutorId, ShuffleId, TaskId, TaskSetId};
use crate::plan::{Site, Split};
use crate::shuffle::MapStatus;

/// One attempt at a stage: a task for each partition that is missing.
pub(crate) struct TaskSet {
    pub id: TaskSetId,
    pub plan: Bytes,
    pub kind: TaskKind,
    /// In order of partition.
    pub tasks: Vec<Task>,
    /// The call behind each node of the plan, and behind its sink, for error messages.
    pub sites: Vec<Site>,
    pub sink_site: Site,
}

pub(crate) struct Task {
    pub partition: usize,
    pub splits: Vec<Split>,
    /// The executor that holds most of this task's input.
    pub preferred: Option<ExecutorId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum TaskKind {
    ShuffleMap(ShuffleMapTask),
    Result(ResultTask),
}

/// Leaves its output on its executor, and reports a [`MapStatus`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ShuffleMapTask {
    pub shuffle: ShuffleId,
    pub reducers: usize,
}

/// Returns its output to the driver.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ResultTask;

/// All that an executor needs, beside the set's plan, to run one task.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TaskDescription {
    pub id: TaskId,
    pub set: TaskSetId,
    pub kind: TaskKind,
    pub partition: usize,
    pub splits: Vec<Split>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StatusUpdate {
    pub task: TaskId,
    pub outcome: TaskResult<TaskOutput>,
    /// The node of the plan that failed, unless the sink did.
    pub failed_node: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum TaskOutput {
    Map(MapStatus),
    Direct(Bytes),
    /// A result that waits in the executor's block store.
    Indirect {
        location: BlockLocation,
        block: BlockId,
        size: u64,
    },
}

/// A result task's records, not yet decoded.
#[derive(Debug)]
pub(crate) struct EncodedResult {
    pub task: TaskId,
    pub bytes: Bytes,
}

pub(crate) type TaskResult<T> = Result<T, TaskFailure>;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum TaskFailure {
    #[error("panicked at {location}: {message}")]
    Panic { message: String, location: String },
    /// Another attempt might not meet it.
    #[error("{0}")]
    Error(String),
    /// Every attempt would meet it, so there is no retry.
    #[error("{0}")]
    Fatal(String),
    /// Not this task's fault: its input must be computed again.
    #[error("cannot fetch map output from executor {executor}: {cause}")]
    FetchFailed { executor: ExecutorId, cause: String },
    #[error("{0}")]
    ExecutorLost(String),
    #[error("the task was killed")]
    Killed,
}

impl From<CodecError> for TaskFailure {
    fn from(error: CodecError) -> Self {
        Self::Fatal(error.to_string())
    }
}
