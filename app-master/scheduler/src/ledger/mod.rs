//! The driver's account of its jobs, stages and tasks. Like the schedulers, it is handed the time and does no I/O.

mod outbox;
mod sample;
mod task_rows;
#[cfg(test)]
mod tests;

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use stokehold_protocol::ContainerId;
use stokehold_protocol::history::{Counts, Job, Metrics, Report, Stage, Task, Totals, WorkState};

use outbox::{Outbox, Work};
use sample::Sample;
use task_rows::{PortionId, TaskRows};

use crate::error::{Error, Result};
use crate::ids::{ExecutorId, JobId, ShuffleId, StageId, TaskId};
use crate::lineage::CallSite;
use crate::portion::Portion;
use crate::task::{ExecutorLoss, TaskFailure};

const JOBS_PER_REPORT: usize = 200;
const STAGES_PER_REPORT: usize = 500;
/// So many of a stage's tasks get a row each, however brief they are.
const TASKS_LISTED: u64 = 256;

/// What the DAG scheduler has decided about a stage.
pub enum StageNews {
    /// A job needs it as its last stage.
    Result {
        stage: StageId,
        job: JobId,
        site: CallSite,
        tasks: usize,
    },
    /// Another stage waits for it.
    Parent {
        stage: StageId,
        child: StageId,
        writes: ShuffleId,
        site: CallSite,
        tasks: usize,
    },
    Planned {
        stage: StageId,
        operators: Vec<CallSite>,
        reads: Vec<ShuffleId>,
    },
    /// An attempt at the portions that are missing has begun.
    Started {
        stage: StageId,
        /// How many portions it has in all, which may differ from its partitions.
        tasks: usize,
        missing: usize,
    },
    /// With no outcome, nothing needs it any more.
    Ended {
        stage: StageId,
        outcome: Option<Result<()>>,
    },
}

impl Work for Job {
    type Row = Self;

    fn row(&mut self) -> Self {
        self.clone()
    }
}

struct LiveStage {
    row: Stage,
    micros: Sample,
    read: Sample,
    written: Sample,
    /// The portions that some task has computed. A later attempt runs one again only if its output was lost.
    computed: HashSet<PortionId>,
    has_redone: bool,
    /// How many of its tasks need not run, because what the stage that it redoes wrote is still there.
    spared: u64,
    /// The stages that had to be redone for it. They stay its parents, so that the graph holds together.
    former_parents: Vec<StageId>,
}

impl LiveStage {
    fn measured(&mut self) -> &mut Stage {
        (self.row.task_micros, self.row.task_records) = (self.micros.spread(), self.read.spread());
        self.row.task_records_written = self.written.spread();
        &mut self.row
    }
}

impl Work for LiveStage {
    type Row = Stage;

    fn row(&mut self) -> Stage {
        self.measured().clone()
    }
}

pub struct Ledger {
    driver: ContainerId,
    sequence: u64,
    totals: Totals,
    jobs: Outbox<Job>,
    stages: Outbox<LiveStage>,
    tasks: TaskRows,
    /// The stage that last wrote each shuffle that can still be read.
    writers: HashMap<ShuffleId, StageId>,
}

impl Ledger {
    pub fn new(driver: ContainerId) -> Self {
        let (jobs, stages) = (Outbox::new(JOBS_PER_REPORT), Outbox::new(STAGES_PER_REPORT));
        let (sequence, totals, writers) = Default::default();
        Self { driver, sequence, totals, jobs, stages, tasks: TaskRows::new(), writers }
    }

    pub fn job_started(&mut self, JobId(id): JobId, site: CallSite, now: Timestamp) {
        let (stages, tasks, ended_at, error) = Default::default();
        let (name, state) = (site.to_string(), WorkState::Running);
        self.jobs.start(id, Job { id, name, state, started_at: now, ended_at, stages, tasks, error });
        self.totals.jobs.total += 1;
        self.totals.jobs.running += 1;
    }

    pub fn job_ended(&mut self, JobId(id): JobId, outcome: &Result<()>, now: Timestamp) {
        let Some((mut job, announced)) = self.jobs.remove(id) else { return };
        let (state, error) = verdict(outcome);
        // Its killed tasks, and stages that other jobs share, end later.
        (job.state, job.error, job.ended_at, job.stages.running, job.tasks.running) = (state, error, Some(now), 0, 0);
        count_end(&mut self.totals.jobs, true, state);
        self.jobs.push_ended(job, state, announced);
    }

    pub fn hear(&mut self, news: StageNews, now: Timestamp) {
        match news {
            StageNews::Result { stage, job, site, tasks } => self.add_stage(stage, job.0, site, tasks, None),
            StageNews::Parent { stage, child, writes, site, tasks } => {
                let is_new = self.stages.get(stage.0).is_none();
                let Some(child) = self.stages.change(child.0) else { return };
                add_parent(&mut child.row, stage);
                if is_new {
                    let (job, earlier) = (child.row.job, self.writers.insert(writes, stage));
                    child.former_parents.extend(earlier);
                    self.add_stage(stage, job, site, tasks, earlier);
                }
            }
            StageNews::Planned { stage, operators, reads } => {
                let Some(LiveStage { row, former_parents, .. }) = self.stages.change(stage.0) else { return };
                row.operators = operators.iter().map(CallSite::to_string).collect();
                // An earlier plan may have needed a shuffle whose records are cached by now.
                row.parents.clear();
                let writers = reads.iter().filter_map(|shuffle| self.writers.get(shuffle));
                writers.chain(&*former_parents).for_each(|&id| add_parent(row, id));
            }
            StageNews::Started { stage, tasks, missing } => {
                self.stage_started(stage, tasks as u64, missing as u64, now)
            }
            StageNews::Ended { stage, outcome } => self.stage_ended(stage, outcome, now),
        }
    }

    pub fn shuffle_dropped(&mut self, shuffle: ShuffleId) {
        self.writers.remove(&shuffle);
    }

    fn add_stage(&mut self, StageId(id): StageId, job: u64, site: CallSite, tasks: usize, redoes: Option<StageId>) {
        let total = tasks as u64;
        let row = Stage {
            id,
            job,
            name: site.to_string(),
            operators: Vec::new(),
            parents: Vec::new(),
            state: WorkState::Waiting,
            redoes: redoes.map(|earlier| earlier.0),
            attempts: 0,
            started_at: None,
            ended_at: None,
            tasks: Counts { total, ..Counts::default() },
            metrics: Metrics::default(),
            task_micros: None,
            task_records: None,
            task_records_written: None,
            error: None,
        };
        let spared = if redoes.is_some() { u64::MAX } else { 0 };
        let (micros, read, written, computed, has_redone, former_parents) = Default::default();
        self.stages.start(id, LiveStage { row, micros, read, written, computed, has_redone, spared, former_parents });
        self.count(Some(job), |stages, tasks| (stages.total, tasks.total) = (stages.total + 1, tasks.total + total));
    }

    fn stage_started(&mut self, stage: StageId, total: u64, missing: u64, now: Timestamp) {
        let Some(LiveStage { row, spared, .. }) = self.stages.change(stage.0) else { return };
        *spared = total.saturating_sub(missing).min(*spared);
        let total = total - *spared;
        let was_waiting = std::mem::replace(&mut row.state, WorkState::Running) == WorkState::Waiting;
        row.attempts += 1;
        row.started_at.get_or_insert(now);
        let expected = std::mem::replace(&mut row.tasks.total, total);
        // Portions may be left from an earlier job, or have been lost since the last attempt.
        let (job, done) = (row.job, row.tasks.total.saturating_sub(missing));
        let before = std::mem::replace(&mut row.tasks.succeeded, done);
        self.count(Some(job), |stages, tasks| {
            stages.running += u64::from(was_waiting);
            tasks.total = tasks.total + total - expected;
            tasks.succeeded = tasks.succeeded + done - before;
        });
    }

    fn stage_ended(&mut self, stage: StageId, outcome: Option<Result<()>>, now: Timestamp) {
        let Some((mut stage, announced)) = self.stages.remove(stage.0) else { return };
        let row = stage.measured();
        let was_running = row.state == WorkState::Running;
        // A stage that waited for one that failed is not to blame.
        let outcome = outcome.filter(|outcome| was_running || outcome.is_ok());
        let (state, error) = outcome.as_ref().map_or((WorkState::Stopped, None), verdict);
        (row.state, row.error, row.ended_at, row.tasks.running) = (state, error, Some(now), 0);
        self.count(Some(row.job), |stages, _| count_end(stages, was_running, state));
        self.stages.push_ended(stage.row, state, announced);
    }

    pub fn task_started(&mut self, task: TaskId, stage: StageId, portion: &Portion, on: ExecutorId, now: Timestamp) {
        let (portion, mut job, mut redone) = (PortionId::of(portion), None, false);
        if let Some(LiveStage { row, computed, .. }) = self.stages.change(stage.0) {
            row.tasks.running += 1;
            (job, redone) = (Some(row.job), row.redoes.is_some() || computed.contains(&portion));
        }
        if redone {
            self.totals.redone.get_or_insert_default();
        }
        let row = Task {
            id: task.0,
            stage: stage.0,
            partition: portion.partition as u64,
            executor: ContainerId { index: on.0 as u32, ..self.driver },
            state: WorkState::Running,
            started_at: now,
            ended_at: None,
            followers: 0,
            redone,
            metrics: Metrics::default(),
            error: None,
        };
        self.tasks.start(row, portion);
        self.count(job, |_, tasks| tasks.running += 1);
    }

    pub fn task_ended(
        &mut self,
        task: TaskId,
        failure: Option<&TaskFailure>,
        metrics: Metrics,
        run_time: Duration,
        now: Timestamp,
    ) {
        let Some(mut task) = self.tasks.end(task.0, run_time, now) else { return };
        let (state, error) = match failure {
            None => (WorkState::Succeeded, None),
            Some(TaskFailure::Killed) => (WorkState::Stopped, None),
            Some(failure) => (WorkState::Failed, Some(failure.to_string())),
        };
        let row = &mut task.row;
        let metrics = Metrics { time_micros: row.metrics.time_micros, ..metrics };
        (row.state, row.error, row.metrics) = (state, error, metrics);
        self.totals.metrics += metrics;

        // A success counts only while its stage lacks a portion.
        let mut counted = if state == WorkState::Succeeded { WorkState::Stopped } else { state };
        let (mut job, mut may_share) = (None, false);
        if let Some(live) = self.stages.change(row.stage) {
            let stage = &mut live.row;
            if state == WorkState::Succeeded && stage.tasks.succeeded < stage.tasks.total {
                counted = state;
                live.micros.add(metrics.time_micros);
                live.read.add(metrics.records_read);
                live.written.add(metrics.records_written);
                live.computed.insert(task.portion);
                if row.redone {
                    let redone = self.totals.redone.get_or_insert_default();
                    redone.stages += u64::from(!std::mem::replace(&mut live.has_redone, true));
                    (redone.tasks, redone.last_stage) = (redone.tasks + 1, stage.id);
                    redone.time_micros += metrics.time_micros;
                }
            }
            count_end(&mut stage.tasks, true, counted);
            stage.metrics += metrics;
            (job, may_share) = (Some(stage.job), stage.tasks.succeeded > TASKS_LISTED);
        }
        self.count(job, |_, tasks| count_end(tasks, true, counted));
        // One that was taken back before it started is not worth a row.
        if task.announced || state != WorkState::Stopped || !run_time.is_zero() {
            self.tasks.file(task, may_share);
        }
    }

    pub fn executor_lost(&mut self, executor: ExecutorId, loss: &ExecutorLoss, now: Timestamp) {
        let failure = if loss.counts { TaskFailure::ExecutorLost(loss.cause.clone()) } else { TaskFailure::Killed };
        for task in self.tasks.running_on(executor.0 as u32) {
            self.task_ended(TaskId(task), Some(&failure), Metrics::default(), Duration::MAX, now);
        }
        self.tasks.forget_executor(executor.0 as u32);
    }

    /// Changes the counts of stages and tasks, both in all and of a job that is still running.
    fn count(&mut self, job: Option<u64>, change: impl Fn(&mut Counts, &mut Counts)) {
        change(&mut self.totals.stages, &mut self.totals.tasks);
        if let Some(job) = job.and_then(|job| self.jobs.change(job)) {
            change(&mut job.stages, &mut job.tasks);
        }
    }

    pub fn running_stages(&mut self) -> Vec<Stage> {
        let stages = self.stages.live().map(|stage| &stage.row);
        stages.filter(|stage| stage.state == WorkState::Running).take(20).cloned().collect()
    }

    /// What has changed since the last report, if anything.
    pub fn take_report(&mut self) -> Option<Report> {
        let (jobs, stages, tasks) = (self.jobs.take(), self.stages.take(), self.tasks.take());
        self.sequence += 1;
        let has_news = !(jobs.is_empty() && stages.is_empty() && tasks.is_empty());
        has_news.then_some(Report { sequence: self.sequence, ui_url: None, totals: self.totals, jobs, stages, tasks })
    }
}

fn verdict(outcome: &Result<()>) -> (WorkState, Option<String>) {
    match outcome {
        Ok(()) => (WorkState::Succeeded, None),
        Err(Error::Cancelled) => (WorkState::Stopped, None),
        Err(error) => (WorkState::Failed, Some(error.to_string())),
    }
}

fn count_end(counts: &mut Counts, was_running: bool, state: WorkState) {
    counts.running -= u64::from(was_running);
    counts.succeeded += u64::from(state == WorkState::Succeeded);
    counts.failed += u64::from(state == WorkState::Failed);
}

fn add_parent(stage: &mut Stage, StageId(parent): StageId) {
    if let Err(place) = stage.parents.binary_search(&parent) {
        stage.parents.insert(place, parent);
    }
}
