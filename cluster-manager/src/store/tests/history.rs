use std::ops::Range;

use jiff::Timestamp;
use serde_json::json;
use stokehold_protocol::history::{Job, Report, Stage, Task, WorkState};
use stokehold_protocol::{AppId, ContainerId};

use super::Fixture;
use crate::store::history::MAX_BYTES;
use crate::store::{Driver, Order, Reader, Scope, Selection};

on_both_stores!(
    a_late_or_repeated_report_changes_nothing_and_attempts_stay_apart,
    pages_hold_each_row_once_in_every_order,
    stages_age_from_their_start_and_a_shared_row_is_as_long_as_its_mean_task,
    what_a_dead_driver_left_running_shows_as_stopped,
    old_successes_make_room_before_failures_and_running_work,
    a_flood_of_failures_leaves_room_for_later_successes,
    long_errors_do_not_grow_a_history_without_bound,
);

const LIVE: Driver = Driver { app: AppId(1), attempt: 1, has_ended: false };

impl Fixture {
    fn record(&self, attempt: u32, report: Report) {
        self.histories.0.record(ContainerId { app: LIVE.app, attempt, index: 0 }, report).unwrap();
    }

    fn ids(&self, driver: Driver, mut selection: Selection) -> Vec<u64> {
        let mut ids = Vec::new();
        loop {
            let page = self.histories.0.open(driver).unwrap().list::<Job>(selection).unwrap();
            ids.extend(page.items.iter().map(|job| job.id));
            let Some(next) = page.next else { return ids };
            selection.after = Some(next.parse().unwrap());
        }
    }
}

/// Job `n` takes `n % 3` seconds.
fn jobs(sequence: u64, ids: Range<u64>, state: WorkState) -> Report {
    let at = |second| Timestamp::from_second(second as i64).unwrap();
    let job = |id: u64| {
        let ended = state.is_final().then(|| at(id % 3));
        json!({"id": id, "name": "count", "state": state, "startedAt": at(0), "endedAt": ended})
    };
    serde_json::from_value(json!({"sequence": sequence, "jobs": Vec::from_iter(ids.map(job))})).unwrap()
}

fn only(state: WorkState) -> Selection {
    Selection { state: Some(state), order: Order::Oldest, limit: 1000, ..Selection::default() }
}

fn a_late_or_repeated_report_changes_nothing_and_attempts_stay_apart(fixture: &Fixture) {
    assert_eq!(fixture.ids(LIVE, only(WorkState::Running)), [0; 0]);
    fixture.record(1, jobs(2, 0..1, WorkState::Succeeded));
    fixture.record(1, jobs(1, 0..1, WorkState::Running));
    fixture.record(1, jobs(2, 0..2, WorkState::Running));
    fixture.record(2, jobs(1, 0..3, WorkState::Running));
    assert_eq!(fixture.ids(LIVE, only(WorkState::Succeeded)), [0]);
    assert_eq!(fixture.ids(LIVE, only(WorkState::Running)), [0; 0]);
    assert_eq!(fixture.ids(Driver { attempt: 2, ..LIVE }, only(WorkState::Running)), [0, 1, 2]);
}

fn pages_hold_each_row_once_in_every_order(fixture: &Fixture) {
    fixture.record(1, jobs(1, 0..5, WorkState::Succeeded));
    for (order, ids) in
        [(Order::Newest, [4, 3, 2, 1, 0]), (Order::Oldest, [0, 1, 2, 3, 4]), (Order::Longest, [2, 4, 1, 3, 0])]
    {
        assert_eq!(fixture.ids(LIVE, Selection { order, limit: 2, ..Selection::default() }), ids);
    }
}

fn stages_age_from_their_start_and_a_shared_row_is_as_long_as_its_mean_task(fixture: &Fixture) {
    let at = |second| Timestamp::from_second(second).unwrap();
    let stage = |id, started| json!({"id": id, "job": 0, "name": "", "state": "running", "startedAt": started});
    let task = |id, seconds, followers| {
        json!({"id": id, "stage": 0, "partition": id, "executor": "app-1-1-1", "state": "succeeded",
            "startedAt": at(0), "endedAt": at(seconds), "followers": followers})
    };
    let stages = [stage(0, None), stage(1, Some(at(5))), stage(2, Some(at(1)))];
    let report = json!({"sequence": 1, "stages": stages, "tasks": [task(0, 9, 999), task(1, 2, 0)]});
    fixture.record(1, serde_json::from_value(report).unwrap());
    let by = |order| Selection { order, limit: 9, ..Selection::default() };
    let look =
        move |reader: &Reader| anyhow::Ok((reader.list::<Stage>(by(Order::Oldest))?, reader.list(by(Order::Longest))?));
    let (stages, tasks) = look(&fixture.histories.0.open(LIVE).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(stages.items.iter().map(|stage| stage.id)), [2, 1, 0]);
    assert_eq!(Vec::from_iter(tasks.items.iter().map(|task: &Task| task.id)), [1, 0]);
    let reader = fixture.histories.0.open(LIVE).unwrap();
    let spans = |scope| reader.task_spans(scope).unwrap().iter().map(|span| span.tasks).sum::<u64>();
    assert_eq!(
        [Scope::All, Scope::Job(0), Scope::Job(1), Scope::Stage(0), Scope::Stage(1)].map(spans),
        [1001, 1001, 0, 1001, 0]
    );
    assert_eq!(reader.count::<Stage>().unwrap(), 3);
    drop(reader);
    assert_eq!(fixture.histories.0.open(Driver { app: AppId(2), ..LIVE }).unwrap().count::<Stage>().unwrap(), 0);
}

fn what_a_dead_driver_left_running_shows_as_stopped(fixture: &Fixture) {
    let ended = Driver { has_ended: true, ..LIVE };
    fixture.record(1, Report { ui_url: Some("http://driver".into()), ..jobs(1, 0..1, WorkState::Running) });
    assert_eq!(fixture.ids(ended, only(WorkState::Running)), [0; 0]);
    assert_eq!(fixture.ids(ended, only(WorkState::Stopped)), [0]);
    let look = |reader: &Reader| anyhow::Ok((reader.get::<Job>(0)?.unwrap(), reader.summary()?));
    let (job, summary) = look(&fixture.histories.0.open(ended).unwrap()).unwrap();
    assert_eq!((job.state, job.ended_at, summary.ui_url), (WorkState::Stopped, summary.reported_at, None));
}

fn old_successes_make_room_before_failures_and_running_work(fixture: &Fixture) {
    fixture.record(1, jobs(1, 0..1, WorkState::Running));
    fixture.record(1, jobs(2, 1..2, WorkState::Failed));
    fixture.record(1, jobs(3, 2..3000, WorkState::Succeeded));
    let kept = fixture.ids(LIVE, Selection { order: Order::Oldest, limit: 1000, ..Selection::default() });
    assert_eq!(kept, Vec::from_iter([0, 1].into_iter().chain(1002..3000)));
}

fn a_flood_of_failures_leaves_room_for_later_successes(fixture: &Fixture) {
    fixture.record(1, jobs(1, 0..2000, WorkState::Failed));
    fixture.record(1, jobs(2, 2000..2010, WorkState::Succeeded));
    assert_eq!(fixture.ids(LIVE, only(WorkState::Succeeded)), Vec::from_iter(2000..2010));
}

fn long_errors_do_not_grow_a_history_without_bound(fixture: &Fixture) {
    let task = json!({"id": 0, "stage": 0, "partition": 0, "executor": "app-1-1-1", "state": "failed",
        "startedAt": "2026-01-01T00:00:00Z", "error": "x".repeat(5000)});
    let task: Task = serde_json::from_value(task).unwrap();
    for sequence in 0..16 {
        let tasks = (0..500).map(|n| Task { id: sequence * 500 + n, ..task.clone() }).collect();
        fixture.record(1, Report { sequence, tasks, ..Report::default() });
    }
    let size = fixture.logs.0.size(LIVE.app).unwrap() as i64;
    assert!((MAX_BYTES - (3 << 20)..MAX_BYTES + (3 << 20)).contains(&size), "{size}");
    assert!(fixture.histories.0.open(LIVE).unwrap().get::<Task>(7999).unwrap().is_some());
}
