//! A stage: the part of a job between two shuffles.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::map_outputs::MapOutputTracker;
use super::task::{ResultTask, ShuffleMapTask, Task, TaskKind, TaskSet};
use crate::codec;
use crate::error::{Error, Result};
use crate::ids::{Epoch, JobId, StageId, TaskSetId};
use crate::net::MAX_PAYLOAD;
use crate::plan::{Pipeline, Shipped, ShuffleInput, Site};

/// It exists only while some job needs it and it has partitions to compute.
pub(super) struct Stage {
    pub id: StageId,
    pub kind: StageKind,
    pub pipeline: Pipeline,
    /// The stages that this one waits for, and those that wait for it.
    pub parents: BTreeSet<StageId>,
    pub children: BTreeSet<StageId>,
    /// The attempts whose results still count, each with the epoch that it was planned in. All but `live` are zombies.
    pub attempts: BTreeMap<TaskSetId, Epoch>,
    pub live: Option<LiveAttempt>,
    /// How many attempts have ended in a fetch failure.
    pub strikes: u32,
    next_attempt: u32,
}

pub(super) struct LiveAttempt {
    pub id: TaskSetId,
    pub unreported: HashSet<usize>,
}

pub(super) enum StageKind {
    ShuffleMap(ShuffleMapStage),
    Result(ResultStage),
}

pub(super) struct ShuffleMapStage {
    pub output: ShuffleInput,
}

pub(super) struct ResultStage {
    pub job: JobId,
    pub sink: Shipped,
    pub site: Site,
    pub partitions: usize,
    pub missing: BTreeSet<usize>,
}

impl Stage {
    pub fn new(id: StageId, kind: StageKind, pipeline: Pipeline) -> Self {
        let (parents, children, attempts) = Default::default();
        Self { id, kind, pipeline, parents, children, attempts, live: None, strikes: 0, next_attempt: 0 }
    }

    pub fn is_complete(&self, outputs: &MapOutputTracker) -> bool {
        match &self.kind {
            StageKind::ShuffleMap(stage) => outputs.is_complete(stage.output.shuffle.id),
            StageKind::Result(stage) => stage.missing.is_empty(),
        }
    }

    pub fn failure(&self, cause: String) -> Error {
        Error::StageFailed { stage: self.id.0, operator: self.site().to_string(), cause }
    }

    fn site(&self) -> Site {
        match &self.kind {
            StageKind::ShuffleMap(stage) => stage.output.site,
            StageKind::Result(stage) => stage.site,
        }
    }

    /// Starts an attempt at the missing partitions. Every shuffle that the stage reads must be complete.
    pub fn new_attempt(&mut self, outputs: &MapOutputTracker) -> Result<TaskSet> {
        let (kind, sink, partitions) = match &self.kind {
            StageKind::ShuffleMap(ShuffleMapStage { output: ShuffleInput { shuffle, reducers, .. } }) => (
                TaskKind::ShuffleMap(ShuffleMapTask { shuffle: shuffle.id, reducers: *reducers }),
                shuffle.writer.clone()?,
                outputs.missing(shuffle.id),
            ),
            StageKind::Result(stage) => {
                (TaskKind::Result(ResultTask), stage.sink.clone(), stage.missing.iter().copied().collect())
            }
        };
        let plan = codec::encode(&self.pipeline.plan(sink, |shuffle| outputs.statuses(shuffle).cloned().collect())?)?;
        self.check_size(plan.len(), "its plan", "pass smaller values to `with`")?;
        let tasks = partitions.iter().map(|&partition| self.task(partition, outputs)).collect::<Result<_>>()?;

        let id = TaskSetId { stage: self.id, attempt: self.next_attempt };
        self.next_attempt += 1;
        self.attempts.insert(id, outputs.epoch());
        self.live = Some(LiveAttempt { id, unreported: partitions.into_iter().collect() });
        Ok(TaskSet { id, plan: plan.into(), kind, tasks, sites: self.pipeline.sites(), sink_site: self.site() })
    }

    fn task(&self, partition: usize, outputs: &MapOutputTracker) -> Result<Task> {
        let splits = self.pipeline.splits(partition);
        let size = splits.iter().map(|split| split.description.len()).sum();
        self.check_size(size, "a partition sent from the driver", "use more partitions")?;
        let mut shuffles = self.pipeline.shuffles.iter();
        let preferred = shuffles.find_map(|input| outputs.preferred_executor(input.shuffle.id, partition));
        Ok(Task { partition, splits, preferred })
    }

    fn check_size(&self, size: usize, what: &str, fix: &str) -> Result<()> {
        if size <= MAX_PAYLOAD {
            return Ok(());
        }
        Err(self.failure(format!("{what} is {size} bytes, over the limit of {MAX_PAYLOAD}; {fix}")))
    }
}
