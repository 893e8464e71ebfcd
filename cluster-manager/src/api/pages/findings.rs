//! Why an application is slow or at risk, as far as its figures tell, and what to change.

use stokehold_protocol::history::{History, Job, Outlier, Redone, Skew, Spread, Stage, Task, Totals, WorkState};
use stokehold_protocol::{Application, Container, ExitCause, Role};

use super::figures::{Advance, Figure, Moment, StageFigures};
use crate::store::{Order, Reader, Selection, StoreResult};

const LONG_WAIT_MICROS: u64 = 3_000_000;
/// From its placement. A healthy container may take seconds to fetch its files and start.
const SLOW_START_MICROS: u64 = 30_000_000;
const NEAR_THE_LIMIT: f64 = 90.0;
/// Resident memory counts the program's own code, which the kernel can drop. Below this, that may be most of it.
const TELLING_PEAK: u64 = 256 << 20;
/// Overview lists this many of the longest stages.
const STAGES_LISTED: u32 = 10;
/// If the manager has not added up a history's skew, this many of its longest stages stand for all.
const STAGES_JUDGED: u32 = 500;
/// A task that takes this long is worth a finding by itself, if it stands out.
const NOTABLE_TASK_MICROS: u64 = 1_000_000;
/// Skew that is spread over short stages counts once it has cost this long, and a fifth of their time.
const NOTABLE_LOSS_MICROS: u64 = 500_000;
/// Tasks are too small if there are at least so many, and they take less than so long on average.
const MANY_TASKS: u64 = 10_000;
const TINY_MICROS: u64 = 2000;

pub struct Finding {
    pub title: &'static str,
    pub detail: String,
    /// Below the application's page.
    pub link: String,
}

impl Finding {
    fn new(title: &'static str, seen: &str, advice: &str, link: impl Into<String>) -> Self {
        Self { title, detail: format!("{seen} {advice}"), link: link.into() }
    }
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
        let stages = if reader.knows_skew() { STAGES_LISTED } else { STAGES_JUDGED };
        Ok(Self {
            longest_stages: reader.list(first(Order::Longest, stages))?.items,
            first_job: reader.list(first(Order::Oldest, 1))?.items.pop(),
            oldest_running: task.zip(stage),
        })
    }
}

pub fn findings(app: &Application, history: &History, evidence: &Evidence) -> Vec<Finding> {
    let (totals, waiting) = (&history.totals, waiting(app, history.attempt, evidence));
    let of_time = [waiting, straggler(evidence), skew(history, evidence), spill(totals)];
    let of_trouble = [memory(app), losses(app), preemptions(app), redone(totals), retries(totals), tiny_tasks(totals)];
    of_time.into_iter().chain(of_trouble).flatten().collect()
}

fn waiting(app: &Application, attempt: u32, evidence: &Evidence) -> Option<Finding> {
    let executors = app.containers.iter().filter(|c| c.role != Role::Driver && c.id.attempt == attempt);
    let (ready, placed) = executors.filter_map(|executor| Some((executor.started_at?, executor.placed_at))).min()?;
    let asked = evidence.first_job.as_ref()?.started_at;
    let advice = if asked.micros_to(placed) >= LONG_WAIT_MICROS {
        "There was no room for one. Make its executors smaller, or give its queue a larger guarantee."
    } else if asked.max(placed).micros_to(ready) >= SLOW_START_MICROS {
        "It had room, but was slow to start. Make its image and its files smaller."
    } else {
        return None;
    };
    let seen = format!("The first job waited {} for an executor.", asked.micros_to(ready).time());
    Some(Finding::new("Waiting", &seen, advice, "events"))
}

fn straggler(evidence: &Evidence) -> Option<Finding> {
    let (Task { stage: id, partition, executor, started_at, .. }, stage) = evidence.oldest_running.as_ref()?;
    let age = Some(started_at.until_end(None)).filter(|age| stage.tasks.done() >= 50.0 && stage.stands_out(*age))?;
    let (age, median) = (age.time(), stage.task_micros?.median.time());
    let seen =
        format!("Partition {partition} of stage {id} has run for {age} on {executor}. The median took {median}.");
    let advice =
        "If it holds more data than the others, use more partitions. If its node is slow, set stokehold.speculation.";
    Some(Finding::new("Straggler", &seen, advice, format!("stages/{id}")))
}

/// One large task in each of many stages, or else one task that stands out by itself.
fn skew(history: &History, evidence: &Evidence) -> Option<Finding> {
    let (mut skew, uncounted) = match history.skew {
        Some(of_ended) => (of_ended, &history.running),
        None => (Skew::default(), &evidence.longest_stages),
    };
    uncounted.iter().for_each(|stage| skew.add(stage));
    let is_steady = skew.uneven_stages > 1 && skew.lost_micros >= NOTABLE_LOSS_MICROS.max(skew.longest_micros / 5);
    let alone = skew.slowest.filter(|slowest| slowest.task_micros.max >= NOTABLE_TASK_MICROS);
    let Outlier { stage, task_micros, task_records, task_records_written } =
        if is_steady { skew.most_uneven } else { alone }?;

    let mut seen = String::new();
    if is_steady {
        let (count, lost) = (skew.uneven_stages.exact(), skew.lost_micros.time());
        seen += &format!("In {count} stages one task had far more records than the others, which cost {lost} in all. ");
    }
    let (max, median) = (task_micros.max.time(), task_micros.median.time());
    seen += &format!("In stage {stage} the longest task took {max}, and the median {median}.");
    let mut cause = |verb, records: Spread| {
        seen +=
            &format!(" The largest {verb} {} records, and the median {}.", records.max.brief(), records.median.brief());
    };
    let advice = if let Some(read) = task_records.filter(Spread::is_uneven) {
        cause("read", read);
        "Spread its hottest keys, or combine values before the shuffle."
    } else if let Some(written) = task_records_written.filter(Spread::is_uneven) {
        cause("wrote", written);
        "Split the few records that yield so many, and spread the pieces over several keys."
    } else {
        "Look for records that are slow to process. If a node is slow, set stokehold.speculation."
    };
    Some(Finding::new("Skew", &seen, advice, format!("stages/{stage}")))
}

fn spill(totals: &Totals) -> Option<Finding> {
    let spilled = Some(totals.metrics.spilled_bytes).filter(|bytes| *bytes > 0)?.size();
    let seen = format!("Tasks wrote {spilled} to disk for want of memory.");
    Some(Finding::new("Spill", &seen, "Use more partitions, or raise --executor-memory.", "stages?order=longest"))
}

fn memory(app: &Application) -> Option<Finding> {
    let killed = app.containers.iter().find(|container| container.cause == Some(ExitCause::OutOfMemory));
    let seen = killed.map(|killed| format!("{} {}.", killed.id, killed.reason.as_deref().unwrap_or_default()));
    let seen = seen.or_else(|| {
        app.containers.iter().find_map(|Container { id, role, resources, peak_memory, .. }| {
            let limit = resources.memory;
            let peak = peak_memory.filter(|peak| peak.0 >= TELLING_PEAK && peak.percent_of(limit) >= NEAR_THE_LIMIT)?;
            Some(format!("The {role} {id} has used {}, and was given {}.", peak.size(), limit.size()))
        })
    })?;
    Some(Finding::new("Memory", &seen, "Give it more memory.", "executors"))
}

/// Memory and preemption have findings of their own, and the last driver's end is the application's reason.
fn losses(app: &Application) -> Option<Finding> {
    let went_with_its_node = |it: &Container| matches!(it.cause, Some(ExitCause::Lost | ExitCause::NodeFailed));
    let (first, seen) = ended_early(app, |container| match container.cause {
        Some(ExitCause::OutOfMemory | ExitCause::Preempted) => false,
        _ => went_with_its_node(container) || container.role != Role::Driver && container.ended_badly(),
    })?;
    let advice = match went_with_its_node(first) {
        true => format!("Have {} checked, and drained if it keeps losing containers.", first.node),
        false => format!("Read the end of its log, and mend what crashed it or what killed it on {}.", first.node),
    };
    Some(Finding::new("Losses", &seen, &advice, "executors"))
}

fn preemptions(app: &Application) -> Option<Finding> {
    let (_, seen) = ended_early(app, |container| container.cause == Some(ExitCause::Preempted))?;
    let advice = "Unless its node was drained, keep within the queue's guarantee by lowering --executors, or ask for a \
                  larger guarantee.";
    Some(Finding::new("Preemption", &seen, advice, "executors"))
}

/// The first of the containers that count, and a sentence about them all.
fn ended_early(app: &Application, counts: impl Fn(&Container) -> bool) -> Option<(&Container, String)> {
    let mut lost = app.containers.iter().filter(|container| counts(container));
    let first = lost.next()?;
    let more = Some(lost.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more ended early"));
    let reason = first.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default();
    Some((first, format!("{} {reason}{}.", first.id, more.unwrap_or_default())))
}

fn redone(totals: &Totals) -> Option<Finding> {
    let Redone { stages, tasks, time_micros, last_stage } = totals.redone.filter(|redone| redone.tasks > 0)?;
    let (stages, tasks, time) = (stages.exact(), tasks.exact(), time_micros.time());
    let seen = format!(
        "Output that was lost or unfinished was computed again. Stages: {stages}; tasks: {tasks}; task time: {time}."
    );
    let advice = "Checkpoint what is costly to compute, so that a loss reaches back no further.";
    Some(Finding::new("Redone", &seen, advice, format!("stages/{last_stage}")))
}

fn retries(totals: &Totals) -> Option<Finding> {
    let failed = Some(totals.tasks.failed).filter(|failed| *failed > 0 && totals.jobs.failed == 0)?;
    let seen = format!("Tasks have failed and been run again, {} in all.", failed.exact());
    let advice = "Read their errors, and mend any that no loss explains: a task that keeps failing fails its job.";
    Some(Finding::new("Retries", &seen, advice, "tasks?state=failed"))
}

fn tiny_tasks(totals: &Totals) -> Option<Finding> {
    let tasks = Some(totals.tasks.succeeded).filter(|tasks| *tasks >= MANY_TASKS)?;
    let mean = Some(totals.metrics.time_micros / tasks).filter(|mean| *mean < TINY_MICROS)?.time();
    let seen = format!("{} tasks took {mean} on average.", tasks.exact());
    let advice = "Use fewer partitions, so that less time goes to scheduling.";
    Some(Finding::new("Tiny tasks", &seen, advice, "stages?order=longest"))
}
