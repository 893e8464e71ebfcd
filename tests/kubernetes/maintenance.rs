//! What operators do as a routine: drains, restores and the rotation of a token.

use std::fs::File;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::release::{NAME, Release, UNTIL_TOLD, pod_of};
use crate::support::{App, assert_mentions, eventually, stdout_of};

impl Release {
    /// Drains a node of this release's applications.
    fn drain(&self, node: &Value) -> std::process::Child {
        let drain = ["drain", node.as_str().unwrap(), "--delete-emptydir-data", "--pod-selector=stokehold/container"];
        self.command("kubectl", &drain).stdout(Stdio::null()).spawn().unwrap()
    }
}

#[test]
fn a_drain_waits_for_a_driver_and_what_it_stops_runs_again_at_no_cost() {
    let mut release = Release::install(json!({}));
    let spec = json!({"executors": {"min": 2, "max": 2}, "executor": {"cpu": "600m"}});
    let id = release.submit_program(spec, "");
    let app = release.after_first(&id, |app| app.running("executor").len() == 2);
    let driver = app.containers("driver")[0];
    let mut drain = release.drain(&driver["node"]);
    release.explained(&id, &["the driver is being drained", "EvictionByEvictionAPI"]);
    // The driver outlasts the manager too, as when the same drain takes that.
    release.kubectl(&["delete", "pod", "-l", "app.kubernetes.io/component=manager"]);
    release.kubectl(&["uncordon", driver["node"].as_str().unwrap()]);
    release.connect();
    assert!(drain.try_wait().unwrap().is_none());
    let ended = release.finish_program(&app);
    assert!(drain.wait().unwrap().success() && ended.0["attempt"] == 1, "{:#}", ended.0);

    release.upgrade(json!({"drainTimeout": "3s"}));
    let id = release.submit_script(json!({}), &format!("trap 'exit 0' TERM; {UNTIL_TOLD}"));
    let node = release.app_when(&id, |app| app.state() == "running").containers("driver")[0]["node"].clone();
    assert!(release.drain(&node).wait().unwrap().success());
    let is_again = |app: &App| app.containers("driver").len() == 2 && app.running("driver").len() == 1;
    let app = release.app_when(&id, is_again);
    let [first, second] = app.containers("driver")[..] else { panic!() };
    assert!(first["cause"] == "preempted" && second["node"] != node, "{:#}", app.0);
    release.tell(second);
    release.ended(&id, "succeeded");
    let metrics = release.call("GET", "/metrics", &[], b"").1;
    let is_counted = |cause: &str| metrics.lines().any(|line| line.contains(cause) && !line.ends_with(" 0"));
    assert!(is_counted(r#"cause="preempted""#) && !is_counted(r#"cause="lost""#), "{metrics}");
}

#[test]
fn a_driver_that_is_deleted_or_signalled_does_not_wait_as_for_a_drain() {
    let release = Release::install(json!({}));
    let ids = [(); 2].map(|()| release.submit_script(json!({}), "exec sleep 1000"));
    let [deleted, signalled] = [0, 1].map(|at| release.app_when(&ids[at], |app| app.state() == "running"));
    release.kubectl(&["exec", pod_of(signalled.containers("driver")[0]), "--", "sh", "-c", "kill 1"]);
    release.kubectl(&["delete", "pod", pod_of(deleted.containers("driver")[0]), "--wait=false"]);
    assert_mentions(release.ended(&ids[0], "failed").reason(), &["the driver was lost: its pod was deleted"]);
    assert_mentions(release.ended(&ids[1], "failed").reason(), &["the driver was lost"]);
    release.assert_nothing_left();
}

#[test]
fn a_backup_is_restored_as_the_guide_says_and_a_rotated_token_stays_dead() {
    let mut release = Release::install(json!({}));
    let (kept, old_token) = (release.submit_script(json!({}), "echo kept"), release.token.clone());
    release.ended(&kept, "succeeded");
    let archive = release.folder.path().join("stokehold.tar");
    stdout_of(release.stoke(&["backup"]).arg(&archive));
    release.ended(&release.submit_script(json!({}), "echo after the backup"), "succeeded");

    release.kubectl(&["patch", "secret", NAME, "-p", r#"{"stringData": {"token": "the-new-token"}}"#]);
    release.kubectl(&["rollout", "restart", "deployment", NAME]);
    release.connect();
    let is_dead = |release: &Release| {
        let old = crate::support::Api { url: release.url.clone(), token: old_token.clone() };
        old.call("GET", "/api/v1/nodes", &[], b"").0 == 401
    };
    assert!(release.token == "the-new-token" && is_dead(&release));

    stdout_of(release.upgrade_command(json!({"manager": {"maintenance": true}})).arg("--wait"));
    let unpack = "cd /var/lib/stokehold && rm -rf store.* logs artifacts && tar -x";
    let mut restore = release.command("kubectl", &["exec", "-i", "deployment/r", "--", "sh", "-c", unpack]);
    stdout_of(restore.stdin(File::open(archive).unwrap()));
    release.upgrade(json!({}));
    assert_eq!((release.items("applications").len(), release.output(&kept).as_str()), (1, "kept\n"));
    release.ended(&release.submit_script(json!({}), "true"), "succeeded");

    stdout_of(&mut release.helm(&["uninstall", NAME]));
    eventually("every pod to go", || release.list("pods").is_empty().then_some(()));
    release.upgrade(json!({}));
    assert!(release.token != "the-new-token" && is_dead(&release));
    assert_eq!(release.output(&kept), "kept\n");
}
