//! Schedules on a virtual clock, with a restart from what was stored after every step.

use stokehold_protocol::{Backfill, RunOutcome, Trigger};

use super::*;

#[derive(Default)]
struct Clockwork {
    now: Time,
    stored: BTreeMap<String, (Definition, Progress)>,
    /// No node ever joins, so an application stays until it is cancelled.
    apps: BTreeMap<AppId, (Submission, crate::books::AppRecord)>,
}

impl Clockwork {
    /// One schedule, which is due every ten seconds.
    fn with(fields: &str) -> Self {
        let mut clockwork = Self::default();
        clockwork.put(&format!(r#""cron": "*/10 * * * * *", {fields}"#));
        clockwork
    }

    fn put(&mut self, fields: &str) {
        let request = serde_json::from_str(&format!(r#"{{{fields} "spec": {{}}}}"#)).unwrap();
        self.edit(Edit::Put(Definition { request, owner: "ann".into(), queue: None, object: None }.into())).unwrap();
    }

    fn edit(&mut self, edit: Edit) -> Result<(), Refusal> {
        self.step(|cluster, now| cluster.edit_schedule("s", edit, now))
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Cluster, Time) -> T) -> T {
        let apps = self.apps.clone().into_iter().map(|(id, (asked, record))| App::new(id, asked, record, Vec::new()));
        let schedules = self.stored.clone().into_iter().map(|(name, (said, done))| (name, Schedule::new(said, done)));
        let (apps, schedules) = (apps.filter(|app| !app.state().is_final()).collect(), schedules.collect());
        let snapshot = Snapshot { last_app: self.apps.len() as u64, apps, schedules, ..Snapshot::default() };
        let mut cluster = Cluster::restore(rules(""), snapshot, self.now);
        let outcome = event(&mut cluster, self.now);
        let changed = cluster.advance(self.now).changed;
        for app in changed.apps.iter().map(|id| &cluster.books[*id]) {
            self.apps.insert(app.id, ((*app.submission).clone(), app.record.clone()));
        }
        for name in changed.schedules.into_keys() {
            let schedule = cluster.timetable.schedules().get(&name);
            self.stored.remove(&name);
            self.stored.extend(schedule.map(|it| (name, ((*it.definition).clone(), it.progress.clone()))));
        }
        outcome
    }

    /// Jumps to that second, and submits what is ready, each run twice over.
    fn at(&mut self, second: u64) -> &mut Self {
        self.now = Time(second * 1000);
        self.step(|_, _| ());
        while self.step(|cluster, now| {
            let ready = Vec::from_iter(cluster.timetable.ready());
            ready.iter().chain(&ready).for_each(|run| cluster.start_run(run, Ok(submission("")), now).unwrap());
            !ready.is_empty()
        }) {}
        self
    }

    fn end(&mut self, id: u64) -> &mut Self {
        self.step(|cluster, now| cluster.at(now).cancel(AppId(id), "ann"));
        self.at(self.now.0 / 1000)
    }

    /// The due times that have an application, with `!` if that has not ended.
    fn submitted(&self) -> String {
        let show = |(asked, record): &(Submission, crate::books::AppRecord)| {
            format!(
                "{}{}",
                asked.origin.scheduled_at.unwrap().0 / 1000,
                if record.ended_at.is_none() { "!" } else { "" }
            )
        };
        Vec::from_iter(self.apps.values().map(show)).join(" ")
    }

    fn others(&self) -> Vec<String> {
        let runs = self.stored["s"].1.runs.iter().rev().filter(|run| run.outcome != RunOutcome::Submitted);
        runs.map(|run| format!("{} {}: {}", run.scheduled_at.as_second(), run.outcome, run.reason.as_ref().unwrap()))
            .collect()
    }
}

#[test]
fn each_rule_of_overlap_does_as_it_says() {
    let after_three_times = |overlap: &str| {
        let mut clockwork = Clockwork::with(&format!(r#""overlap": "{overlap}","#));
        let before = clockwork.at(10).at(20).at(30).submitted();
        (before, clockwork.end(1).submitted(), clockwork.others().len())
    };
    assert_eq!(after_three_times("allow"), ("10! 20! 30!".into(), "10 20! 30!".into(), 0));
    assert_eq!(after_three_times("skip"), ("10!".into(), "10".into(), 2));
    assert_eq!(after_three_times("wait"), ("10!".into(), "10 20!".into(), 0));
    assert_eq!(after_three_times("replace"), ("10 20 30!".into(), "10 20 30!".into(), 0));
}

#[test]
fn times_that_passed_unseen_are_made_up_within_the_window_and_older_ones_are_missed() {
    let mut clockwork = Clockwork::with(r#""catchUp": "30s", "overlap": "skip","#);
    assert_eq!(clockwork.at(10).at(75).end(1).end(2).end(3).submitted(), "10 50 60 70!");
    assert_eq!(clockwork.others(), ["20 missed: 3 due times, up to 1970-01-01T00:00:40Z, passed while no manager ran"]);

    let mut clockwork = Clockwork::with("");
    assert_eq!((clockwork.at(400_000_000).apps.len(), clockwork.others().len()), (361, 1));
}

#[test]
fn no_time_comes_twice_through_a_pause_an_edit_or_a_clock_that_went_back() {
    let mut clockwork = Clockwork::with("");
    clockwork.at(10).at(7).put(r#""cron": "*/5 * * * * *","#);
    clockwork.at(10).at(15).edit(Edit::Pause(true)).unwrap();
    clockwork.at(31).put(r#""cron": "*/5 * * * * *", "overlap": "allow","#);
    clockwork.at(42).edit(Edit::Pause(false)).unwrap();
    assert_eq!(clockwork.at(45).submitted(), "10! 15! 45!");
    clockwork.now = Time(61_000);
    clockwork.step(Cluster::abandon_all);
    assert_eq!(clockwork.at(65).submitted(), "10 15 45 65!");
}

#[test]
fn a_backfill_and_a_run_for_now_take_turns_and_are_asked_for_once() {
    let mut clockwork = Clockwork::with(r#""overlap": "skip", "paused": true,"#);
    let range =
        |from: u64, to: u64| Some(Backfill { from: Time(from * 1000).timestamp(), to: Time(to * 1000).timestamp() });
    clockwork.at(90_001);
    for (range, key) in [(range(20, 30), "a"), (None, "b"), (range(20, 30), "a"), (None, "b")] {
        clockwork.edit(Edit::Run(range, Some(key.into()))).unwrap();
    }
    assert_eq!(clockwork.at(90_002).end(1).end(2).end(3).submitted(), "20 30 90001");
    assert_eq!(clockwork.stored["s"].1.runs[0].trigger, Trigger::Manual);
    for (range, problem) in
        [(range(21, 29), "no past due time"), (range(90_010, 90_020), "no past due time"), (range(0, 90_000), "1,000")]
    {
        assert!(clockwork.edit(Edit::Run(range, None)).unwrap_err().to_string().contains(problem));
    }
}
