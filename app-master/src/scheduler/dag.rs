//! Cuts jobs into stages, runs each once its input exists, and recomputes what is lost.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::map_outputs::{MapOutputTracker, Registration};
use super::stage::{ResultStage, ShuffleMapStage, Stage, StageKind};
use super::task::{EncodedResult, TaskFailure, TaskSet};
use crate::error::{Error, Result};
use crate::ids::{ExecutorId, JobId, ShuffleId, StageId, TaskSetId};
use crate::plan::{Node, Pipeline, Shipped, ShuffleInput, Site};
use crate::shuffle::MapStatus;

const MAX_STRIKES: u32 = 4;

pub(crate) struct JobSubmitted {
    pub job: JobId,
    /// Already resolved.
    pub rdd: Arc<Node>,
    pub sink: Shipped,
    pub site: Site,
}

pub(super) enum DagEvent {
    JobSubmitted(JobSubmitted),
    JobCancelled(JobId, Error),
    MapTaskSucceeded { set: TaskSetId, partition: usize, status: MapStatus },
    ResultTaskSucceeded { set: TaskSetId, partition: usize, result: EncodedResult },
    FetchFailed { set: TaskSetId, source: ExecutorId, cause: String },
    TaskSetFailed(TaskSetId, Error),
    ExecutorLost(ExecutorId),
    ShuffleDropped(ShuffleId),
}

pub(super) enum DagAction {
    Submit(TaskSet),
    /// Makes the set a zombie: it launches nothing more, but its running tasks still count.
    Retire(TaskSetId),
    /// A zombie has computed this partition for the set.
    Skip(TaskSetId, usize),
    /// Kills the set's tasks and forgets it.
    Close(TaskSetId),
    /// Replaces any earlier result for that partition.
    Deliver(JobId, usize, EncodedResult),
    Finish(JobId, Result<()>),
    DropShuffle(ShuffleId),
}

struct ActiveJob {
    result_stage: StageId,
}

#[derive(Default)]
pub(super) struct DagScheduler {
    jobs: HashMap<JobId, ActiveJob>,
    stages: BTreeMap<StageId, Stage>,
    map_stages: HashMap<ShuffleId, StageId>,
    outputs: MapOutputTracker,
    next_stage: StageId,
    /// Stages to look at again before the current event is done.
    unsettled: VecDeque<StageId>,
    actions: Vec<DagAction>,
}

impl DagScheduler {
    pub fn handle(&mut self, event: DagEvent) -> Vec<DagAction> {
        match event {
            DagEvent::JobSubmitted(job) => self.job_submitted(job),
            DagEvent::JobCancelled(job, reason) => {
                if let Some(job) = self.jobs.get(&job) {
                    self.fail(job.result_stage, reason);
                }
            }
            DagEvent::MapTaskSucceeded { set, partition, status } => self.map_task_succeeded(set, partition, status),
            DagEvent::ResultTaskSucceeded { set, partition, result } => self.result_arrived(set, partition, result),
            DagEvent::FetchFailed { set, source, cause } => self.fetch_failed(set, source, cause),
            DagEvent::TaskSetFailed(set, error) => {
                if self.is_live(set) {
                    self.fail(set.stage, error);
                }
            }
            DagEvent::ExecutorLost(executor) => self.outputs.lose_executor(executor, self.outputs.epoch()),
            DagEvent::ShuffleDropped(shuffle) => {
                if self.outputs.remove_shuffle(shuffle) {
                    self.actions.push(DagAction::DropShuffle(shuffle));
                }
            }
        }
        while let Some(stage) = self.unsettled.pop_front() {
            self.settle(stage);
        }
        std::mem::take(&mut self.actions)
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.stages.is_empty() && self.map_stages.is_empty()
    }

    fn is_live(&self, set: TaskSetId) -> bool {
        self.stages.get(&set.stage).and_then(|stage| stage.live.as_ref()).is_some_and(|live| live.id == set)
    }

    fn job_submitted(&mut self, JobSubmitted { job, rdd, sink, site }: JobSubmitted) {
        let partitions = rdd.partition_count();
        let stage = ResultStage { job, sink, site, partitions, missing: (0..partitions).collect() };
        let result_stage = self.add_stage(StageKind::Result(stage), &rdd);
        self.jobs.insert(job, ActiveJob { result_stage });
    }

    fn add_stage(&mut self, kind: StageKind, last: &Arc<Node>) -> StageId {
        let pipeline = Pipeline::ending_at(last);
        for input in &pipeline.shuffles {
            self.outputs.add_shuffle(input.shuffle.id, input.map_side.partition_count());
            if let StageKind::ShuffleMap(stage) = &kind {
                self.outputs.add_reader(input.shuffle.id, stage.output.shuffle.id);
            }
        }
        let id = self.next_stage;
        self.next_stage.0 += 1;
        self.stages.insert(id, Stage::new(id, kind, pipeline));
        self.unsettled.push_back(id);
        id
    }

    /// Takes a stage's next step: finish it, wait for its missing parents, or start an attempt.
    fn settle(&mut self, id: StageId) {
        let Some(stage) = self.stages.get_mut(&id) else { return };
        if stage.is_complete(&self.outputs) {
            return self.remove(id, &Ok(()));
        }
        if stage.live.is_some() {
            return;
        }
        let inputs = stage.pipeline.shuffles.iter();
        let missing: Vec<_> = inputs.filter(|input| !self.outputs.is_complete(input.shuffle.id)).cloned().collect();
        if missing.is_empty() {
            match stage.new_attempt(&self.outputs) {
                Ok(set) => self.actions.push(DagAction::Submit(set)),
                Err(error) => self.fail(id, error),
            }
        }
        for input in missing {
            let parent = self.map_stage_for(input);
            self.stages.entry(parent).and_modify(|parent| _ = parent.children.insert(id));
            self.stages.entry(id).and_modify(|child| _ = child.parents.insert(parent));
        }
    }

    fn map_stage_for(&mut self, output: ShuffleInput) -> StageId {
        let (shuffle, last) = (output.shuffle.id, Arc::clone(&output.map_side));
        if let Some(&stage) = self.map_stages.get(&shuffle) {
            return stage;
        }
        let stage = self.add_stage(StageKind::ShuffleMap(ShuffleMapStage { output }), &last);
        self.map_stages.insert(shuffle, stage);
        stage
    }

    fn map_task_succeeded(&mut self, set: TaskSetId, partition: usize, status: MapStatus) {
        let Some(stage) = self.stages.get(&set.stage) else { return };
        let (Some(&epoch), StageKind::ShuffleMap(map_stage)) = (stage.attempts.get(&set), &stage.kind) else { return };
        let shuffle = map_stage.output.shuffle.id;
        let registration = self.outputs.register(shuffle, partition, status, epoch);
        if registration == Registration::Changed {
            self.restart_readers_of(shuffle);
        }
        if registration != Registration::Ignored || self.is_live(set) {
            self.partition_reported(set, partition);
        }
    }

    /// The first result of each partition wins. That is also the commit decision: only its files are published.
    fn result_arrived(&mut self, set: TaskSetId, partition: usize, result: EncodedResult) {
        let Some(stage) = self.stages.get_mut(&set.stage).filter(|stage| stage.attempts.contains_key(&set)) else {
            return;
        };
        if let StageKind::Result(stage) = &mut stage.kind
            && stage.missing.remove(&partition)
        {
            self.actions.push(DagAction::Deliver(stage.job, partition, result));
            self.partition_reported(set, partition);
        }
    }

    fn partition_reported(&mut self, set: TaskSetId, partition: usize) {
        let Some(stage) = self.stages.get_mut(&set.stage) else { return };
        if let Some(live) = &mut stage.live
            && live.unreported.remove(&partition)
        {
            if live.id != set {
                self.actions.push(DagAction::Skip(live.id, partition));
            }
            // If outputs were lost meanwhile, the stage is still incomplete and gets another attempt.
            stage.live.take_if(|live| live.unreported.is_empty());
        }
        self.unsettled.push_back(set.stage);
    }

    fn fetch_failed(&mut self, set: TaskSetId, source: ExecutorId, cause: String) {
        let Some(stage) = self.stages.get_mut(&set.stage) else { return };
        let Some(&epoch) = stage.attempts.get(&set) else { return };
        // A zombie's failure costs no strike, but it may be the first news of another executor.
        self.outputs.lose_executor(source, epoch);
        if stage.live.take_if(|live| live.id == set).is_none() {
            return;
        }
        stage.strikes += 1;
        if stage.strikes == MAX_STRIKES {
            let last = TaskFailure::FetchFailed { executor: source, cause };
            let error = stage.failure(format!("it lost its input {MAX_STRIKES} times; the last time: {last}"));
            return self.fail(set.stage, error);
        }
        self.actions.push(DagAction::Retire(set));
        self.unsettled.push_back(set.stage);
    }

    /// A rerun map task wrote other records than before, so old and new results downstream must not be mixed.
    fn restart_readers_of(&mut self, changed: ShuffleId) {
        let affected = self.outputs.void_readers_of(changed);
        for stage in self.stages.values_mut() {
            if stage.pipeline.shuffles.iter().any(|input| affected.contains(&input.shuffle.id)) {
                stage.live = None;
                self.actions.extend(std::mem::take(&mut stage.attempts).into_keys().map(DagAction::Close));
                if let StageKind::Result(stage) = &mut stage.kind {
                    stage.missing = (0..stage.partitions).collect();
                }
                self.unsettled.push_back(stage.id);
            }
        }
    }

    /// Fails a stage, and with it every job that waits for it.
    fn fail(&mut self, id: StageId, error: Error) {
        let outcome = Err(error);
        let mut doomed = vec![id];
        while let Some(id) = doomed.pop() {
            doomed.extend(self.stages.get(&id).into_iter().flat_map(|stage| &stage.children));
            self.remove(id, &outcome);
        }
    }

    /// Ends a stage, wakes its children, and abandons the ancestors that nothing else waits for.
    fn remove(&mut self, id: StageId, outcome: &Result<()>) {
        let mut unneeded = vec![id];
        while let Some(id) = unneeded.pop() {
            let Some(stage) = self.stages.remove(&id) else { continue };
            self.actions.extend(stage.attempts.into_keys().map(DagAction::Close));
            match stage.kind {
                StageKind::ShuffleMap(stage) => _ = self.map_stages.remove(&stage.output.shuffle.id),
                StageKind::Result(ResultStage { job, .. }) => {
                    self.jobs.remove(&job);
                    self.actions.push(DagAction::Finish(job, outcome.clone()));
                }
            }
            for child in stage.children {
                self.stages.entry(child).and_modify(|child| _ = child.parents.remove(&id));
                self.unsettled.push_back(child);
            }
            for parent in stage.parents {
                if let Some(parent) = self.stages.get_mut(&parent) {
                    parent.children.remove(&id);
                    unneeded.extend(parent.children.is_empty().then_some(parent.id));
                }
            }
        }
    }
}
