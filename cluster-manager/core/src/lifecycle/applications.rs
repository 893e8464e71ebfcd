//! An application's life, from its submission to its end.

use std::time::Duration;

use stokehold_protocol::{AppId, AppState, ContainerId, Exit, ExitCause, Platform, SpecError};

use super::application::{Outcome, Phase, Streak};
use super::{App, AppRecord, Cluster, Container, DEFAULT_QUEUE, Death, Refusal, Submission, Time, Timer};

/// After this many rounds of launches that all failed soon, an application is given up.
const MAX_FAILED_ROUNDS: u32 = 8;
/// An executor that has run this long shows that executors can start.
const PROVEN_AFTER: Duration = Duration::from_secs(10);
/// The same for one that then exits by itself, as it does when it has given up on reaching its driver.
const PROVEN_DESPITE_EXIT_AFTER: Duration = Duration::from_secs(300);
/// How often a driver that is lost runs with `rerunIfLost`, unless `maxAttempts` is stated.
const ATTEMPTS_IF_LOST: u32 = 3;

impl Cluster {
    /// Whether [`Cluster::submit`] would accept this.
    pub fn check(&self, submission: &Submission) -> Result<(), Refusal> {
        let name = submission.spec.queue.as_deref().unwrap_or(DEFAULT_QUEUE);
        let Some(queue) = self.queues.find(name).filter(|id| self.queues[*id].policy.open) else {
            let open = self.queues.named().filter(|queue| queue.policy.open).map(|queue| queue.name.as_str());
            let open = open.take(20).collect::<Vec<_>>().join(", ");
            let problem = format!("there is no queue {name:?} that takes applications; choose one of: {open}");
            return Err(SpecError::new("queue", problem).into());
        };
        if let Some(problem) = self.over_cap(queue, &submission.spec, &self.padding) {
            return Err(SpecError::new("executors", problem).into());
        }
        if self.queues[queue].account.queued >= self.rules.max_queued {
            return Err(Refusal::Full(self.rules.max_queued));
        }
        // Nodes that the manager cannot see may have any CPU.
        let may_exist = |platform: &&Platform| self.rules.namespace_only && platform.os == "linux";
        if let Some(platform) = submission.platform.as_ref().filter(|platform| !may_exist(platform)) {
            platform.check_runs_on(self.nodes.values().map(|node| &node.record.platform))?;
        }
        Ok(())
    }

    pub fn submit(&mut self, submission: Submission, now: Time) -> Result<AppId, Refusal> {
        self.check(&submission)?;
        self.last_app += 1;
        let record = AppRecord { attempt: 1, submitted_at: now, padding: self.padding.clone(), ..AppRecord::default() };
        let app = App::new(AppId(self.last_app), submission, record, Vec::new());
        let id = app.id;
        self.seat(app, now);
        if self.apps[&id].is_external() {
            self.attach_driver(id, now);
        }
        self.conform(id, now);
        self.effects.apps.insert(id);
        self.needs_pass = true;
        Ok(id)
    }

    /// Does nothing to an application whose outcome is already decided.
    pub fn cancel(&mut self, id: AppId, now: Time) {
        self.conclude(id, AppState::Cancelled, Some("it was cancelled".to_owned()), now);
    }

    /// For a store from a backup: what was unfinished then may have run since, and must not run again.
    pub fn abandon_all(&mut self, now: Time) {
        for id in self.apps.keys().copied().collect::<Vec<_>>() {
            let reason = "it had not ended when the backup was made from which the manager was restored";
            self.conclude(id, AppState::Failed, Some(reason.to_owned()), now);
            for container in self.apps[&id].live().map(|container| container.id).collect::<Vec<_>>() {
                self.end_container(container, Exit::new(ExitCause::Lost, ""), Death::Presumed, now);
            }
        }
    }

    pub(super) fn time_out(&mut self, id: AppId, now: Time) {
        if let Some(timeout) = self.app(id).and_then(|app| app.spec().timeout) {
            self.conclude(id, AppState::Failed, Some(format!("it ran past its timeout of {timeout}")), now);
        }
    }

    pub(super) fn driver_ended(&mut self, driver: ContainerId, exit: &Exit, death: Death, now: Time) {
        let id = driver.app;
        if exit.is_success() {
            return self.conclude(id, AppState::Succeeded, None, now);
        }
        let reason = explain("the driver", exit);
        let app = &self.apps[&id];
        let never_ran = !app.is_external() && app.container(driver).is_some_and(Container::was_failed_by_its_node);
        let reruns_lost = app.spec().rerun_if_lost == Some(true) && exit.cause == ExitCause::Lost && !app.is_external();
        let most = app.spec().max_attempts.unwrap_or(if reruns_lost { ATTEMPTS_IF_LOST } else { 1 });
        let attempts_left = !never_ran && app.record.attempt - app.record.excused < most;
        if exit.cause == ExitCause::Preempted && death == Death::Confirmed && !app.is_external() {
            // The next run gets a number of its own, by which it takes over this one's output.
            let has_run = u32::from(app.container(driver).is_some_and(Container::is_claimed));
            let record = &mut self.app_mut(id).record;
            (record.attempt, record.excused) = (record.attempt + has_run, record.excused + has_run);
            self.retry(id, reason, now);
        } else if never_ran && self.count_failure(driver, now) < MAX_FAILED_ROUNDS {
            self.retry(id, reason, now);
        } else if attempts_left && (death == Death::Confirmed || reruns_lost) {
            self.app_mut(id).record.attempt += 1;
            self.retry(id, format!("attempt {} failed: {reason}", driver.attempt), now);
        } else if attempts_left && !self.apps[&id].is_external() {
            let reason = format!("{reason}; it may still run, so it is run again only with rerunIfLost");
            self.conclude(id, AppState::Failed, Some(reason), now);
        } else {
            self.conclude(id, AppState::Failed, Some(reason), now);
        }
    }

    pub(super) fn executor_ended(&mut self, executor: ContainerId, exit: &Exit, now: Time) {
        let id = executor.app;
        let app = self.app_mut(id);
        app.record.unacknowledged.insert(executor.index);
        let started_at = app.container(executor).and_then(|ended| ended.started_at);
        let lived = started_at.map_or(Duration::ZERO, |start| now.since(start));
        if exit.is_success() || matches!(exit.cause, ExitCause::Stopped | ExitCause::Preempted) {
            if started_at.is_some() {
                self.note_progress(id);
            }
            return;
        }
        let reason = explain(&format!("executor {executor}"), exit);
        app.record.setback = Some(reason.clone());
        let gave_up = exit.cause == ExitCause::Exited && exit.code.is_some() && lived < PROVEN_DESPITE_EXIT_AFTER;
        if lived >= PROVEN_AFTER && !gave_up {
            app.record.streak.rounds = 0;
        }
        // Another that is only as old may be about to give up too.
        let proof = if gave_up { PROVEN_AFTER.max(lived * 2) } else { PROVEN_AFTER };
        let others_work = app.live_executors().any(|other| other.has_run_for(proof, now));
        if self.count_failure(executor, now) >= MAX_FAILED_ROUNDS && !others_work {
            let reason = format!("its executors failed {MAX_FAILED_ROUNDS} times in a row; last, {reason}");
            self.conclude(id, AppState::Failed, Some(reason), now);
        }
    }

    /// An executor has done its job or a task has succeeded, so the failures so far were not in a row with later ones.
    pub fn note_progress(&mut self, id: AppId) {
        if self.app(id).is_some_and(|app| app.record.streak.rounds > 0) {
            self.app_mut(id).record.streak.rounds = 0;
        }
    }

    /// Counts a failed launch and delays the next. Containers that were placed together and fail together, as on a
    /// lost node, count once.
    fn count_failure(&mut self, failed: ContainerId, now: Time) -> u32 {
        let app = self.app_mut(failed.app);
        let Streak { rounds, next_round } = app.record.streak;
        if failed.index < next_round {
            return rounds;
        }
        app.record.streak = Streak { rounds: rounds + 1, next_round: app.next_container_id().index };
        if rounds > 0 {
            let pause = Duration::from_millis(50 << rounds.min(10));
            self.timers.set(Timer::LaunchBackoff(failed.app), now + pause);
        }
        rounds + 1
    }

    fn retry(&mut self, id: AppId, reason: String, now: Time) {
        let record = &mut self.app_mut(id).record;
        (record.phase, record.setback) = (Phase::Retrying, Some(reason));
        self.wind_down(id, "its driver ended", now);
    }

    /// Decides the outcome, which shows once every container has ended.
    pub(super) fn conclude(&mut self, id: AppId, state: AppState, reason: Option<String>, now: Time) {
        if self.app(id).is_none_or(|app| matches!(app.record.phase, Phase::Ending(_) | Phase::Ended(_))) {
            return;
        }
        self.app_mut(id).record.phase = Phase::Ending(Outcome { state, reason });
        let why = if state == AppState::Cancelled { "its application was cancelled" } else { "its application ended" };
        self.wind_down(id, why, now);
    }

    fn wind_down(&mut self, id: AppId, why: &str, now: Time) {
        self.release_reservations(id, |_| true);
        self.withdraw_promise(id, now);
        let record = &mut self.app_mut(id).record;
        (record.wish_sequence, record.groups, record.unacknowledged) = Default::default();
        for container in self.apps[&id].live().map(|container| container.id).collect::<Vec<_>>() {
            self.stop_container(container, why, now);
        }
        self.settle(id, now);
    }

    /// Completes a wind-down when the last container is gone.
    pub(super) fn settle(&mut self, id: AppId, now: Time) {
        let app = self.app_mut(id);
        if app.live().next().is_some() {
            return;
        }
        match &app.record.phase {
            Phase::Retrying => app.record.phase = Phase::Queued,
            Phase::Ending(outcome) => {
                (app.record.phase, app.record.ended_at) = (Phase::Ended(outcome.clone()), Some(now));
                self.timers.cancel(&Timer::AppTimeout(id));
                self.timers.cancel(&Timer::LaunchBackoff(id));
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
