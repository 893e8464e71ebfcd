//! Daemons and containers that die or fall silent.

use std::fs;

use nix::sys::signal::Signal;

use crate::harness::{Cluster, ENDLESS, pid_of, signal, wait_for_death};
use crate::support::{assert_mentions, eventually};

const UNTIL_TOLD: &str = r#"echo before; until test -e "$HERE/go"; do sleep 0.02; done; echo after; exit 5"#;

#[test]
fn a_killed_executor_is_replaced() {
    let cluster = Cluster::start();
    let id = cluster.submit(&[&["--executors", "1"][..], &ENDLESS].concat());
    let app = cluster.app_when(&id, |app| app.running("executor").len() == 1);
    signal(pid_of(app.running("executor")[0]), Signal::SIGKILL);
    let app = cluster.app_when(&id, |app| app.containers("executor").len() == 2 && app.running("executor").len() == 1);
    assert_eq!(app.containers("executor")[0]["reason"], "was killed by signal 9 (SIGKILL)");
}

#[test]
fn a_silent_node_is_lost_until_it_speaks_again() {
    let cluster = Cluster::with_config("heartbeatTimeout: 3s");
    let wait_for = |state: &str| eventually(state, || (cluster.items("nodes")[0]["state"] == state).then_some(()));
    cluster.agents[0].signal(Signal::SIGSTOP);
    wait_for("lost");
    let app = cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
    assert_eq!(app.containers("driver")[0]["node"], "two");
    cluster.agents[0].signal(Signal::SIGCONT);
    wait_for("ready");
}

#[test]
fn a_silent_driver_is_given_up_and_never_run_twice() {
    let cluster = Cluster::with_config("heartbeatTimeout: 3s");
    let id = cluster.submit_script(&["--max-attempts", "2"], r#"echo $PPID >"$HERE/supervisor"; exec sleep 1000"#);
    let driver = pid_of(cluster.app_when(&id, |app| app.state() == "running").containers("driver")[0]);
    signal(cluster.read_line("supervisor").parse().unwrap(), Signal::SIGSTOP);
    let app = cluster.ended(&id, "failed");
    assert_mentions(app.reason(), &["the driver was lost: no heartbeat", "3s"]);
    wait_for_death(driver);
    cluster.assert_gone(&app);
}

#[test]
fn an_application_that_ends_while_the_manager_is_dead_gets_its_true_result() {
    let mut cluster = Cluster::start();
    let id = cluster.submit_script(&[], UNTIL_TOLD);
    let queued = cluster.submit_script(&["--driver-cpu", "3"], "true");
    let driver = pid_of(cluster.app_when(&id, |app| app.state() == "running").containers("driver")[0]);
    cluster.kill_manager();
    fs::write(cluster.path("go"), "").unwrap();
    wait_for_death(driver);
    cluster.restart_manager();
    assert_eq!(cluster.ended(&id, "failed").0["exitCode"], 5);
    assert_eq!((cluster.output(&id).as_str(), cluster.app(&queued).state()), ("before\nafter\n", "queued"));
    assert_eq!(cluster.submit_script(&[], "true"), "app-3");
}

#[test]
fn an_agent_that_restarts_keeps_its_containers() {
    let mut cluster = Cluster::start();
    let id = cluster.submit_script(&[], UNTIL_TOLD);
    cluster.app_when(&id, |app| app.state() == "running");
    for (at, name) in ["one", "two"].into_iter().enumerate() {
        cluster.agents[at].signal(Signal::SIGKILL);
        cluster.agents[at].exit_code();
        cluster.agents[at] = cluster.start_agent(name);
        eventually("the agent", || fs::read_to_string(cluster.path(&format!("{name}.log"))).ok()?.find("joined"));
    }
    fs::write(cluster.path("go"), "").unwrap();
    let app = cluster.ended(&id, "failed");
    assert_eq!((app.0["exitCode"].as_i64(), cluster.output(&id).as_str()), (Some(5), "before\nafter\n"));
    cluster.assert_gone(&app);
}

#[test]
fn a_node_whose_disk_fails_is_passed_over_without_using_an_attempt() {
    for broken in ["one/artifacts", "one/containers"] {
        let cluster = Cluster::start();
        fs::remove_dir_all(cluster.path(broken)).unwrap();
        fs::write(cluster.path(broken), "").unwrap();
        let app = cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
        let drivers = app.containers("driver");
        assert_mentions(drivers[0]["reason"].as_str().unwrap(), &["could not start on one"]);
        assert!(drivers[1]["node"] == "two" && app.0["attempt"] == 1, "{:#}", app.0);
    }
}

#[test]
fn an_agent_that_is_stopped_gets_nothing_new() {
    let mut cluster = Cluster::start();
    cluster.agents[0].signal(Signal::SIGTERM);
    assert_eq!(cluster.agents[0].exit_code(), Some(0));
    assert_eq!(cluster.items("nodes")[0]["state"], "lost");
}

#[test]
fn a_success_is_not_rerun_although_its_supervisor_dies_before_the_manager_is_back() {
    for death in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut cluster = Cluster::start();
        let body = r#"echo $PPID >>"$HERE/supervisors"; until test -e "$HERE/go"; do sleep 0.02; done"#;
        let id = cluster.submit_script(&["--max-attempts", "2"], body);
        let supervisor = cluster.read_line("supervisors");
        cluster.kill_manager();
        fs::write(cluster.path("go"), "").unwrap();
        let is_noted = |node| cluster.path(node).join(format!("containers/{id}-1-0/exit.json")).exists();
        eventually("its end", || ["one", "two"].into_iter().any(is_noted).then_some(()));
        signal(supervisor.parse().unwrap(), death);
        cluster.restart_manager();
        assert_eq!(cluster.ended(&id, "succeeded").containers("driver").len(), 1);
    }
}

#[test]
fn a_log_that_the_manager_cannot_write_does_not_outlast_a_timeout() {
    let cluster = Cluster::start();
    fs::create_dir_all(cluster.path("manager/logs/app-1/app-1-1-0.stdout")).unwrap();
    let app = cluster.ended(&cluster.submit_script(&["--timeout", "1s"], "exec yes"), "failed");
    assert_mentions(app.reason(), &["past its timeout"]);
    cluster.assert_gone(&app);
}
