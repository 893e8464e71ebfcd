//! Elastic applications and queues, on pods.

use serde_json::json;

use crate::program::MAPS;
use crate::release::{Release, UNTIL_TOLD, pod_of};
use crate::support::eventually;

#[test]
fn a_shuffle_outlives_executors_that_idle_are_preempted_or_are_evicted() {
    let queues = json!({"default": {}, "paid": {"guarantee": {"cpu": 2}}});
    let release = Release::install(
        json!({"queues": queues, "defaults": {"conf": {"stokehold.executor.idleTimeout": "2s"}}, "settings": {"preemption": {"after": "1s"}}}),
    );
    // Two of these leave no node room for a third, however large the nodes are.
    let free = release.items("nodes").iter().map(|node| millicores(&node["capacity"]["cpu"])).max().unwrap();
    let executor = json!({"cpu": format!("{}m", free * 2 / 3), "memory": "256Mi"});
    let id = release.submit_program(json!({"executor": executor, "executors": {"min": 1}}), "");
    let app = release
        .after_first(&id, |app| app.containers("executor").iter().filter(|e| e["state"] != "ended").count() == 1);
    assert!(app.containers("executor").len() >= 2, "{:#}", app.0);
    let last = pod_of(app.running("executor")[0]);
    release.kubectl(&["delete", "pod", last]);
    assert_eq!(release.times_said(&release.finish_program(&app), "mapped"), MAPS);

    let id = release.submit_program(json!({"executor": executor, "executors": {"min": 1}}), "");
    let app = release.app_when(&id, |app| app.running("executor").len() == 2);
    let driver = json!({"cpu": format!("{}m", (free / 2).min(2000))});
    let paid = release.submit_script(json!({"queue": "paid", "driver": driver}), UNTIL_TOLD);
    let guaranteed = release.app_when(&paid, |app| app.state() == "running");
    release.after_first(&id, |_| true);
    let ended = release.finish_program(&app);
    let reasons: Vec<_> = ended.containers("executor").iter().map(|executor| executor["reason"].to_string()).collect();
    assert!(reasons.iter().any(|reason| reason.contains("of queue paid")), "{reasons:?}");
    release.tell(guaranteed.containers("driver")[0]);
    release.ended(&paid, "succeeded");
    release.assert_nothing_left();
}

fn millicores(cpu: &serde_json::Value) -> u64 {
    let text = cpu.as_str().unwrap();
    text.strip_suffix('m').map_or_else(|| text.parse::<u64>().unwrap() * 1000, |millis| millis.parse().unwrap())
}

#[test]
fn with_no_usable_node_placeholders_show_the_demand_and_then_give_way() {
    let release = Release::install(json!({"placeholders": {"enabled": true, "max": 3}}));
    release.workers.iter().for_each(|worker| drop(release.kubectl(&["cordon", worker])));
    eventually("the cordons", || {
        release.items("nodes").iter().all(|node| node["state"] != "ready" || !node["reason"].is_null()).then_some(())
    });
    let spec = json!({"executors": {"min": 5, "max": 5}, "executor": {"cpu": "200m", "memory": "64Mi"}});
    let id = release.submit_script(spec, "exec stoke example tasks 1 5");
    let placeholders = || {
        let pods = release.get(&["pods", "-l", "app.kubernetes.io/component=placeholder"]);
        pods["items"].as_array().unwrap().clone()
    };
    let is_unschedulable = |pod: &serde_json::Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    let pods = eventually("placeholders", || {
        Some(placeholders()).filter(|pods| pods.len() == 3 && pods.iter().all(is_unschedulable))
    });
    let requests: Vec<_> =
        pods.iter().map(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone()).collect();
    assert_eq!(requests, ["100m", "200m", "200m"]);
    assert!(pods.iter().all(|pod| pod["spec"]["affinity"].is_null() && pod["spec"]["priority"] == -5));

    release.kubectl(&["uncordon", &release.workers[0]]);
    assert_eq!(release.ended(&id, "succeeded").containers("driver").len(), 1);
    eventually("the placeholders to go", || placeholders().is_empty().then_some(()));
    release.assert_nothing_left();
}
