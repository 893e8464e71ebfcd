//! Jobs whose executors, agents and manager are killed and frozen at random must give what a quiet run gives.
//! With root, a second test adds what [`harsh`] does.
//!
//! `CHAOS_RUNS=100` runs that many, and `CHAOS_RUNS=17..18` one of them. `CHAOS_LINES` sets the size of the input.

#[cfg(target_os = "linux")]
mod harsh;

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGSTOP};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::harness::{Cluster, pid_of};
use crate::support::{STOKE, script};

const JOBS: [&str; 3] = [
    "wordcount $HERE/input --partitions 24 --output $OUT",
    "sort $HERE/input $OUT",
    "pagerank $HERE/input 3 --output $OUT",
];
/// A fourth loss of one task would rightly fail its job.
const FAULTS: u32 = 3;
const CONFIG: &str = "heartbeatTimeout: 8s";

#[test]
fn a_job_is_exact_whatever_is_killed_or_frozen() {
    run_all(&mut Cluster::with_config(CONFIG), &[], &mut disturb);
}

/// Does one thing to the cluster while an application runs.
type Fault<'a> = &'a mut dyn FnMut(&mut Cluster, &str, &mut Rng);

fn run_all(cluster: &mut Cluster, options: &[&str], fault: Fault) {
    let setting = |name: &str, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let (runs, lines) = (setting("CHAOS_RUNS", "3"), setting("CHAOS_LINES", "60000").parse().unwrap());
    let (from, to) = runs.split_once("..").unwrap_or(("0", &runs));
    write_input(&cluster.path("input"), lines);
    let quiet = JOBS.map(|job| run(cluster, job, options, None));
    for seed in from.parse::<u64>().unwrap()..to.parse().unwrap() {
        let at = seed as usize % JOBS.len();
        let (output, _) = run(cluster, JOBS[at], options, Some((Rng::with_seed(seed), quiet[at].1, fault)));
        assert_eq!(output.len(), quiet[at].0.len(), "run {seed}");
        for (line, expected) in output.iter().zip(&quiet[at].0) {
            let rank =
                |line: &str| line.split_once('\t').map(|(page, rank)| (page.to_owned(), rank.parse::<f64>().unwrap()));
            let is_close =
                || rank(line).zip(rank(expected)).is_some_and(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1e-9);
            assert!(line == expected || is_close(), "run {seed}: {line:?} should be {expected:?}");
        }
        eprintln!("run {seed} is exact");
    }
}

fn write_input(folder: &Path, lines: usize) {
    let mut rng = Rng::with_seed(0);
    fs::create_dir(folder).unwrap();
    for part in 0..12 {
        let mut text = String::new();
        for _ in 0..lines / 12 {
            writeln!(text, "{} {}", rng.usize(..lines / 8), rng.usize(..lines / 8)).unwrap();
        }
        fs::write(folder.join(part.to_string()), text).unwrap();
    }
}

/// Returns all that the job printed and wrote, and how long its executors worked. Faults fall within such a time.
fn run(
    cluster: &mut Cluster,
    job: &str,
    options: &[&str],
    chaos: Option<(Rng, Duration, Fault)>,
) -> (Vec<String>, Duration) {
    let (here, out) = (cluster.folder.path().to_owned(), cluster.path("out"));
    let program = script(&here, &format!("HERE={here:?} OUT={out:?}; exec {STOKE} example {job}"));
    let common = ["--executors", "3", "--conf", "stokehold.executor.timeout=8s", program.to_str().unwrap()];
    let id = cluster.submit(&[options, &common].concat());
    cluster.app_when(&id, |app| !app.running("executor").is_empty());
    let start = Instant::now();
    if let Some((mut rng, time, fault)) = chaos {
        for _ in 0..FAULTS {
            std::thread::sleep(time.mul_f64(rng.f64() / f64::from(FAULTS + 1)));
            fault(cluster, &id, &mut rng);
        }
    }
    let app = cluster.ended(&id, "succeeded");
    let time = start.elapsed();
    assert_eq!(app.containers("driver").len(), 1);
    cluster.assert_gone(&app);

    let mut parts: Vec<_> = fs::read_dir(&out).unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    let written: String = parts.iter().map(|part| fs::read_to_string(part).unwrap()).collect();
    let mut lines: Vec<_> = cluster.output(&id).lines().chain(written.lines()).map(str::to_owned).collect();
    if !job.starts_with("sort") {
        lines.sort();
    }
    fs::remove_dir_all(out).unwrap();
    (lines, time)
}

fn disturb(cluster: &mut Cluster, id: &str, rng: &mut Rng) {
    let app = cluster.app(id);
    let (executor, agent) = (rng.choice(app.running("executor")).map(pid_of), rng.usize(..2));
    let (signal, pause) = ([SIGKILL, SIGSTOP][rng.usize(..2)], Duration::from_millis(rng.u64(..1000)));
    // It may have ended by itself just now.
    let send = |pid: i32, signal: Signal| kill(Pid::from_raw(pid), signal).unwrap_or_default();
    let (what, pid) = match (rng.u8(..4), executor) {
        _ if app.has_ended() => return eprintln!("too late for a fault"),
        (0..2, Some(pid)) => ("an executor", pid),
        (2, _) => ("an agent", cluster.agents[agent].0.id() as i32),
        _ => ("the manager", cluster.manager.0.id() as i32),
    };
    eprintln!("{signal} to {what}");
    send(pid, signal);
    match (signal, what) {
        (SIGSTOP, _) => {
            std::thread::sleep(pause);
            send(pid, SIGCONT);
        }
        (_, "an agent") => {
            cluster.agents[agent].exit_code();
            cluster.agents[agent] = cluster.start_agent(["one", "two"][agent]);
        }
        (_, "the manager") => {
            cluster.manager.exit_code();
            cluster.restart_manager();
        }
        _ => {}
    }
}
