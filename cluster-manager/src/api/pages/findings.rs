//! Why an application is slow or at risk, as far as its figures tell.

use stokehold_protocol::history::{History, Job, Stage, Task, Totals, WorkState};
use stokehold_protocol::{Application, Container, ExitCause, Role};

use super::figures::{Advance, Figure, Moment, StageFigures};
use crate::store::{Order, Reader, Selection, StoreResult};

const LONG_WAIT_MICROS: u64 = 3_000_000;
const NEAR_THE_LIMIT: f64 = 90.0;
/// Resident memory counts the program's own code, which the kernel can drop. Below this, that may be most of it.
const TELLING_PEAK: u64 = 256 << 20;
/// Findings about stages judge this many of the longest.
const STAGES_JUDGED: u32 = 500;
/// Skew that is spread over short stages counts once it has cost this long, and a fifth of their time.
const NOTABLE_LOSS_MICROS: u64 = 500_000;
/// Tasks are too small if there are at least so many, and they take less than so long on average.
const MANY_TASKS: u64 = 10_000;
const TINY_MICROS: u64 = 2000;

const SPREAD_KEYS: &str = "Spread its hottest keys, or combine values before the shuffle.";

pub struct Finding {
    pub title: &'static str,
    pub detail: String,
    /// Below the application's page.
    pub link: String,
}

/// The rows of a history that findings rest on.
#[derive(Default)]
pub struct Evidence {
    pub longest_stages: Vec<Stage>,
    first_job: Option<Job>,
    oldest_running: Option<(Task, Stage)>,
}

impl Evidence {
    pub fn gather(reader: &Reader) -> StoreResult<Self> {
        let first = |order, limit| Selection { order, limit, ..Selection::default() };
        let running = Selection { state: Some(WorkState::Running), ..first(Order::Longest, 1) };
        let task = reader.list::<Task>(running)?.items.pop();
        let stage = task.as_ref().map(|task| reader.get(task.stage)).transpose()?.flatten();
        Ok(Self {
            longest_stages: reader.list(first(Order::Longest, STAGES_JUDGED))?.items,
            first_job: reader.list(first(Order::Oldest, 1))?.items.pop(),
            oldest_running: task.zip(stage),
        })
    }
}

pub fn findings(app: &Application, history: &History, evidence: &Evidence) -> Vec<Finding> {
    let (totals, waiting) = (&history.totals, waiting(app, history.attempt, evidence));
    let stages = &evidence.longest_stages;
    let of_time = [waiting, straggler(evidence), skew(stages).or_else(|| steady_skew(stages)), spill(totals)];
    let of_trouble = [memory(app), losses(app), preemptions(app), redone(stages), retries(totals), tiny_tasks(totals)];
    of_time.into_iter().chain(of_trouble).flatten().collect()
}

fn waiting(app: &Application, attempt: u32, evidence: &Evidence) -> Option<Finding> {
    let executors = app.containers.iter().filter(|c| c.role != Role::Driver && c.id.attempt == attempt);
    let ready = executors.filter_map(|executor| executor.started_at).min()?;
    let waited = Some(evidence.first_job.as_ref()?.started_at.micros_to(ready)).filter(|t| *t >= LONG_WAIT_MICROS)?;
    let detail = format!(
        "The first job waited {} for an executor. A minimum of executors starts them with the driver.",
        waited.time()
    );
    Some(Finding { title: "Waiting", detail, link: "events".into() })
}

fn straggler(evidence: &Evidence) -> Option<Finding> {
    let (Task { stage: id, partition, executor, started_at, .. }, stage) = evidence.oldest_running.as_ref()?;
    let age = Some(started_at.until_end(None)).filter(|age| stage.tasks.done() >= 50.0 && stage.stands_out(*age))?;
    let (age, median) = (age.time(), stage.task_micros?.median.time());
    let detail = format!(
        "Partition {partition} of stage {id} has run for {age} on {executor}. The median took {median}. Look at its data, or at that node."
    );
    Some(Finding { title: "Straggler", detail, link: format!("stages/{id}") })
}

fn skew(stages: &[Stage]) -> Option<Finding> {
    let stage = stages.iter().find(|stage| stage.is_skewed())?;
    let time = stage.task_micros?;
    let cause = match stage.task_records {
        Some(records) if records.max / 2 > records.median => {
            format!(
                " The largest read {} records, and the median {}. {SPREAD_KEYS}",
                records.max.brief(),
                records.median.brief()
            )
        }
        Some(_) => " They read similar numbers of records, so look at the code or the node.".to_owned(),
        None => String::new(),
    };
    let (id, max, median) = (stage.id, time.max.time(), time.median.time());
    let detail = format!("In stage {id} the longest task took {max}, and the median {median}.{cause}");
    Some(Finding { title: "Skew", detail, link: format!("stages/{id}") })
}

/// One large task in each of many stages, none of which stands out by itself.
fn steady_skew(stages: &[Stage]) -> Option<Finding> {
    let lost_in = |stage: &Stage| {
        let (time, records) = stage.task_micros.zip(stage.task_records)?;
        (time.max / 2 > time.median && records.max / 2 > records.median).then(|| time.max - time.median)
    };
    let skewed = Vec::from_iter(stages.iter().filter_map(|stage| Some((lost_in(stage)?, stage.id))));
    let lost = skewed.iter().map(|(lost, _)| *lost).fold(0, u64::saturating_add);
    let whole = stages.iter().filter_map(|stage| Some(stage.task_micros?.max)).fold(0, u64::saturating_add);
    let (_, worst) = skewed.iter().max().filter(|_| skewed.len() > 1 && lost >= NOTABLE_LOSS_MICROS.max(whole / 5))?;
    let (count, lost) = (skewed.len(), lost.time());
    let detail = format!(
        "In {count} stages one task read far more than the others, which cost {lost} in all, most in stage {worst}. \
         {SPREAD_KEYS}"
    );
    Some(Finding { title: "Skew", detail, link: format!("stages/{worst}") })
}

fn spill(totals: &Totals) -> Option<Finding> {
    let spilled = Some(totals.metrics.spilled_bytes).filter(|bytes| *bytes > 0)?.size();
    let detail = format!("Tasks wrote {spilled} to disk for want of memory. More partitions or executor memory help.");
    Some(Finding { title: "Spill", detail, link: "stages?order=longest".into() })
}

fn memory(app: &Application) -> Option<Finding> {
    let killed = app.containers.iter().find(|container| container.cause == Some(ExitCause::OutOfMemory));
    let detail = killed.map(|killed| format!("{} {}.", killed.id, killed.reason.as_deref().unwrap_or_default()));
    let detail = detail.or_else(|| {
        app.containers.iter().find_map(|container| {
            let limit = container.resources.memory;
            let peak = container
                .peak_memory
                .filter(|peak| peak.0 >= TELLING_PEAK && peak.percent_of(limit) >= NEAR_THE_LIMIT)?;
            Some(format!(
                "The {} {} has used {}, and was given {}.",
                container.role,
                container.id,
                peak.size(),
                limit.size()
            ))
        })
    })?;
    Some(Finding { title: "Memory", detail: format!("{detail} Give it more memory."), link: "executors".into() })
}

/// Memory and preemption have findings of their own, and the last driver's end is the application's reason.
fn losses(app: &Application) -> Option<Finding> {
    ended_early(app, "Losses", |container| match container.cause {
        Some(ExitCause::Lost | ExitCause::NodeFailed) => true,
        Some(ExitCause::OutOfMemory | ExitCause::Preempted) => false,
        _ => container.role != Role::Driver && container.ended_badly(),
    })
}

fn preemptions(app: &Application) -> Option<Finding> {
    ended_early(app, "Preemption", |container| container.cause == Some(ExitCause::Preempted))
}

fn redone(stages: &[Stage]) -> Option<Finding> {
    let again = Vec::from_iter(stages.iter().filter(|stage| stage.redoes.is_some()));
    let longest = again.first()?;
    let micros = again.iter().map(|stage| stage.metrics.time_micros).fold(0, u64::saturating_add);
    let tasks = again.iter().map(|stage| stage.tasks.total).fold(0, u64::saturating_add);
    let detail = format!(
        "Output that was lost or unfinished was computed again. Stages: {}; tasks: {}; task time: {}.",
        again.len(),
        tasks.exact(),
        micros.time()
    );
    Some(Finding { title: "Redone", detail, link: format!("stages/{}", longest.id) })
}

fn ended_early(app: &Application, title: &'static str, counts: fn(&Container) -> bool) -> Option<Finding> {
    let mut lost = app.containers.iter().filter(|container| counts(container));
    let first = lost.next()?;
    let more = Some(lost.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more ended early"));
    let reason = first.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default();
    let detail = format!("{} {reason}{}.", first.id, more.unwrap_or_default());
    Some(Finding { title, detail, link: "executors".into() })
}

fn retries(totals: &Totals) -> Option<Finding> {
    let failed = Some(totals.tasks.failed).filter(|failed| *failed > 0 && totals.jobs.failed == 0)?;
    let detail = format!("Tasks have failed and been run again, {} in all.", failed.exact());
    Some(Finding { title: "Retries", detail, link: "tasks?state=failed".into() })
}

fn tiny_tasks(totals: &Totals) -> Option<Finding> {
    let tasks = Some(totals.tasks.succeeded).filter(|tasks| *tasks >= MANY_TASKS)?;
    let mean = Some(totals.metrics.time_micros / tasks).filter(|mean| *mean < TINY_MICROS)?.time();
    let detail =
        format!("{} tasks took {mean} on average. Fewer, larger ones spend less on scheduling.", tasks.exact());
    Some(Finding { title: "Tiny tasks", detail, link: "stages?order=longest".into() })
}
