use std::time::Duration;

use jiff::Timestamp;
use stokehold_protocol::history::{Counts, Metrics, Redone, Report, WorkState};

use super::{Ledger, StageNews};
use crate::error::Error;
use crate::ids::{ExecutorId, JobId, ShuffleId, StageId, TaskId};
use crate::lineage::CallSite;
use crate::portion::Portion;
use crate::task::{ExecutorLoss, TaskFailure};

const EXECUTOR: ExecutorId = ExecutorId(3);

/// A ledger and a clock in microseconds.
struct Driver {
    ledger: Ledger,
    clock: i64,
    next_task: u64,
}

impl Driver {
    fn new() -> Self {
        Self { ledger: Ledger::new("app-1-1-0".parse().unwrap()), clock: 0, next_task: 0 }
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_microsecond(self.clock).unwrap()
    }

    fn hear(&mut self, news: StageNews) {
        self.ledger.hear(news, self.now());
    }

    /// The job's last stage has the job's number.
    fn submit(&mut self, id: u64, tasks: usize) {
        let site = CallSite::caller("count");
        self.ledger.job_started(JobId(id), site, self.now());
        self.hear(StageNews::Result { stage: StageId(id), job: JobId(id), site, tasks });
    }

    fn start(&mut self, id: u64, tasks: usize) {
        self.submit(id, tasks);
        self.hear(StageNews::Started { stage: StageId(id), tasks, missing: tasks });
    }

    /// For a partition that no other task has had.
    fn launch(&mut self, stage: u64) -> TaskId {
        self.launch_for(stage, self.next_task as usize)
    }

    fn launch_for(&mut self, stage: u64, partition: usize) -> TaskId {
        self.next_task += 1;
        let portion = Portion::whole(partition..partition + 1);
        self.ledger.task_started(TaskId(self.next_task), StageId(stage), &portion, EXECUTOR, self.now());
        TaskId(self.next_task)
    }

    fn task(&mut self, stage: u64, micros: i64, failure: Option<TaskFailure>) {
        self.task_for(stage, self.next_task as usize, micros, failure);
    }

    fn task_for(&mut self, stage: u64, partition: usize, micros: i64, failure: Option<TaskFailure>) {
        let task = self.launch_for(stage, partition);
        self.clock += micros;
        self.ledger.task_ended(
            task,
            failure.as_ref(),
            Metrics { records_read: 2, ..Metrics::default() },
            Duration::MAX,
            self.now(),
        );
    }

    fn finish(&mut self, id: u64, outcome: Result<(), Error>) {
        self.hear(StageNews::Ended { stage: StageId(id), outcome: Some(outcome.clone()) });
        self.ledger.job_ended(JobId(id), &outcome, self.now());
    }

    fn report(&mut self) -> Report {
        self.ledger.take_report().unwrap()
    }
}

#[test]
fn brief_tasks_share_rows_that_add_up_and_a_straggler_and_a_failure_keep_their_own() {
    let mut driver = Driver::new();
    driver.start(0, 100_000);
    for n in 0..100_001 {
        let failure = (n == 70_000).then(|| TaskFailure::Error("no".into()));
        driver.task(0, if n == 50_000 { 9_000_000 } else { 10 }, failure);
    }
    driver.finish(0, Ok(()));
    let Report { totals, stages, tasks, .. } = driver.report();
    assert_eq!(totals.tasks, Counts { total: 100_000, running: 0, succeeded: 100_000, failed: 1 });
    assert!(tasks.len() < 300, "{}", tasks.len());
    assert_eq!(tasks.iter().map(|task| task.followers + 1).sum::<u64>(), 100_001);
    assert_eq!(tasks.iter().map(|task| task.metrics.records_read).sum::<u64>(), totals.metrics.records_read);
    assert!(tasks.iter().any(|task| task.followers == 0 && task.metrics.time_micros == 9_000_000));
    assert!(tasks.iter().any(|task| task.followers == 0 && task.error.as_deref() == Some("no")));
    assert_eq!(stages[0].task_micros.map(|spread| (spread.median, spread.max)), Some((10, 9_000_000)));
    assert!(driver.ledger.take_report().is_none());
}

#[test]
fn a_burst_of_jobs_drops_neither_a_failure_nor_the_end_of_an_announced_job() {
    let mut driver = Driver::new();
    driver.start(0, 1);
    assert_eq!(driver.report().jobs[0].state, WorkState::Running);
    driver.finish(0, Ok(()));
    for id in 1..10_000 {
        driver.start(id, 1);
        driver.task(id, 10, None);
        driver.finish(id, if id == 5 { Err(Error::Driver("no".into())) } else { Ok(()) });
    }
    let Report { totals, jobs, .. } = driver.report();
    assert_eq!(totals.jobs, Counts { total: 10_000, running: 0, succeeded: 9999, failed: 1 });
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id)), Vec::from_iter([5, 0].into_iter().chain(9800..10_000)));
}

#[test]
fn a_later_job_names_the_stage_whose_shuffle_it_reuses() {
    let mut driver = Driver::new();
    let (writes, site) = (ShuffleId(7), CallSite::caller("join"));
    driver.submit(0, 1);
    driver.hear(StageNews::Parent { stage: StageId(50), child: StageId(0), writes, site, tasks: 4 });
    driver.hear(StageNews::Ended { stage: StageId(50), outcome: Some(Ok(())) });
    driver.finish(0, Ok(()));
    driver.submit(1, 1);
    driver.hear(StageNews::Planned { stage: StageId(1), operators: vec![site], reads: vec![writes, writes] });
    let stages = driver.report().stages;
    let shape = Vec::from_iter(stages.iter().map(|stage| (stage.id, stage.job, stage.parents.clone())));
    assert_eq!(shape, [(50, 0, vec![]), (0, 0, vec![50]), (1, 1, vec![50])]);
}

#[test]
fn a_lost_executor_fails_its_tasks_once_and_a_new_attempt_takes_back_lost_partitions() {
    let mut driver = Driver::new();
    driver.start(0, 3);
    driver.task(0, 10, None);
    let task = driver.launch(0);
    driver.ledger.executor_lost(
        EXECUTOR,
        &ExecutorLoss { cause: "its node was lost".into(), counts: true },
        driver.now(),
    );
    driver.ledger.task_ended(task, None, Metrics::default(), Duration::MAX, driver.now());
    driver.hear(StageNews::Started { stage: StageId(0), tasks: 3, missing: 3 });
    let Report { totals, jobs, stages, .. } = driver.report();
    let expected = Counts { total: 3, running: 0, succeeded: 0, failed: 1 };
    assert_eq!([totals.tasks, jobs[0].tasks, stages[0].tasks], [expected; 3]);
    assert_eq!((stages[0].attempts, totals.stages.running), (2, 1));
}

#[test]
fn tasks_that_were_queued_together_are_shown_one_after_another_in_as_few_slots_as_hold_them() {
    let mut driver = Driver::new();
    driver.start(0, 4);
    let tasks = [0; 4].map(|stage| driver.launch(stage));
    driver.clock = 250;
    for task in tasks {
        driver.ledger.task_ended(task, None, Metrics::default(), Duration::from_micros(100), driver.now());
    }
    let starts = Vec::from_iter(driver.report().tasks.iter().map(|task| task.started_at.as_microsecond()));
    assert_eq!(starts, [0, 100, 0, 100]);
}

#[test]
fn output_that_is_computed_again_is_redone_in_its_own_stage_or_a_later_one_but_a_retry_is_not() {
    let mut driver = Driver::new();
    let (writes, site) = (ShuffleId(7), CallSite::caller("join"));
    let attempt = |driver: &mut Driver, stage, missing| {
        driver.hear(StageNews::Parent { stage: StageId(stage), child: StageId(1), writes, site, tasks: 2 });
        driver.hear(StageNews::Started { stage: StageId(stage), tasks: 2, missing });
    };
    driver.submit(1, 1);
    attempt(&mut driver, 0, 2);
    driver.task_for(0, 0, 1, None);
    driver.task_for(0, 1, 2, Some(TaskFailure::Error("no".into())));
    driver.task_for(0, 1, 4, None);
    assert_eq!(driver.report().totals.redone, None);

    attempt(&mut driver, 0, 1);
    driver.task_for(0, 0, 8, None);
    driver.hear(StageNews::Ended { stage: StageId(0), outcome: Some(Ok(())) });
    attempt(&mut driver, 2, 2);
    driver.task_for(2, 0, 16, None);
    driver.task_for(2, 1, 32, None);
    let Report { totals, tasks, .. } = driver.report();
    assert_eq!(totals.redone, Some(Redone { stages: 2, tasks: 3, time_micros: 56, last_stage: 2 }));
    assert_eq!(Vec::from_iter(tasks.iter().map(|task| task.redone)), [true; 3]);
}
