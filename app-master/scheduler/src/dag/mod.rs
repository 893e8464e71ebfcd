//! Cuts jobs into stages, runs each once its input exists, and recomputes what is lost.

mod cached_blocks;
mod job;
mod map_outputs;
mod numbering;
mod portions;
mod stage;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};

use cached_blocks::CacheTracker;
use job::ActiveJob;
pub use job::{JobSubmitted, Round};
use map_outputs::{MapOutputTracker, Registration};
use numbering::Numbering;
pub use portions::Sizing;
use stage::{ResultStage, ShuffleMapStage, Stage, StageKind};

use crate::blocks::{BlockLocation, CacheNews, Keeper, OutputId, StorageLevel};
use crate::error::{Error, Result};
use crate::ids::{CacheId, ExecutorId, JobId, RddId, ShuffleId, StageId, TaskSetId};
use crate::ledger::StageNews;
use crate::lineage::{Node, computed_from};
use crate::map_status::MapStatus;
use crate::plan::{Pipeline, ShuffleInput};
use crate::task::{EncodedResult, TaskFailure, TaskSet};

const MAX_STRIKES: u32 = 4;

pub enum DagEvent {
    JobSubmitted(JobSubmitted),
    RoundSubmitted(JobId, Round),
    JobCancelled(JobId, Error),
    MapTaskSucceeded {
        set: TaskSetId,
        portion: usize,
        status: MapStatus,
    },
    /// Comes before the result is fetched, so that one over the limit never is.
    ResultAnnounced {
        set: TaskSetId,
        portion: usize,
        size: u64,
    },
    ResultTaskSucceeded {
        set: TaskSetId,
        portion: usize,
        result: EncodedResult,
    },
    FetchFailed {
        set: TaskSetId,
        source: ExecutorId,
        cause: String,
    },
    CacheLost {
        set: TaskSetId,
        rdd: RddId,
        partition: usize,
        cause: String,
    },
    TaskSetFailed(TaskSetId, Error),
    /// Comes before the executor's loss, which then spares these outputs.
    OutputsKept(ExecutorId, Keeper, BTreeSet<OutputId>),
    /// It may come again, once the cause is known. An executor that was told to stop is `excused`.
    ExecutorLost {
        executor: ExecutorId,
        excused: bool,
    },
    ShuffleDropped(ShuffleId),
    Persisted(RddId, Weak<Node>, StorageLevel),
    Unpersisted(RddId),
    CacheChanged(BlockLocation, Vec<CacheNews>),
}

pub enum DagAction {
    Submit(TaskSet),
    /// Makes the set a zombie: it launches nothing more, but its running tasks still count.
    Retire(TaskSetId),
    /// A zombie has computed this portion for the set.
    Skip(TaskSetId, usize),
    /// Kills the set's tasks and forgets it.
    Close(TaskSetId),
    /// Replaces any earlier result for that portion.
    Deliver(JobId, usize, EncodedResult),
    /// The round's results may leave, and the job goes on.
    EndRound(JobId),
    Finish(JobId, Result<()>),
    DropShuffle(ShuffleId),
    DropCache(CacheId),
}

#[derive(Default)]
pub struct DagScheduler {
    jobs: BTreeMap<JobId, ActiveJob>,
    stages: BTreeMap<StageId, Stage>,
    map_stages: HashMap<ShuffleId, StageId>,
    pub outputs: MapOutputTracker,
    pub caches: CacheTracker,
    /// Executors whose loss costs no stage a strike.
    pub excused: HashSet<ExecutorId>,
    pub sizing: Sizing,
    numbering: Numbering,
    /// Stages to look at again before the current event is done.
    unsettled: VecDeque<StageId>,
    actions: Vec<DagAction>,
    /// For reports. The event loop takes it after each event.
    pub news: Vec<StageNews>,
}

impl DagScheduler {
    pub fn handle(&mut self, event: DagEvent) -> Vec<DagAction> {
        match event {
            DagEvent::JobSubmitted(job) => {
                self.jobs
                    .insert(job.job, ActiveJob { submitted: job, result_stage: None, has_returned_results: false });
            }
            DagEvent::RoundSubmitted(job, round) => self.round_submitted(job, round),
            DagEvent::JobCancelled(job, reason) => self.fail_job(job, reason),
            DagEvent::ResultAnnounced { set, portion, size } => self.result_announced(set, portion, size),
            DagEvent::MapTaskSucceeded { set, portion, status } => self.map_task_succeeded(set, portion, status),
            DagEvent::ResultTaskSucceeded { set, portion, result } => self.result_arrived(set, portion, result),
            DagEvent::FetchFailed { set, source, cause } => self.fetch_failed(set, source, cause),
            DagEvent::CacheLost { set, rdd, partition, cause } => self.cache_lost(set, rdd, partition, cause),
            DagEvent::TaskSetFailed(set, error) => {
                if self.is_live(set) {
                    self.fail(set.stage, error);
                }
            }
            DagEvent::OutputsKept(executor, keeper, kept) => self.outputs.keep(executor, keeper, &kept),
            DagEvent::ExecutorLost { executor, excused } => {
                self.excused.extend(excused.then_some(executor));
                self.outputs.lose_executor(executor);
                self.caches.lose_executor(executor);
            }
            DagEvent::Persisted(rdd, node, level) => self.caches.persist(rdd, node, level),
            DagEvent::Unpersisted(rdd) => self.actions.extend(self.caches.unpersist(rdd).map(DagAction::DropCache)),
            DagEvent::CacheChanged(location, news) => {
                let unwanted = news.into_iter().filter_map(|news| self.caches.hear(&location, news));
                self.actions.extend(unwanted.map(DagAction::DropCache));
            }
            DagEvent::ShuffleDropped(shuffle) => {
                if self.outputs.remove_shuffle(shuffle) {
                    self.actions.push(DagAction::DropShuffle(shuffle));
                }
            }
        }
        while let Some(stage) = self.unsettled.pop_front() {
            self.settle(stage);
        }
        self.numbering.forget_unused();
        std::mem::take(&mut self.actions)
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.stages.is_empty() && self.map_stages.is_empty()
    }

    fn is_live(&self, set: TaskSetId) -> bool {
        self.stages.get(&set.stage).and_then(|stage| stage.live.as_ref()).is_some_and(|live| live.id == set)
    }

    fn round_submitted(&mut self, job: JobId, round: Round) {
        let Some(JobSubmitted { site, rdd, .. }) = self.jobs.get(&job).map(|job| &job.submitted) else { return };
        let (site, rdd) = (*site, Arc::clone(rdd));
        if !round.partitions.is_empty() {
            self.number_ancestors(Pipeline::ending_at(&rdd, |node| self.caches.persistence(node)).shuffles);
        }
        let stage = self.numbering.take_next();
        self.jobs.entry(job).and_modify(|job| job.result_stage = Some(stage));
        self.news.push(StageNews::Result { stage, job, site, tasks: round.partitions.len() });
        self.add_stage(stage, StageKind::Result(ResultStage::new(job, site, round)), rdd);
    }

    /// Sets numbers aside for the stages that must be added before these shuffles can be read.
    fn number_ancestors(&mut self, inputs: Vec<ShuffleInput>) {
        let unwritten = |mut inputs: Vec<ShuffleInput>| {
            inputs
                .retain(|it| !self.outputs.is_complete(it.shuffle.id) && !self.map_stages.contains_key(&it.shuffle.id));
            inputs
        };
        let parents = |rdd: &_| unwritten(Pipeline::ending_at(rdd, |node| self.caches.persistence(node)).shuffles);
        self.numbering.set_aside(unwritten(inputs), parents);
    }

    fn add_stage(&mut self, id: StageId, kind: StageKind, rdd: Arc<Node>) {
        self.stages.insert(id, Stage::new(id, kind, rdd));
        self.unsettled.push_back(id);
    }

    /// Takes a stage's next step: finish it, wait for its missing parents, or start an attempt.
    fn settle(&mut self, id: StageId) {
        let Some(stage) = self.stages.get_mut(&id) else { return };
        if stage.is_complete(&self.outputs) {
            return self.remove(id, &Ok(()));
        }
        if stage.live.is_some() || !stage.parents.is_empty() {
            return;
        }
        let pipeline = stage.pipeline(&self.outputs, &self.caches);
        let reads = pipeline.shuffles.iter().map(|input| input.shuffle.id).collect();
        self.news.push(StageNews::Planned { stage: id, operators: pipeline.sites(), reads });
        pipeline.shuffles.iter().for_each(|input| self.outputs.add_shuffle(input));
        let inputs = pipeline.shuffles.iter();
        let missing: Vec<_> = inputs.filter(|input| !self.outputs.is_complete(input.shuffle.id)).cloned().collect();
        if missing.is_empty() {
            match stage.new_attempt(&pipeline, &mut self.outputs, &self.caches, self.sizing) {
                Ok(set) => {
                    let tasks = stage.division(&self.outputs).map_or(0, |division| division.portions.len());
                    self.news.push(StageNews::Started { stage: id, tasks, missing: set.tasks.len() });
                    self.actions.push(DagAction::Submit(set));
                }
                Err(error) => self.fail(id, error),
            }
        }
        self.number_ancestors(missing.clone());
        for input in missing {
            let (writes, site, tasks) = (input.shuffle.id, input.site, input.map_side.partition_count());
            let parent = self.map_stage_for(input);
            self.news.push(StageNews::Parent { stage: parent, child: id, writes, site, tasks });
            self.stages.entry(parent).and_modify(|parent| _ = parent.children.insert(id));
            self.stages.entry(id).and_modify(|child| _ = child.parents.insert(parent));
        }
    }

    fn map_stage_for(&mut self, output: ShuffleInput) -> StageId {
        let (shuffle, last) = (output.shuffle.id, Arc::clone(&output.map_side));
        if let Some(&stage) = self.map_stages.get(&shuffle) {
            return stage;
        }
        let stage = self.numbering.take_for(shuffle);
        self.add_stage(stage, StageKind::ShuffleMap(ShuffleMapStage { output }), last);
        self.map_stages.insert(shuffle, stage);
        stage
    }

    fn map_task_succeeded(&mut self, set: TaskSetId, portion: usize, status: MapStatus) {
        let Some(stage) = self.stages.get(&set.stage) else { return };
        let (Some(&epoch), StageKind::ShuffleMap(map_stage)) = (stage.attempts.get(&set), &stage.kind) else { return };
        let shuffle = map_stage.output.shuffle.id;
        let registration = self.outputs.register(shuffle, portion, status, epoch);
        if registration == Registration::Changed {
            self.restart_readers_of(shuffle);
        }
        if registration != Registration::Ignored || self.is_live(set) {
            self.portion_reported(set, portion);
        }
    }

    fn result_announced(&mut self, set: TaskSetId, portion: usize, size: u64) {
        let Some(Stage { kind: StageKind::Result(stage), .. }) = self.stages.get_mut(&set.stage) else { return };
        let limit = self.jobs[&stage.job].submitted.max_result_size;
        if stage.total_size_with(portion, size) > limit {
            let error = Error::ResultTooLarge { operator: stage.site.to_string(), limit };
            self.fail(set.stage, error);
        }
    }

    /// The first result of each portion wins. That is also the commit decision: only its files are published.
    fn result_arrived(&mut self, set: TaskSetId, portion: usize, result: EncodedResult) {
        let Some(stage) = self.stages.get_mut(&set.stage).filter(|stage| stage.attempts.contains_key(&set)) else {
            return;
        };
        if let StageKind::Result(stage) = &mut stage.kind
            && stage.missing.remove(&portion)
        {
            self.actions.push(DagAction::Deliver(stage.job, portion, result));
            self.portion_reported(set, portion);
        }
    }

    fn portion_reported(&mut self, set: TaskSetId, portion: usize) {
        let Some(stage) = self.stages.get_mut(&set.stage) else { return };
        if let Some(live) = &mut stage.live
            && live.unreported.remove(&portion)
        {
            if live.id != set {
                self.actions.push(DagAction::Skip(live.id, portion));
            }
            // If outputs were lost meanwhile, the stage is still incomplete and gets another attempt.
            stage.live.take_if(|live| live.unreported.is_empty());
        }
        self.unsettled.push_back(set.stage);
    }

    fn fetch_failed(&mut self, set: TaskSetId, source: ExecutorId, cause: String) {
        let Some(&epoch) = self.stages.get(&set.stage).and_then(|stage| stage.attempts.get(&set)) else { return };
        // A zombie's failure costs no strike, but it may be the first news of another executor.
        let strike = self.outputs.fetch_failed(source, epoch) || !self.excused.contains(&source);
        self.input_lost(set, strike.then_some(TaskFailure::FetchFailed { executor: source, cause }));
    }

    /// Eviction is ordinary, so the first loss of each RDD's blocks costs no strike.
    fn cache_lost(&mut self, set: TaskSetId, rdd: RddId, partition: usize, cause: String) {
        self.caches.forget(rdd, partition);
        let Some(stage) = self.stages.get_mut(&set.stage) else { return };
        let repeated = !stage.distrusted.insert(rdd);
        self.input_lost(set, repeated.then_some(TaskFailure::CacheLost { rdd, partition, cause }));
    }

    /// Turns a live attempt into a zombie, and plans the stage again.
    fn input_lost(&mut self, set: TaskSetId, strike: Option<TaskFailure>) {
        let Some(stage) = self.stages.get_mut(&set.stage) else { return };
        if stage.live.take_if(|live| live.id == set).is_none() {
            return;
        }
        stage.strikes += u32::from(strike.is_some());
        if let Some(last) = strike.filter(|_| stage.strikes == MAX_STRIKES) {
            let error =
                stage.failure(format!("it lost its input {MAX_STRIKES} times with no progress; the last time: {last}"));
            return self.fail(set.stage, error);
        }
        self.actions.push(DagAction::Retire(set));
        self.unsettled.push_back(set.stage);
    }

    /// A rerun map task wrote other records than before, so old and new results downstream must not be mixed.
    fn restart_readers_of(&mut self, changed: ShuffleId) {
        let jobs = self.jobs.values().map(|job| Arc::clone(&job.submitted.rdd));
        let in_use: Vec<_> = jobs.chain(self.outputs.map_sides()).chain(self.caches.nodes()).collect();
        let void = computed_from(changed, &in_use);
        self.outputs.void(|node| void.contains(&node.id));
        self.actions.extend(void.iter().filter_map(|&rdd| self.caches.void(rdd)).map(DagAction::DropCache));
        for stage in self.stages.values_mut().filter(|stage| void.contains(&stage.rdd.id)) {
            stage.live = None;
            self.actions.extend(std::mem::take(&mut stage.attempts).into_keys().map(DagAction::Close));
            if let StageKind::Result(stage) = &mut stage.kind {
                stage.restart();
            }
            self.unsettled.push_back(stage.id);
        }
        let too_late =
            self.jobs.values().filter(|job| job.has_returned_results && void.contains(&job.submitted.rdd.id));
        let too_late: Vec<_> = too_late.map(|job| (job.submitted.job, job.submitted.site)).collect();
        for (job, site) in too_late {
            self.fail_job(job, Error::InputChanged { operator: site.to_string() });
        }
    }

    fn fail_job(&mut self, job: JobId, error: Error) {
        match self.jobs.get(&job).map(|job| job.result_stage) {
            Some(Some(stage)) => self.fail(stage, error),
            Some(None) => self.finish(job, Err(error)),
            None => {}
        }
    }

    fn finish(&mut self, job: JobId, outcome: Result<()>) {
        self.jobs.remove(&job);
        self.actions.push(DagAction::Finish(job, outcome));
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
        let (mut unneeded, mut own_outcome) = (vec![id], Some(outcome.clone()));
        while let Some(id) = unneeded.pop() {
            let Some(stage) = self.stages.remove(&id) else { continue };
            self.news.push(StageNews::Ended { stage: id, outcome: own_outcome.take() });
            self.actions.extend(stage.attempts.into_keys().map(DagAction::Close));
            match stage.kind {
                StageKind::ShuffleMap(stage) => _ = self.map_stages.remove(&stage.output.shuffle.id),
                StageKind::Result(ResultStage { job, round, .. }) if outcome.is_ok() && !round.last => {
                    self.jobs.entry(job).and_modify(|job| (job.result_stage, job.has_returned_results) = (None, true));
                    self.actions.push(DagAction::EndRound(job));
                }
                StageKind::Result(ResultStage { job, .. }) => self.finish(job, outcome.clone()),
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
