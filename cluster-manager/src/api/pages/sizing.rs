//! An application's usage beside that of its earlier runs, and the sizes that those suggest.

use askama::Template;
use axum::response::Response;
use stokehold_protocol::{AppState, Application, Container, Cpu, ExitCause, Memory, Role, Runtime};

use super::figures::{Figure, Hours, Moment};
use super::frame::{Frame, render};
use super::heading::{At, Opened};
use crate::api::access::User;
use crate::api::error::ApiResult;

const EARLIER_RUNS: u32 = 10;
const MEBIBYTE: u64 = 1 << 20;
/// A suggestion leaves this much room above the highest peak, and is a multiple of `STEP`.
const HEADROOM: f64 = 1.3;
const STEP: u64 = 128 * MEBIBYTE;
/// Nothing smaller is suggested, and no saving that is less than this.
const LEAST: u64 = 256 * MEBIBYTE;
/// A container that ran for less than this spent most of it starting, which says nothing of the CPU that it needs.
const TELLING_SECONDS: f64 = 30.0;

#[derive(Template)]
#[template(path = "application/usage.html")]
struct Sizing {
    frame: Frame,
    at: At,
    /// This one first.
    runs: Vec<Application>,
    suggestions: Vec<Suggestion>,
    is_spark: bool,
}

#[derive(Debug, PartialEq)]
struct Suggestion {
    option: String,
    why: String,
}

pub async fn show(Opened(frame, at): Opened, User(user): User) -> ApiResult<Response> {
    let mut runs = vec![at.app.clone()];
    runs.extend(at.services.control.earlier_runs(user.readable(), &at.app, EARLIER_RUNS).await?);
    let suggest = |role| memory(&runs, role).into_iter().chain(cpu(&runs, role));
    let suggestions = [Role::Executor, Role::Driver].into_iter().flat_map(suggest).collect();
    let is_spark = at.services.control.submission(at.app.id).await?.spec.runtime == Some(Runtime::Spark);
    render(&Sizing { frame, at, runs, suggestions, is_spark })
}

fn containers(run: &Application, role: Role) -> impl Iterator<Item = &Container> {
    run.containers.iter().filter(move |container| container.role == role && container.resources.memory.0 > 0)
}

/// The highest peak among a run's containers of a role, and that container's limit.
fn peak(run: &Application, role: Role) -> Option<(Memory, Memory)> {
    containers(run, role).filter_map(|it| Some((it.peak_memory?, it.resources.memory))).max()
}

/// Only a run that has succeeded has shown all that it needs.
fn succeeded(runs: &[Application]) -> impl Iterator<Item = &Application> {
    runs.iter().filter(|run| run.state == AppState::Succeeded)
}

fn memory(runs: &[Application], role: Role) -> Option<Suggestion> {
    let limit = containers(&runs[0], role).map(|it| it.resources.memory).max()?;
    let suggest = |bytes: u64, why| Some(Suggestion { option: format!("--{role}-memory {}", Memory(bytes)), why });
    let was_killed = |it: &&Container| it.cause == Some(ExitCause::OutOfMemory);
    let too_little = runs.iter().flat_map(|run| containers(run, role)).filter(was_killed);
    let too_little = too_little.map(|it| (it.resources.memory, it.id)).max();
    if let Some((failed, id)) = too_little.filter(|(failed, _)| *failed >= limit) {
        return suggest(failed.0.saturating_mul(2), format!("{id} was killed at its limit of {}.", failed.size()));
    }
    succeeded(runs).next()?;
    let most = runs.iter().filter_map(|run| peak(run, role)).map(|(peak, _)| peak).max()?;
    let enough = ((most.0 as f64 * HEADROOM) as u64).next_multiple_of(STEP).max(LEAST);
    let is_wasteful = enough <= limit.0 / 4 * 3 && limit.0 - enough >= LEAST;
    let why = format!("The most that any {role} of these runs used is {}, and it has {}.", most.size(), limit.size());
    (is_wasteful || most.percent_of(limit) >= 90.0 && enough > limit.0).then(|| suggest(enough, why))?
}

fn cpu(runs: &[Application], role: Role) -> Option<Suggestion> {
    let booked = containers(&runs[0], role).map(|it| it.resources.cpu).max()?;
    // For each run, the cores that its containers kept busy on average, and how many containers it had on average.
    let load = |run: &Application| {
        let timed =
            containers(run, role).filter_map(|it| Some((it.cpu_seconds?, it.started_at?.until_end(it.ended_at))));
        let (busy, micros) = timed.fold((0.0, 0), |(busy, micros), it| (busy + it.0, micros + it.1));
        let (seconds, whole) = (micros as f64 / 1e6, run.started_at?.until_end(run.ended_at) as f64 / 1e6);
        (whole >= TELLING_SECONDS && seconds > 0.0).then_some((busy / seconds, seconds / whole))
    };
    let (cores, count) = succeeded(runs).filter_map(load).max_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)))?;
    let share = cores * 1000.0 / booked.0 as f64;
    let why =
        format!("In the busiest run, each {role} kept {cores:.2} of its {} cores busy on average.", booked.size());
    let option = match role {
        Role::Executor if share < 0.4 && count >= 1.5 => {
            format!("--executors {}", (count * share / 0.7).ceil().max(1.0))
        }
        Role::Driver if share > 1.5 || share < 0.25 && booked > Cpu(500) => {
            format!("--driver-cpu {}", Cpu(((cores * HEADROOM * 1000.0) as u64).next_multiple_of(250).max(250)))
        }
        _ => return None,
    };
    Some(Suggestion { option, why })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A run of 100 seconds, whose containers each have one core and 4Gi.
    fn run(state: &str, containers: &[Value]) -> Application {
        let (start, end, size) = ("2026-01-01T00:00:00Z", "2026-01-01T00:01:40Z", json!({"cpu": 1, "memory": "4Gi"}));
        let whole = |own: &Value| {
            let mut all = json!({"id": "app-1-1-1", "role": "executor", "node": "n", "state": "ended", "resources": size,
                "placedAt": start, "startedAt": start, "endedAt": end});
            all.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
            all
        };
        let app = json!({"id": "app-1", "name": "", "queue": "", "owner": "", "state": state, "attempt": 1, "booked": size,
            "submittedAt": start, "startedAt": start, "endedAt": end, "version": "",
            "containers": Vec::from_iter(containers.iter().map(whole)), "usage": {"coreSeconds": 0, "memoryGibSeconds": 0}});
        serde_json::from_value(app).unwrap()
    }

    #[test]
    fn memory_follows_the_highest_peak_of_all_runs_and_a_kill_doubles_it() {
        let peaking = |state, peak| run(state, &[json!({"peakMemory": peak})]);
        let option = |runs: &[Application]| memory(runs, Role::Executor).map(|it| it.option);
        let small = peaking("succeeded", "300Mi");
        assert_eq!(option(&[small.clone(), peaking("failed", "900Mi")]).unwrap(), "--executor-memory 1280Mi");
        assert_eq!(option(&[peaking("succeeded", "3900Mi")]).unwrap(), "--executor-memory 5Gi");
        assert_eq!([option(&[peaking("succeeded", "3Gi")]), option(&[peaking("failed", "10Mi")])], [None, None]);
        let killed = run("failed", &[json!({"cause": "outOfMemory"})]);
        assert_eq!(option(&[small, killed]).unwrap(), "--executor-memory 8Gi");
    }

    #[test]
    fn idle_executors_are_fewer_and_a_busy_driver_gets_more() {
        let option = |role: Role, seconds: f64, count| {
            let runs = [run("succeeded", &vec![json!({"role": role, "cpuSeconds": seconds}); count])];
            cpu(&runs, role).map(|it| it.option)
        };
        assert_eq!(option(Role::Executor, 20.0, 10).unwrap(), "--executors 3");
        assert_eq!([option(Role::Executor, 80.0, 10), option(Role::Executor, 1.0, 1)], [None, None]);
        assert_eq!(option(Role::Driver, 190.0, 1).unwrap(), "--driver-cpu 2500m");
    }
}
