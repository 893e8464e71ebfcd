//! Tasks, and how they end.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stokehold_protocol::history::Metrics;

use crate::block::{BlockLocation, CacheNews};
use crate::codec::CodecError;
use crate::ids::{ExecutorId, RddId, ShuffleId, TaskId, TaskSetId};
use crate::plan::{Site, TaskInputs};
use crate::shared::{Contribution, Variable};
use crate::shuffle::MapStatus;

/// A message may quote a whole record, and must still fit in a frame and on a screen.
const MAX_MESSAGE: usize = 16 << 10;

/// One attempt at a stage: a task for each partition that is missing.
pub(crate) struct TaskSet {
    pub id: TaskSetId,
    pub plan: Arc<EncodedPlan>,
    pub kind: TaskKind,
    /// In order of partition.
    pub tasks: Vec<Task>,
    /// The call behind each node of the plan, and behind its sink, for error messages.
    pub sites: Vec<Site>,
    pub sink_site: Site,
}

pub(crate) struct EncodedPlan {
    pub bytes: Bytes,
    /// The broadcasts and accumulators that it names.
    pub variables: Vec<Arc<Variable>>,
}

pub(crate) struct Task {
    pub partition: usize,
    pub inputs: TaskInputs,
    pub locality: Locality,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Locality {
    Anywhere,
    /// The executor with most of the task's shuffle input. That is not worth waiting for.
    Shuffled(ExecutorId),
    /// The executor with the task's cached partition, which is worth a short wait.
    Cached(ExecutorId),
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
    pub inputs: TaskInputs,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StatusUpdate {
    pub task: TaskId,
    pub outcome: TaskResult<TaskOutput>,
    pub run_time: Duration,
    /// The node of the plan that failed, unless the sink did.
    pub failed_node: Option<usize>,
    pub contributions: Vec<Contribution>,
    /// What has happened to the executor's cache since its last update, if anything.
    pub cache_news: Option<(BlockLocation, Vec<CacheNews>)>,
    pub metrics: Metrics,
}

impl StatusUpdate {
    /// For a task that is given back before it has started.
    pub fn unstarted(task: TaskId) -> Self {
        let (run_time, failed_node, contributions, cache_news, metrics) = Default::default();
        Self { task, outcome: Err(TaskFailure::Killed), run_time, failed_node, contributions, cache_news, metrics }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum TaskOutput {
    Map(ShuffleId, MapStatus),
    /// `raw_size` is its size before compression.
    Result {
        raw_size: u64,
        delivery: Delivery,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Delivery {
    Direct(Bytes),
    /// A result that waits in the executor's block store.
    Indirect(BlockLocation),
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
    /// Not this task's fault either: its plan relied on a cached block, and must be made again without it.
    #[error("cannot read cached partition {partition}: {cause}")]
    CacheLost { rdd: RddId, partition: usize, cause: String },
    #[error("the result is over {limit} bytes")]
    ResultTooLarge { limit: u64 },
    #[error("{0}")]
    ExecutorLost(String),
    #[error("the task was killed")]
    Killed,
}

impl TaskFailure {
    /// An error that the user's closure returned. The alternate form shows the causes of an `anyhow::Error`.
    pub fn from_user(error: impl Display) -> Self {
        Self::Error(Self::shorten(&format!("{error:#}")))
    }

    pub fn shorten(message: &str) -> String {
        message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned()
    }
}

impl From<CodecError> for TaskFailure {
    fn from(error: CodecError) -> Self {
        Self::Fatal(error.to_string())
    }
}
