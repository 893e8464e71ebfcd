//! Tasks, and how they end.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stokehold_protocol::history::Metrics;

use crate::blocks::{BlockLocation, CacheNews};
use crate::contributions::Contribution;
use crate::ids::{ExecutorId, RddId, ShuffleId, TaskId, TaskSetId};
use crate::lineage::CallSite;
use crate::map_status::MapStatus;
use crate::plan::{EncodedPlan, TaskInputs};
use crate::portion::Portion;

/// A message may quote a whole record, and must still fit in a frame and on a screen.
const MAX_MESSAGE: usize = 16 << 10;

/// One attempt at a stage: a task for each portion that is missing.
pub struct TaskSet {
    pub id: TaskSetId,
    pub plan: Arc<EncodedPlan>,
    pub kind: TaskKind,
    /// In order of number.
    pub tasks: Vec<Task>,
    /// The call behind each node of the plan, and behind its consumer, for error messages.
    pub sites: Vec<CallSite>,
    pub consumer_site: CallSite,
}

pub struct Task {
    /// The place of its portion among those of the stage.
    pub number: usize,
    pub portion: Portion,
    pub inputs: TaskInputs,
    pub locality: Locality,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Locality {
    Anywhere,
    /// The executor with most of the task's shuffle input. That is not worth waiting for.
    Shuffled(ExecutorId),
    /// The executor with the task's cached partition, which is worth a short wait.
    Cached(ExecutorId),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum TaskKind {
    ShuffleMap(ShuffleMapTask),
    Result(ResultTask),
}

/// Leaves its output on its executor, and reports a [`MapStatus`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ShuffleMapTask {
    pub shuffle: ShuffleId,
    pub reducers: usize,
}

/// Returns its output to the driver.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ResultTask;

/// All that an executor needs, beside the set's plan, to run one task.
#[derive(Debug, Serialize, Deserialize)]
pub struct TaskDescription {
    pub id: TaskId,
    pub set: TaskSetId,
    pub kind: TaskKind,
    pub portion: Portion,
    pub inputs: TaskInputs,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StatusUpdate {
    pub task: TaskId,
    pub outcome: Result<TaskOutput, TaskFailure>,
    pub run_time: Duration,
    pub culprit: Culprit,
    pub contributions: Vec<Contribution>,
    /// What has happened to the executor's cache since its last update, if anything.
    pub cache_news: Option<(BlockLocation, Vec<CacheNews>)>,
    pub metrics: Metrics,
}

/// Where a task was when it failed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Culprit {
    /// The node of the plan, or `None` for the consumer.
    pub node: Option<usize>,
    /// How many of the task's partitions it had finished.
    pub finished: usize,
}

impl StatusUpdate {
    /// For a task that is given back before it has started.
    pub fn unstarted(task: TaskId) -> Self {
        let (run_time, culprit, contributions, cache_news, metrics) = Default::default();
        Self { task, outcome: Err(TaskFailure::Killed), run_time, culprit, contributions, cache_news, metrics }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum TaskOutput {
    Map(ShuffleId, MapStatus),
    /// `raw_size` is its size before compression.
    Result {
        raw_size: u64,
        delivery: Delivery,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Delivery {
    Direct(Bytes),
    /// A result that waits in the executor's block store.
    Indirect(BlockLocation),
}

/// A result task's records, not yet decoded.
#[derive(Debug)]
pub struct EncodedResult {
    pub task: TaskId,
    pub bytes: Bytes,
}

#[derive(Debug, PartialEq)]
pub struct ExecutorLoss {
    pub cause: String,
    /// Whether its tasks might be to blame. If it was told to stop, they are not.
    pub counts: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum TaskFailure {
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
    pub fn from_user(error: impl Display) -> Box<Self> {
        Self::Error(Self::shorten(&format!("{error:#}"))).into()
    }

    pub fn shorten(message: &str) -> String {
        message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned()
    }
}
