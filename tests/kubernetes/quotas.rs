//! Namespaces with ResourceQuotas and LimitRanges.

use serde_json::{Value, json};

use crate::release::{Release, UNTIL_TOLD, pod_of};
use crate::support::{App, eventually};

impl Release {
    pub fn set_quota(&self, hard: Value) {
        self.kubectl(&["delete", "quota", "team", "--ignore-not-found"]);
        self.create(json!({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}));
        eventually("the quota", || self.get(&["quota", "team"])["status"]["used"].as_object().map(drop));
    }

    /// Submits five jobs, each of three containers with 250m and 128Mi. The first runs until it is told.
    fn submit_five(&self) -> Vec<String> {
        let size = json!({"cpu": "250m", "memory": "128Mi"});
        let spec = json!({"driver": size, "executor": size, "executors": {"min": 2, "max": 2}});
        let job = |wait| format!("test $STOKE_ROLE = executor || {wait}; exec stoke example tasks 1 2");
        [UNTIL_TOLD, "true", "true", "true", "true"].map(|wait| self.submit_script(spec.clone(), &job(wait))).into()
    }

    fn finish_five(&self, ids: &[String]) -> Vec<App> {
        self.tell(self.app_when(&ids[0], |app| app.state() == "running").containers("driver")[0]);
        let ended = ids.iter().map(|id| self.ended(id, "succeeded")).collect();
        ids.iter().for_each(|id| assert_eq!(self.output(id), "tasks=2\n"));
        self.assert_nothing_left();
        ended
    }

    /// Five jobs at once all finish, one after another, and the wait for that is explained with `fragments`.
    pub fn run_five_in_turn(&self, fragments: &[&str]) {
        let ids = self.submit_five();
        assert_eq!(self.explained(&ids[4], fragments).state(), "queued");
        let time = |app: &App, field: &str| app.0[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        for pair in self.finish_five(&ids).windows(2) {
            let first_end = pair[0].containers("driver")[0]["endedAt"].as_str().unwrap().parse::<jiff::Timestamp>();
            assert!(time(&pair[1], "startedAt") >= first_end.unwrap(), "{:#}\n{:#}", pair[0].0, pair[1].0);
        }
    }
}

#[test]
fn five_jobs_finish_under_a_quota_that_holds_one_whatever_it_counts() {
    let mut release = Release::restricted();
    // It is there before the chart, whose own pods must then state CPU limits too.
    release.set_quota(json!({"limits.cpu": "100"}));
    release.upgrade(json!({}));
    let agents = release.get(&["daemonset", "r-agent"])["status"]["desiredNumberScheduled"].as_u64().unwrap();
    // The manager and the agents, with one job and no more than the driver of a second.
    for (item, hard) in [
        ("pods", format!("{}", 1 + agents + 3)),
        ("requests.cpu", format!("{}m", 100 + 10 * agents + 750)),
        ("limits.cpu", format!("{}m", 500 + 250 * agents + 750 + 250)),
        ("limits.memory", format!("{}Mi", 512 + 256 * agents + 384 + 128)),
    ] {
        release.set_quota(json!({item: hard}));
        release.run_five_in_turn(&["waiting for quota", &format!("of {item}, and the ResourceQuota team has")]);
    }
}

#[test]
fn five_jobs_finish_under_a_limit_range_whose_default_is_below_their_request() {
    let release = Release::install(json!({}));
    let limits = json!([{"type": "Container", "default": {"cpu": "200m"}, "min": {"memory": "160Mi"}}]);
    release.create(json!({"kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}}));
    let ids = release.submit_five();
    let app = release.app_when(&ids[0], |app| app.state() == "running");
    let pod = release.get(&["pod", pod_of(app.containers("driver")[0])]);
    let size = json!({"cpu": "250m", "memory": "167772160"});
    assert_eq!(pod["spec"]["containers"][0]["resources"], json!({"requests": size, "limits": size}));
    release.finish_five(&ids);
}

#[test]
fn sidecars_and_a_runtimes_overhead_are_booked_and_a_sidecar_hides_no_memory_kill() {
    let mut release = Release::restricted();
    let class = release.namespace.clone();
    let overhead = json!({"podFixed": {"cpu": "30m"}});
    release.create(json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": class},
        "handler": "runc", "overhead": overhead}));
    let sidecar = release.other_container("sidecar", "20m", "sleep 1000");
    // With one set of process ids, the program can do to its supervisor what the kernel does on cgroup v2.
    let pod = json!({"containers": [sidecar], "runtimeClassName": class, "shareProcessNamespace": true});
    release.upgrade(json!({"applicationPodSpec": pod}));
    let agents = release.get(&["daemonset", "r-agent"])["status"]["desiredNumberScheduled"].as_u64().unwrap();
    // Two jobs would fit, but for what is added to their pods.
    release.set_quota(json!({"cpu": format!("{}m", 100 + 10 * agents + 1500)}));
    let ids = release.submit_five();
    release.explained(&ids[1], &["2 executors of 300m CPU", "counts as 900m of cpu"]);
    assert_eq!(release.app(&ids[0]).0["booked"]["cpu"], "900m");
    ids.iter().rev().for_each(|id| release.cancel(id));

    // The sidecar states no CPU limit, and must get one too.
    release.set_quota(json!({"limits.cpu": "100"}));
    eventually("the manager to see it", || {
        release.kubectl(&["logs", "deployment/r"]).contains("demands CPU limits").then_some(())
    });
    let id = release.submit_script(json!({}), "kill -9 $PPID; sleep 1000");
    let app = release.ended(&id, "failed");
    assert_eq!(app.containers("driver")[0]["cause"], "outOfMemory", "{:#}", app.0);
    release.assert_nothing_left();
    release.kubectl(&["delete", "runtimeclass", &class]);
}

#[test]
fn agents_that_restart_keep_their_room_in_a_full_quota() {
    let mut release = Release::restricted();
    // Neither the chart's pods nor the check before an upgrade meet this by default.
    let limits = json!([{"type": "Pod", "max": {"cpu": "4"}, "min": {"memory": "48Mi"}}]);
    release.create(json!({"kind": "LimitRange", "metadata": {"name": "pods"}, "spec": {"limits": limits}}));
    let values = json!({"agent": {"resources": {"requests": {"memory": "48Mi"}}}});
    release.upgrade(values.clone());
    release.upgrade(values);
    let agents = release.get(&["daemonset", "r-agent"])["status"]["desiredNumberScheduled"].as_u64().unwrap();
    release.set_quota(json!({"pods": format!("{}", 1 + agents + 1)}));
    let [running, waiting] = [(); 2].map(|()| release.submit_script(json!({}), UNTIL_TOLD));
    let app = release.app_when(&running, |app| app.state() == "running");
    release.kubectl(&["rollout", "restart", "daemonset/r-agent"]);
    release.kubectl(&["rollout", "status", "daemonset/r-agent", "--timeout=2m"]);
    assert!(release.app(&waiting).containers("driver").is_empty());
    release.tell(app.containers("driver")[0]);
    release.app_when(&waiting, |app| app.state() == "running");
}
