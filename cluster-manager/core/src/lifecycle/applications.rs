//! An application's life, from its submission to its end.

use std::time::Duration;

use stokehold_protocol::{
    AppId, AppState, ContainerId, Exit, ExitCause, NodeName, Platform, Resources, Role, SpecError,
};

use super::{Death, Events, Lifecycle, Milestone, Timer};
use crate::books::{App, AppRecord, Books, Container, Outcome, Phase, Refusal, Streak, Submission};
use crate::rules::{DEFAULT_QUEUE, Rules};

/// After this many rounds of launches that all failed soon, an application is given up.
const MAX_FAILED_ROUNDS: u32 = 8;
/// An executor that has run this long shows that executors can start.
const PROVEN_AFTER: Duration = Duration::from_secs(10);
/// The same for one that then exits by itself, as it does when it has given up on reaching its driver.
const PROVEN_DESPITE_EXIT_AFTER: Duration = Duration::from_secs(300);
/// How often a driver that is lost runs with `rerunIfLost`, unless `maxAttempts` is stated.
const ATTEMPTS_IF_LOST: u32 = 3;
/// What is shown as the node of a driver outside the cluster.
const OUTSIDE: &str = "outside";

impl Lifecycle {
    /// Whether [`Events::submit`] would accept this.
    pub fn check(&self, books: &Books, rules: &Rules, submission: &Submission) -> Result<(), Refusal> {
        let name = submission.spec.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
        let Some(queue) = books.queues().find(name).filter(|id| books[*id].policy.open) else {
            let open = books.queues().named().filter(|queue| queue.policy.open).map(|queue| queue.name.as_str());
            let open = open.take(20).collect::<Vec<_>>().join(", ");
            let problem = format!("there is no queue {name:?} that takes applications; choose one of: {open}");
            return Err(SpecError::new("queue", problem).into());
        };
        if let Some(problem) = books.queues().over_cap(queue, &submission.spec, &self.padding_for(submission)) {
            return Err(SpecError::new("executors", problem.to_string()).into());
        }
        if books[queue].account.queued >= rules.max_queued {
            return Err(Refusal::Full(rules.max_queued));
        }
        // Nodes that the manager cannot see may have any CPU.
        let may_exist = |platform: &&Platform| rules.namespace_only && platform.os == "linux";
        if let Some(platform) = submission.platform.as_ref().filter(|platform| !may_exist(platform)) {
            let runs = platform.check_runs_on(books.nodes().values().map(|node| &node.record.platform));
            runs.map_err(|problem| SpecError::new("file", problem))?;
        }
        Ok(())
    }
}

impl Events<'_> {
    pub fn submit(&mut self, submission: Submission) -> Result<AppId, Refusal> {
        self.own.check(self.books, self.rules, &submission)?;
        self.own.last_app += 1;
        let (id, record) = (AppId(self.own.last_app), AppRecord::new(self.own.padding_for(&submission), self.now));
        self.books.add_app(App::new(id, submission, record, Vec::new()), true, self.now);
        if self.books[id].is_external() {
            self.attach_driver(id);
        }
        self.conform(id);
        Ok(id)
    }

    /// A driver outside the cluster is its own supervisor, and a container of no size on no node. It exists from the
    /// submission on, so its silence ends a queued application too, and no launcher ever hears of it.
    fn attach_driver(&mut self, id: AppId) {
        let (id, place) = (self.books[id].next_container_id(), OUTSIDE.parse().expect("it is a valid name"));
        let unclaimed = Container::new(id, place, Resources::default(), None, self.now);
        self.books.add_container(Container { external: true, claim: Some(String::new()), ..unclaimed });
        self.own.timers.set(Timer::ContainerSilent(id), self.now + self.rules.heartbeat);
    }

    /// Follows the scheduler's decision to admit it. A driver outside the cluster needs no node.
    pub(crate) fn admit(&mut self, id: AppId, driver: Option<NodeName>) {
        let record = self.books.record_mut(id);
        self.own.milestones.extend(record.started_at.is_none().then_some(Milestone::Admitted(id)));
        (record.phase, record.started_at) = (Phase::Admitted, record.started_at.or(Some(self.now)));
        if let Some(deadline) = self.books[id].deadline() {
            self.own.timers.set(Timer::AppTimeout(id), deadline);
        }
        if let Some(node) = driver {
            self.start_container(id, node, self.books[id].size(Role::Driver), None);
        }
    }

    /// Does nothing to an application whose outcome is already decided.
    pub fn cancel(&mut self, id: AppId, by: &str) {
        if self.is_undecided(id) {
            self.books.note_cancellation(id, by, self.now);
            self.conclude(id, AppState::Cancelled, Some("it was cancelled".to_owned()));
        }
    }

    fn is_undecided(&self, id: AppId) -> bool {
        self.books.apps().get(&id).is_some_and(|app| !matches!(app.record.phase, Phase::Ending(_) | Phase::Ended(_)))
    }

    /// For a store from a backup: what was unfinished then may have run since, and must not run again.
    pub fn abandon_all(&mut self) {
        for id in self.books.apps().keys().copied().collect::<Vec<_>>() {
            let reason = "it had not ended when the backup was made from which the manager was restored";
            self.conclude(id, AppState::Failed, Some(reason.to_owned()));
            for container in self.books[id].live_ids() {
                self.end_container(container, Exit::new(ExitCause::Lost, ""), Death::Presumed);
            }
        }
    }

    pub(super) fn time_out(&mut self, id: AppId) {
        if let Some(timeout) = self.books.apps().get(&id).and_then(|app| app.spec().timeout) {
            self.conclude(id, AppState::Failed, Some(format!("it ran past its timeout of {timeout}")));
        }
    }

    pub(super) fn driver_ended(&mut self, driver: ContainerId, exit: &Exit, death: Death) {
        let id = driver.app;
        if exit.is_success() {
            return self.conclude(id, AppState::Succeeded, None);
        }
        let reason = explain("the driver", exit);
        let app = &self.books[id];
        let never_ran = !app.is_external() && app.container(driver).is_some_and(Container::was_failed_by_its_node);
        let reruns_lost = app.spec().rerun_if_lost == Some(true) && exit.cause == ExitCause::Lost && !app.is_external();
        let most = app.spec().max_attempts.unwrap_or(if reruns_lost { ATTEMPTS_IF_LOST } else { 1 });
        let attempts_left = !never_ran && app.record.attempt - app.record.excused < most;
        if exit.cause == ExitCause::Preempted && death == Death::Confirmed && !app.is_external() {
            // The next run gets a number of its own, by which it takes over this one's output.
            let has_run = u32::from(app.container(driver).is_some_and(Container::is_claimed));
            let record = self.books.record_mut(id);
            (record.attempt, record.excused) = (record.attempt + has_run, record.excused + has_run);
            self.retry(id, reason);
        } else if never_ran && self.count_failure(driver) < MAX_FAILED_ROUNDS {
            self.retry(id, reason);
        } else if attempts_left && (death == Death::Confirmed || reruns_lost) {
            self.books.record_mut(id).attempt += 1;
            self.retry(id, format!("attempt {} failed: {reason}", driver.attempt));
        } else if attempts_left && !self.books[id].is_external() {
            let reason = format!("{reason}; it may still run, so it is run again only with rerunIfLost");
            self.conclude(id, AppState::Failed, Some(reason));
        } else {
            self.conclude(id, AppState::Failed, Some(reason));
        }
    }

    pub(super) fn executor_ended(&mut self, executor: ContainerId, exit: &Exit) {
        let id = executor.app;
        self.books.record_mut(id).unacknowledged.insert(executor.index);
        let started_at = self.books.container(executor).and_then(|ended| ended.started_at);
        let lived = started_at.map_or(Duration::ZERO, |start| self.now.since(start));
        if exit.is_success() || matches!(exit.cause, ExitCause::Stopped | ExitCause::Preempted) {
            if started_at.is_some() {
                self.note_progress(id);
            }
            return;
        }
        let reason = explain(&format!("executor {executor}"), exit);
        let record = self.books.record_mut(id);
        record.setback = Some(reason.clone());
        let gave_up = exit.cause == ExitCause::Exited && exit.code.is_some() && lived < PROVEN_DESPITE_EXIT_AFTER;
        if lived >= PROVEN_AFTER && !gave_up {
            record.streak.rounds = 0;
        }
        // Another that is only as old may be about to give up too.
        let proof = if gave_up { PROVEN_AFTER.max(lived * 2) } else { PROVEN_AFTER };
        let others_work = self.books[id].live_executors().any(|other| other.has_run_for(proof, self.now));
        if self.count_failure(executor) >= MAX_FAILED_ROUNDS && !others_work {
            let reason = format!("its executors failed {MAX_FAILED_ROUNDS} times in a row; last, {reason}");
            self.conclude(id, AppState::Failed, Some(reason));
        }
    }

    /// An executor has done its job or a task has succeeded, so the failures so far were not in a row with later ones.
    pub fn note_progress(&mut self, id: AppId) {
        if self.books.apps().get(&id).is_some_and(|app| app.record.streak.rounds > 0) {
            self.books.record_mut(id).streak.rounds = 0;
        }
    }

    /// Counts a failed launch and delays the next. Containers that were placed together and fail together, as on a
    /// lost node, count once.
    fn count_failure(&mut self, failed: ContainerId) -> u32 {
        let app = &self.books[failed.app];
        let Streak { rounds, next_round } = app.record.streak;
        if failed.index < next_round {
            return rounds;
        }
        self.books.record_mut(failed.app).streak =
            Streak { rounds: rounds + 1, next_round: app.next_container_id().index };
        if rounds > 0 {
            let pause = Duration::from_millis(50 << rounds.min(10));
            self.own.timers.set(Timer::LaunchBackoff(failed.app), self.now + pause);
        }
        rounds + 1
    }

    fn retry(&mut self, id: AppId, reason: String) {
        let record = self.books.record_mut(id);
        (record.phase, record.setback) = (Phase::Retrying, Some(reason));
        self.wind_down(id, "its driver ended");
    }

    /// Decides the outcome, which shows once every container has ended.
    pub(super) fn conclude(&mut self, id: AppId, state: AppState, reason: Option<String>) {
        if !self.is_undecided(id) {
            return;
        }
        self.books.record_mut(id).phase = Phase::Ending(Outcome { state, reason });
        let why = if state == AppState::Cancelled { "its application was cancelled" } else { "its application ended" };
        self.wind_down(id, why);
    }

    fn wind_down(&mut self, id: AppId, why: &str) {
        self.books.release_reservations(id, |_| true);
        self.books.withdraw_promise(id, self.now);
        let record = self.books.record_mut(id);
        (record.wish_sequence, record.unacknowledged) = Default::default();
        self.books.set_groups(id, Vec::new());
        for container in self.books[id].live_ids() {
            self.stop_container(container, why);
        }
        self.settle(id);
    }

    /// Completes a wind-down when the last container is gone.
    pub(super) fn settle(&mut self, id: AppId) {
        if self.books[id].live().next().is_some() {
            return;
        }
        let record = self.books.record_mut(id);
        match &record.phase {
            Phase::Retrying => record.phase = Phase::Queued,
            Phase::Ending(outcome) => {
                (record.phase, record.ended_at) = (Phase::Ended(outcome.clone()), Some(self.now));
                self.own.timers.cancel(&Timer::AppTimeout(id));
                self.own.timers.cancel(&Timer::LaunchBackoff(id));
                self.own.unpinned.remove(&id);
            }
            Phase::Queued | Phase::Admitted | Phase::Ended(_) => {}
        }
    }
}

/// Says what became of a container, with the program's last words.
fn explain(who: &str, exit: &Exit) -> String {
    match exit.last_lines.as_str() {
        "" => format!("{who} {}", exit.message),
        last_lines => format!("{who} {}\n{last_lines}", exit.message),
    }
}
