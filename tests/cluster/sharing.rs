//! One cluster for several teams: queues, tokens, preemption and draining.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use stokehold_protocol::Application;

use crate::harness::{Cluster, Process};
use crate::support::{Api, STOKE, assert_mentions, error_of, eventually, script, stdout_of};

#[test]
fn twenty_applications_that_each_need_three_of_four_cores_all_finish() {
    let mut cluster = Cluster::start();
    let (go, folder) = (cluster.path("go"), cluster.folder.path());
    let job = script(folder, &format!("until test -e {go:?}; do sleep 0.1; done; exec {STOKE} example tasks 1 2"));
    let sizes = ["--driver-cpu", "1", "--executor-cpu", "2", job.to_str().unwrap()];
    let ids: Vec<_> = (0..20).map(|_| cluster.submit(&sizes)).collect();
    assert_mentions(cluster.app(&ids[19]).reason(), &["waiting for room", "held by app-", "in queue default"]);
    fs::write(go, "").unwrap();
    ids.iter().for_each(|id| drop(cluster.ended(id, "succeeded")));

    let usage = |shown: &Value| shown["usage"]["coreSeconds"].as_f64().unwrap();
    let of_applications: f64 = ids.iter().map(|id| usage(&cluster.app(id).0)).sum();
    cluster.kill_manager();
    cluster.restart_manager();
    assert!(of_applications > 0.0 && (usage(&cluster.items("queues")[0]) - of_applications).abs() < 0.1);
}

#[test]
fn a_reason_comes_with_its_code_and_the_fields_from_which_it_is_made() {
    let cluster = Cluster::with_config("queues: {default: {maxRunning: 1}}");
    let [first, second] = [(); 2].map(|()| cluster.submit_script(&[], "exec sleep 1000"));
    let (running, waiting) = (cluster.app_when(&first, |app| app.state() == "running").0, cluster.app(&second).0);
    let holders = [json!({"id": first, "queue": "default", "booked": running["booked"]})];
    let place = json!({"queue": "default", "number": 1});
    let detail = json!({"code": "runningLimit", "queue": "default", "most": 1, "holders": holders, "place": place});
    assert_eq!((running.get("reasonDetail"), &waiting["reasonDetail"]), (None, &detail));
    let parsed: Application = serde_json::from_value(waiting).unwrap();
    assert_eq!(parsed.reason_detail.map(|detail| detail.to_string()), parsed.reason);

    stdout_of(&mut cluster.stoke(&["cancel", &first]));
    let ended = cluster.ended(&first, "cancelled").0;
    assert_eq!(ended["reasonDetail"], json!({"code": "ended", "message": "it was cancelled"}));
    assert_eq!(ended["containers"][0]["reasonDetail"]["code"], "ended");
    stdout_of(&mut cluster.stoke(&["cancel", &second]));
    stdout_of(&mut cluster.stoke(&["drain", "one"]));
    assert_eq!(cluster.items("nodes")[0]["reasonDetail"], json!({"code": "closed", "why": "is draining"}));
}

#[test]
fn settings_change_without_a_restart_and_bad_ones_are_refused() {
    let cluster = Cluster::with_config("queues:\n  etl:\n    maxRunning: 0\n    defaults: {env: {TEAM: blue}}\n");
    let id = cluster.submit_script(&["--queue", "etl"], "echo $TEAM");
    assert_mentions(cluster.app(&id).reason(), &["queue etl may run 0 at a time"]);

    fs::write(cluster.path("config.yaml"), "queues:\n  etl: {wieght: 2}\n").unwrap();
    let notices = || String::from_utf8(cluster.stoke(&["queues"]).output().unwrap().stderr).unwrap();
    eventually("the refusal", || notices().contains("queues.etl.wieght: unknown field").then_some(()));
    assert_eq!(cluster.items("queues")[0]["maxRunning"], 0);

    fs::write(cluster.path("config.yaml"), "\u{feff}queues:\r\n  etl:\r\n\r\n  ml:\r\n").unwrap();
    cluster.ended(&id, "succeeded");
    assert_eq!((cluster.output(&id).as_str(), cluster.items("queues").len(), notices().as_str()), ("blue\n", 2, ""));
}

#[test]
fn a_user_has_their_own_queues_and_applications_until_the_token_is_revoked() {
    let mut cluster = Cluster::with_config("queues: {default: {}, ml: {maxPriority: 5, queues: {nlp: {}}}}");
    let create = |args: &[&str]| {
        let token = stdout_of(cluster.stoke(&["token", "create"]).args(args)).trim().to_owned();
        Api { url: cluster.url.clone(), token }
    };
    let (ann, bob) = (create(&["ann", "--queue", "ml"]), create(&["bob", "--queue", "default"]));
    let node = create(&["rack", "--role", "node"]);
    assert_mentions(&error_of(&mut cluster.stoke(&["token", "create", "ann", "--queue", "ml"])), &["revoke it first"]);

    let program = script(cluster.folder.path(), "exec sleep 1000");
    let program = program.to_str().unwrap();
    let id = ann.submit(&["--executors", "0", program]);
    assert_mentions(&error_of(&mut bob.stoke(&["submit", "--queue", "ml.nlp", program])), &["only to: default"]);
    assert_mentions(
        &error_of(&mut ann.stoke(&["submit", "--priority", "6", program])),
        &["maxPriority of queue ml.nlp"],
    );
    for command in ["status", "logs", "cancel"] {
        assert_mentions(&error_of(&mut bob.stoke(&[command, &id])), &["does not belong to bob"]);
    }
    assert_eq!([&ann, &bob, &cluster].map(|api| api.items("applications").len()), [1, 0, 1]);
    for (api, args) in [(&ann, &["token", "list"][..]), (&ann, &["drain", "one"]), (&node, &["list"])] {
        assert_mentions(&error_of(&mut api.stoke(args)), &["which may not do this"]);
    }
    let data = cluster.path("three");
    let _agent = Process::spawn(node.stoke(&["agent", "--name", "three", "--data"]).arg(data).stderr(Stdio::null()));
    eventually("the third node", || (bob.items("nodes").len() == 3).then_some(()));

    cluster.kill_manager();
    for file in ["store.sqlite", "store.sqlite-wal"] {
        let stored = fs::read(cluster.path("manager").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(&ann.token));
    }
    cluster.restart_manager();
    assert_eq!(ann.app(&id).0["owner"], "ann");
    stdout_of(&mut cluster.stoke(&["token", "revoke", "ann"]));
    assert_eq!(ann.call("GET", "/api/v1/applications", &[], b"").0, 401);
}

#[test]
fn an_application_that_ignores_its_notices_still_gives_way_to_a_newcomer_and_to_a_drain() {
    let cluster = Cluster::with_config("{preemption: {after: 0s}, noticeGrace: 1s}");
    let greedy = script(cluster.folder.path(), "echo $STOKE_TOKEN; exec sleep 1000");
    let id = cluster.submit(&[greedy.to_str().unwrap()]);
    let token = eventually("its token", || cluster.output(&id).strip_suffix('\n').map(str::to_owned));
    let (driver, json) = (Api { url: cluster.url.clone(), token }, [("Content-Type", "application/json")]);
    let wish = br#"{"groups": [{"count": 9}]}"#;
    assert_eq!(driver.call("PUT", &format!("/api/v1/applications/{id}/executors"), &json, wish).0, 200);
    cluster.app_when(&id, |app| app.running("executor").len() == 3);

    let newcomer = cluster.submit_script(&["--driver-cpu", "1"], "true");
    cluster.ended(&newcomer, "succeeded");
    let app = cluster.app_when(&id, |app| app.running("executor").len() == 3);
    let reasons: Vec<_> =
        app.containers("executor").iter().filter_map(|executor| executor["reason"].as_str()).collect();
    assert_eq!(reasons, ["was preempted because its room was needed for app-2 of queue default"]);

    let other = if app.containers("driver")[0]["node"] == "one" { "two" } else { "one" };
    assert_eq!(stdout_of(&mut cluster.stoke(&["drain", other])), "drained\n");
    assert_eq!(cluster.app(&id).running("executor").len(), 1);
    assert_eq!(stdout_of(&mut cluster.stoke(&["drain", "--undo", other])), "ready\n");
    cluster.app_when(&id, |app| app.running("executor").len() == 3);
}
