//! However an application ends, nothing of it remains.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::harness::{Cluster, ENDLESS, Process, is_alive, pid_of, read_line, signal, wait_for_death};
use crate::support::{STOKE, eventually, script, stdout_of, stoke};

/// Leaves a grandchild that has a process group of its own and ignores SIGTERM.
const RUNAWAY: &str = r#"(set -m; sh -c 'trap "" TERM; echo $$ >"$HERE/runaway"; exec sleep 1000' &) 2>/dev/null
until test -s "$HERE/runaway"; do :; done"#;

fn start_endless(cluster: &Cluster) -> String {
    let id = cluster.submit(&[&["--executors", "2"][..], &ENDLESS].concat());
    cluster.app_when(&id, |app| app.running("executor").len() == 2);
    id
}

#[test]
fn after_success() {
    let cluster = Cluster::start();
    let run = ["run", "--executors", "2", "--example", "tasks", "--", "3", "4"];
    assert_eq!(stdout_of(&mut cluster.stoke(&run)), "tasks=12\n");
    let app = cluster.app("app-1");
    assert_eq!((app.state(), app.containers("executor").len()), ("succeeded", 2));
    cluster.assert_gone(&app);
}

#[test]
fn after_a_failure_that_leaves_a_runaway_process() {
    let cluster = Cluster::start();
    let app = cluster.ended(&cluster.submit_script(&[], &format!("{RUNAWAY}\nexit 1")), "failed");
    assert!(!is_alive(cluster.read_line("runaway").parse().unwrap()));
    cluster.assert_gone(&app);
}

#[test]
fn after_a_cancel_however_often_it_is_asked_for() {
    let cluster = Cluster::start();
    let id = start_endless(&cluster);
    for _ in 0..2 {
        assert_eq!(stdout_of(&mut cluster.stoke(&["cancel", &id])), "cancelled\n");
    }
    cluster.assert_gone(&cluster.app(&id));
}

#[test]
fn after_a_cancel_that_the_program_ignores() {
    let cluster = Cluster::with_config("stopGrace: 100ms");
    let id = cluster.submit_script(&[], r#"trap "" TERM; echo >"$HERE/ready"; exec sleep 1000"#);
    cluster.read_line("ready");
    stdout_of(&mut cluster.stoke(&["cancel", &id]));
    cluster.assert_gone(&cluster.ended(&id, "cancelled"));
}

#[test]
fn after_ctrl_c_that_also_ends_the_reader_of_its_notices() {
    let cluster = Cluster::start();
    let mut run = Process::spawn(cluster.stoke(&["run"]).args(ENDLESS).stderr(Stdio::piped()));
    eventually("the submission", || cluster.items("applications").pop());
    cluster.app_when("app-1", |app| !app.running("executor").is_empty());
    run.0.stderr = None;
    run.signal(Signal::SIGINT);
    assert_eq!(run.exit_code(), Some(130));
    let app = cluster.app("app-1");
    assert_eq!(app.state(), "cancelled");
    cluster.assert_gone(&app);
}

#[test]
fn after_sigkill_of_the_driver() {
    let cluster = Cluster::start();
    let id = start_endless(&cluster);
    signal(pid_of(cluster.app(&id).containers("driver")[0]), Signal::SIGKILL);
    let app = cluster.ended(&id, "failed");
    assert_eq!(app.0["signal"], 9);
    cluster.assert_gone(&app);
}

#[test]
fn after_sigkill_of_a_supervisor() {
    let cluster = Cluster::start();
    let id = cluster.submit_script(&[], &format!("{RUNAWAY}\necho $PPID >\"$HERE/supervisor\"; exec sleep 1000"));
    signal(cluster.read_line("supervisor").parse().unwrap(), Signal::SIGKILL);
    let app = cluster.ended(&id, "failed");
    assert_eq!(app.reason(), "the driver was lost: its supervisor was killed by signal 9 (SIGKILL)");
    wait_for_death(cluster.read_line("runaway").parse().unwrap());
    cluster.assert_gone(&app);
}

#[test]
fn after_sigkill_or_ctrl_c_of_a_throw_away_run() {
    for end in [Signal::SIGKILL, Signal::SIGINT] {
        let (folder, temporary) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let body = format!("echo $$ $PPID >$STOKE_CONTAINER_ID; exec '{STOKE}' example tasks 1000000000 2");
        let mut run = stoke(&["run", "--executors", "2"]);
        run.arg(script(folder.path(), &body)).current_dir(&folder).env("TMPDIR", temporary.path());
        let mut run = Process::spawn(run.stderr(Stdio::null()));
        let lines = [0, 1, 2].map(|index| read_line(folder.path().join(format!("app-1-1-{index}"))));
        run.signal(end);
        run.exit_code();
        lines.iter().flat_map(|line| line.split(' ')).for_each(|pid| wait_for_death(pid.parse().unwrap()));
        // The manager's process removes the folder last, after its agents have ended.
        eventually("the cluster's folder to go", || (fs::read_dir(&temporary).unwrap().count() == 0).then_some(()));
    }
}
