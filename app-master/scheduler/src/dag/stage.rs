//! A stage: the part of a job between two shuffles.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::cached_blocks::CacheTracker;
use super::job::Round;
use super::map_outputs::MapOutputTracker;
use super::portions::{Division, Sizing};
use crate::contributions::Origin;
use crate::error::{Error, Result};
use crate::ids::{Epoch, JobId, RddId, StageId, TaskSetId};
use crate::lineage::{CallSite, Node, Shipped};
use crate::plan::{MAX_PAYLOAD, Persistence, Pipeline, ShuffleInput, TaskInputs};
use crate::portion::Portion;
use crate::task::{Locality, ResultTask, ShuffleMapTask, Task, TaskKind, TaskSet};

/// It exists only while some job needs it and it has partitions to compute.
pub(super) struct Stage {
    pub id: StageId,
    pub kind: StageKind,
    /// The RDD that its tasks feed to the consumer.
    pub rdd: Arc<Node>,
    /// Persisted RDDs whose blocks have failed it. It takes their lineage along, and reads only local blocks of theirs.
    pub distrusted: BTreeSet<RddId>,
    /// The stages that this one waits for, and those that wait for it.
    pub parents: BTreeSet<StageId>,
    pub children: BTreeSet<StageId>,
    /// The attempts whose results still count, each with the epoch that it was planned in. All but `live` are zombies.
    pub attempts: BTreeMap<TaskSetId, Epoch>,
    pub live: Option<LiveAttempt>,
    /// How many attempts have ended because their input was gone, since the stage last got further than ever.
    pub strikes: u32,
    /// The fewest portions that any attempt has had to compute.
    fewest_missing: usize,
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
    pub site: CallSite,
    pub round: Round,
    division: Option<Arc<Division>>,
    /// The numbers of its portions.
    pub missing: BTreeSet<usize>,
    /// The size of each result that has been announced, and their sum.
    sizes: BTreeMap<usize, u64>,
    total_size: u64,
}

impl ResultStage {
    pub fn new(job: JobId, site: CallSite, round: Round) -> Self {
        let (division, missing, sizes, total_size) = Default::default();
        Self { job, site, round, division, missing, sizes, total_size }
    }

    pub fn restart(&mut self) {
        let portions = self.division.as_ref().map_or(0, |division| division.portions.len());
        (self.missing, self.sizes, self.total_size) = ((0..portions).collect(), BTreeMap::new(), 0);
    }

    /// The size of the round's results, if this is the portion's.
    pub fn total_size_with(&mut self, portion: usize, size: u64) -> u64 {
        if self.missing.contains(&portion) {
            self.total_size = self.total_size + size - self.sizes.insert(portion, size).unwrap_or(0);
        }
        self.total_size
    }
}

impl Stage {
    pub fn new(id: StageId, kind: StageKind, rdd: Arc<Node>) -> Self {
        let (distrusted, parents, children, attempts) = Default::default();
        Self {
            id,
            kind,
            rdd,
            distrusted,
            parents,
            children,
            attempts,
            live: None,
            strikes: 0,
            fewest_missing: usize::MAX,
            next_attempt: 0,
        }
    }

    /// What an attempt would run now. It reaches back to the nearest shuffles and fully cached RDDs.
    pub fn pipeline(&self, outputs: &MapOutputTracker, caches: &CacheTracker) -> Pipeline {
        // If it has been persisted since the stage was divided, a share would be cached in place of its partition.
        let shared = self.division(outputs).and_then(|division| division.shared);
        Pipeline::ending_at(&self.rdd, |node| {
            let persistence = caches.persistence(node).filter(|_| shared.is_none_or(|join| node.id < join))?;
            Some(Persistence { complete: persistence.complete && !self.distrusted.contains(&node.id), ..persistence })
        })
    }

    pub fn division<'a>(&'a self, outputs: &'a MapOutputTracker) -> Option<&'a Arc<Division>> {
        match &self.kind {
            StageKind::ShuffleMap(stage) => outputs.division(stage.output.shuffle.id),
            StageKind::Result(stage) => stage.division.as_ref(),
        }
    }

    pub fn is_complete(&self, outputs: &MapOutputTracker) -> bool {
        match &self.kind {
            StageKind::ShuffleMap(stage) => outputs.is_complete(stage.output.shuffle.id),
            StageKind::Result(stage) => {
                stage.missing.is_empty() && (stage.division.is_some() || stage.round.partitions.is_empty())
            }
        }
    }

    pub fn failure(&self, cause: String) -> Error {
        Error::StageFailed { stage: self.id.0, operator: self.site().to_string(), cause }
    }

    fn site(&self) -> CallSite {
        match &self.kind {
            StageKind::ShuffleMap(stage) => stage.output.site,
            StageKind::Result(stage) => stage.site,
        }
    }

    /// Divides the stage, unless that has been done.
    fn divide(
        &mut self,
        pipeline: &Pipeline,
        consumer: &Shipped,
        outputs: &mut MapOutputTracker,
        sizing: Sizing,
    ) -> Arc<Division> {
        if let Some(division) = self.division(outputs) {
            return Arc::clone(division);
        }
        let partitions = match &self.kind {
            StageKind::ShuffleMap(_) => 0..self.rdd.partition_count(),
            StageKind::Result(stage) => stage.round.partitions.clone(),
        };
        let division = Arc::new(Division::of(partitions, pipeline, consumer, outputs, sizing));
        match &mut self.kind {
            StageKind::ShuffleMap(stage) => outputs.divide(stage.output.shuffle.id, Arc::clone(&division)),
            StageKind::Result(stage) => {
                stage.division = Some(Arc::clone(&division));
                stage.restart();
            }
        }
        division
    }

    /// Starts an attempt at the missing portions. Every shuffle that the pipeline reads must be complete.
    pub fn new_attempt(
        &mut self,
        pipeline: &Pipeline,
        outputs: &mut MapOutputTracker,
        caches: &CacheTracker,
        sizing: Sizing,
    ) -> Result<TaskSet> {
        let (kind, consumer, origin) = match &self.kind {
            StageKind::ShuffleMap(ShuffleMapStage { output: ShuffleInput { shuffle, reducers, .. } }) => (
                TaskKind::ShuffleMap(ShuffleMapTask { shuffle: shuffle.id, reducers: *reducers }),
                shuffle.writer.clone()?,
                Origin::Shuffle(shuffle.id),
            ),
            StageKind::Result(ResultStage { job, round, .. }) => {
                (TaskKind::Result(ResultTask), round.consumer.clone(), Origin::Job(*job))
            }
        };
        let division = self.divide(pipeline, &consumer, outputs, sizing);
        let missing = match &self.kind {
            StageKind::ShuffleMap(stage) => outputs.missing(stage.output.shuffle.id),
            StageKind::Result(stage) => stage.missing.iter().copied().collect(),
        };
        if missing.len() < self.fewest_missing {
            (self.fewest_missing, self.strikes) = (missing.len(), 0);
        }
        let plan = pipeline.plan(consumer, origin, |shuffle| outputs.statuses(shuffle).cloned().collect())?;
        let plan = Arc::new(plan.encode());
        self.check_size(plan.bytes.len(), "its plan", "broadcast the large values that are passed to `with`")?;
        let tasks =
            missing.iter().map(|&number| self.task(pipeline, number, &division.portions[number], outputs, caches));
        let tasks = tasks.collect::<Result<_>>()?;

        let id = TaskSetId { stage: self.id, attempt: self.next_attempt };
        self.next_attempt += 1;
        self.attempts.insert(id, outputs.epoch());
        self.live = Some(LiveAttempt { id, unreported: missing.into_iter().collect() });
        Ok(TaskSet { id, plan, kind, tasks, sites: pipeline.sites(), consumer_site: self.site() })
    }

    fn task(
        &self,
        pipeline: &Pipeline,
        number: usize,
        portion: &Portion,
        outputs: &MapOutputTracker,
        caches: &CacheTracker,
    ) -> Result<Task> {
        let (mut inputs, mut cached, mut shuffled) = (TaskInputs::default(), None, None);
        for read in portion.partitions.clone().flat_map(|partition| pipeline.reads(partition)) {
            if let Some(split) = read.split() {
                inputs.splits.insert(read.place, split.description.clone());
            }
            if let Some(block) = caches.block(read.rdd(), read.place.partition) {
                cached.get_or_insert(Locality::Cached(block.location.executor));
                if !self.distrusted.contains(&read.rdd()) {
                    inputs.cached.insert(read.place, block.clone());
                }
            }
            let holder = |shuffle| outputs.preferred_executor(shuffle, read.place.partition);
            shuffled = shuffled.or_else(|| read.shuffles().find_map(holder).map(Locality::Shuffled));
        }
        let size = inputs.splits.values().map(|split| split.len()).sum();
        self.check_size(size, "a partition sent from the driver", "use more partitions")?;
        Ok(Task {
            number,
            portion: portion.clone(),
            inputs,
            locality: cached.or(shuffled).unwrap_or(Locality::Anywhere),
        })
    }

    fn check_size(&self, size: usize, what: &str, fix: &str) -> Result<()> {
        if size <= MAX_PAYLOAD {
            return Ok(());
        }
        Err(self.failure(format!("{what} is {size} bytes, over the limit of {MAX_PAYLOAD}; {fix}")))
    }
}
