//! What a driver tells the manager of its jobs, stages and tasks, and what the manager shows of them.
//!
//! Every row is stated whole and replaces the row with its id. A driver may leave rows out: its totals stay exact.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ContainerId;
use crate::words::word_enum;

/// The most jobs, the most stages and the most tasks in one [`Report`].
pub const MAX_REPORT_ROWS: usize = 5000;

const MAX_NAME: usize = 300;
const MAX_ERROR: usize = 4000;
const MAX_OPERATORS: usize = 24;
const MAX_PARENTS: usize = 256;

word_enum! {
    /// Where a job, a stage or a task is in its life.
    WorkState {
        /// A stage whose input is not there yet.
        Waiting = "waiting",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        /// Cancelled, no longer needed, or unfinished when its driver ended.
        Stopped = "stopped",
    }
}

impl WorkState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

/// What has changed since a driver's last report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Rises with each report. One that is not above the last is ignored, so a repeat is harmless.
    pub sequence: u64,
    /// The `http` or `https` address of the driver's own pages. It is kept until another is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ui_url: Option<String>,
    #[serde(default)]
    pub totals: Totals,
    #[serde(default)]
    pub jobs: Vec<Job>,
    #[serde(default)]
    pub stages: Vec<Stage>,
    #[serde(default)]
    pub tasks: Vec<Task>,
}

impl Report {
    /// Cuts texts and lists to the lengths that the manager keeps.
    pub fn clip(&mut self) {
        for job in &mut self.jobs {
            clip(&mut job.name, MAX_NAME);
        }
        for stage in &mut self.stages {
            stage.parents.truncate(MAX_PARENTS);
            let excess = stage.operators.len().saturating_sub(MAX_OPERATORS);
            if excess > 0 {
                let middle = MAX_OPERATORS / 2;
                stage.operators.splice(middle..=middle + excess, [format!("… {} more", excess + 1)]);
            }
            stage.operators.iter_mut().chain([&mut stage.name]).for_each(|name| clip(name, MAX_NAME));
        }
        self.errors().for_each(|error| clip(error, MAX_ERROR));
    }

    /// Those of all its rows.
    pub fn errors(&mut self) -> impl Iterator<Item = &mut String> {
        let errors = self.jobs.iter_mut().map(|job| &mut job.error);
        let errors = errors.chain(self.stages.iter_mut().map(|stage| &mut stage.error));
        errors.chain(self.tasks.iter_mut().map(|task| &mut task.error)).flatten()
    }
}

fn clip(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - '…'.len_utf8()));
        text.push('…');
    }
}

/// All that a driver has done since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Totals {
    pub jobs: Counts,
    pub stages: Counts,
    pub tasks: Counts,
    pub metrics: Metrics,
    /// Given from the start of the first task that is `redone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redone: Option<Redone>,
}

/// The successful tasks that computed lost or unfinished output again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Redone {
    /// How many stages they belong to.
    pub stages: u64,
    pub tasks: u64,
    pub time_micros: u64,
    /// The stage of the latest one.
    pub last_stage: u64,
}

/// How far some work has come. Of tasks, `total` and `succeeded` count partitions, and the others count attempts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Counts {
    pub total: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
}

/// What tasks did. Bytes are as stored and sent, after compression.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Metrics {
    /// How long they held their slots.
    pub time_micros: u64,
    /// Records from sources, caches and shuffles.
    pub records_read: u64,
    /// Records given to the shuffle or to the action.
    pub records_written: u64,
    pub shuffle_read_bytes: u64,
    pub shuffle_written_bytes: u64,
    pub spilled_bytes: u64,
}

impl std::ops::AddAssign for Metrics {
    fn add_assign(&mut self, more: Self) {
        self.time_micros = self.time_micros.saturating_add(more.time_micros);
        self.records_read = self.records_read.saturating_add(more.records_read);
        self.records_written = self.records_written.saturating_add(more.records_written);
        self.shuffle_read_bytes = self.shuffle_read_bytes.saturating_add(more.shuffle_read_bytes);
        self.shuffle_written_bytes = self.shuffle_written_bytes.saturating_add(more.shuffle_written_bytes);
        self.spilled_bytes = self.spilled_bytes.saturating_add(more.spilled_bytes);
    }
}

/// How one figure varies among a stage's successful tasks. The quartiles may come from a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Spread {
    pub min: u64,
    pub p25: u64,
    pub median: u64,
    pub p75: u64,
    pub max: u64,
}

/// One action.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: u64,
    /// The action and the line that called it, such as `collect at src/main.rs:12`.
    pub name: String,
    pub state: WorkState,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub started_at: Timestamp,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
    #[serde(default)]
    pub stages: Counts,
    #[serde(default)]
    pub tasks: Counts,
    pub error: Option<String>,
}

/// The part of a job between two shuffles, over all its attempts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub id: u64,
    /// The first job that needed it.
    pub job: u64,
    /// The shuffle or action that ends it, and the line that called that.
    pub name: String,
    /// What its tasks run, named in the same way, from the input on.
    #[serde(default)]
    pub operators: Vec<String>,
    /// The stages whose output it reads, those of earlier jobs included.
    #[serde(default)]
    pub parents: Vec<u64>,
    pub state: WorkState,
    /// The earlier stage whose lost or unfinished output it computes again. It counts only those tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redoes: Option<u64>,
    /// How often it has been started.
    #[serde(default)]
    pub attempts: u32,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub started_at: Option<Timestamp>,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
    #[serde(default)]
    pub tasks: Counts,
    #[serde(default)]
    pub metrics: Metrics,
    pub task_micros: Option<Spread>,
    /// Of the records that its tasks read.
    pub task_records: Option<Spread>,
    /// Of the records that its tasks wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_records_written: Option<Spread>,
    pub error: Option<String>,
}

/// One attempt at one partition of a stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: u64,
    pub stage: u64,
    pub partition: u64,
    pub executor: ContainerId,
    pub state: WorkState,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub started_at: Timestamp,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
    /// How many more tasks this row stands for: brief ones of its stage that followed it in its slot, and succeeded.
    #[serde(default)]
    pub followers: u64,
    /// Whether it computes lost or unfinished output again. A second try after a failure does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redone: bool,
    #[serde(default)]
    pub metrics: Metrics,
    pub error: Option<String>,
}

/// How uneven the tasks of many stages were.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Skew {
    /// The time of each stage's longest task, added up.
    pub longest_micros: u64,
    /// In how many stages a task had over twice the median's records, and one took over twice the median's time.
    pub uneven_stages: u64,
    /// How much longer than the median the longest tasks of those stages took, added up.
    pub lost_micros: u64,
    /// The one of those stages that lost most.
    pub most_uneven: Option<Outlier>,
    /// The stage with the longest of all tasks that took three times their median, whatever their records.
    pub slowest: Option<Outlier>,
}

/// A stage whose longest task stands out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Outlier {
    pub stage: u64,
    pub task_micros: Spread,
    pub task_records: Option<Spread>,
    pub task_records_written: Option<Spread>,
}

impl Spread {
    pub fn is_uneven(&self) -> bool {
        self.max / 2 > self.median
    }

    /// How far the largest is above the median.
    pub fn excess(&self) -> u64 {
        self.max.saturating_sub(self.median)
    }
}

impl Outlier {
    fn of(&Stage { id: stage, task_micros, task_records, task_records_written, .. }: &Stage) -> Option<Self> {
        Some(Self { stage, task_micros: task_micros?, task_records, task_records_written })
    }

    fn is_uneven(&self) -> bool {
        let mut records = self.task_records.iter().chain(&self.task_records_written);
        self.task_micros.is_uneven() && records.any(Spread::is_uneven)
    }
}

impl Skew {
    pub fn add(&mut self, stage: &Stage) {
        let Some(stage @ Outlier { task_micros: time, .. }) = Outlier::of(stage) else { return };
        self.sum(stage, u64::saturating_add);
        if stage.is_uneven() && self.most_uneven.is_none_or(|most| most.task_micros.excess() < time.excess()) {
            self.most_uneven = Some(stage);
        }
        if time.max / 3 >= time.median && self.slowest.is_none_or(|slowest| slowest.task_micros.max < time.max) {
            self.slowest = Some(stage);
        }
    }

    /// Takes a stage out of the sums, before a later row of it is added. It may remain as an example.
    pub fn remove(&mut self, stage: &Stage) {
        Outlier::of(stage).into_iter().for_each(|stage| self.sum(stage, u64::saturating_sub));
    }

    fn sum(&mut self, stage: Outlier, with: fn(u64, u64) -> u64) {
        self.longest_micros = with(self.longest_micros, stage.task_micros.max);
        if stage.is_uneven() {
            self.uneven_stages = with(self.uneven_stages, 1);
            self.lost_micros = with(self.lost_micros, stage.task_micros.excess());
        }
    }
}

/// The state of one driver's work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub attempt: u32,
    /// When the driver's last report came, if any has.
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub reported_at: Option<Timestamp>,
    /// The driver's own pages, while it runs.
    pub ui_url: Option<String>,
    pub totals: Totals,
    /// Of all stages that were reported as ended, kept or not. Histories from earlier managers lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skew: Option<Skew>,
    /// The job that failed first.
    pub first_failure: Option<Job>,
    /// The 20 oldest running stages.
    pub running: Vec<Stage>,
}

impl History {
    /// The failed job that a driver died of. A driver whose `reason` quotes some other error outlived that job.
    pub fn fatal_job(&self, reason: &str) -> Option<&Job> {
        let (_, last_words) = reason.split_once('\n').unwrap_or_default();
        // Of a long line, last words have only the two ends.
        let is_quoted =
            |error: &str| error[..error.floor_char_boundary(200)].lines().take(1).all(|line| last_words.contains(line));
        self.first_failure.as_ref().filter(|job| last_words.is_empty() || job.error.as_deref().is_some_and(is_quoted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_job_is_not_blamed_for_a_later_error() {
        let job = serde_json::json!({"id": 0, "name": "count", "state": "failed", "startedAt": Timestamp::UNIX_EPOCH,
            "error": "bad record\nat line 9"});
        let history = History { first_failure: serde_json::from_value(job).unwrap(), ..History::default() };
        let reasons = ["exited", "exited\nError: bad record\nat line 9", "exited\nError: no such table"];
        assert_eq!(reasons.map(|reason| history.fatal_job(reason).is_some()), [true, true, false]);
    }

    #[test]
    fn a_long_pipeline_keeps_both_ends_and_clipping_twice_changes_nothing() {
        let operators: Vec<_> = (0..100).map(|n| n.to_string()).collect();
        let stage =
            serde_json::json!({"id": 0, "job": 0, "name": "é".repeat(999), "state": "waiting", "operators": operators});
        let mut report: Report = serde_json::from_value(serde_json::json!({"sequence": 1, "stages": [stage]})).unwrap();
        report.clip();
        let once = report.clone();
        report.clip();
        assert_eq!(report, once);
        let Stage { name, operators, .. } = &report.stages[0];
        assert!(name.len() <= MAX_NAME && name.ends_with("é…"));
        assert_eq!([&operators[0], &operators[12], &operators[23]], ["0", "… 77 more", "99"]);
    }
}
