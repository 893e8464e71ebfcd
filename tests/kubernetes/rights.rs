//! Installs with few rights, or too few.

use serde_json::json;

use crate::release::{NAME, Release, UNTIL_TOLD, pod_of};
use crate::support::{assert_mentions, error_of, eventually, stdout_of};

#[test]
fn the_admin_of_one_namespace_installs_it_and_its_jobs_share_the_quota_or_a_stated_capacity() {
    let mut release = Release::restricted();
    release.kubectl(&["create", "rolebinding", "ann", "--clusterrole=admin", "--user=ann"]);
    release.installer = Some("ann");
    assert_mentions(&error_of(&mut release.upgrade_command(json!({}))), &["clusterroles", "forbidden"]);

    release.set_quota(json!({"pods": "4"}));
    release.upgrade(json!({"namespaceOnly": true}));
    release.run_five_in_turn(&["waiting for quota", "counts as 3 of pods"]);
    release.kubectl(&["delete", "quota", "team"]);
    release.upgrade(json!({"namespaceOnly": true, "capacity": {"cpu": 1}}));
    release.run_five_in_turn(&["waiting for room", "the namespace has 250m CPU"]);
    stdout_of(&mut release.helm(&["test", NAME, "--timeout", "3m"]));

    let worker = release.workers[1].as_str();
    let spec = json!({"driver": {"nodeSelector": {"kubernetes.io/hostname": worker}}});
    let id = release.submit_script(spec, &format!("echo $STOKE_NODE; {UNTIL_TOLD}"));
    let app = release.app_when(&id, |_| release.output(&id) == format!("{worker}\n"));
    let driver = app.containers("driver")[0];
    assert!(driver["node"] == worker && release.get(&["pod", pod_of(driver)])["spec"]["affinity"].is_null());

    // It goes on while the install gains the rest of its rights.
    release.installer = None;
    release.upgrade(json!({}));
    release.ended(&release.submit_script(json!({}), "true"), "succeeded");
    release.tell(driver);
    release.ended(&id, "succeeded");
    release.assert_nothing_left();
}

#[test]
fn a_missing_right_is_named_in_the_log_and_in_the_reason_until_it_is_granted() {
    let release = Release::install(json!({}));
    let binding = format!("stokehold:{}:{NAME}", release.namespace);
    let granted = release.get(&["clusterrolebinding", &binding]);
    release.kubectl(&["delete", "clusterrolebinding", &binding]);
    let named = "the service account r-manager may not list or watch nodes in the cluster";
    eventually("the log", || release.kubectl(&["logs", "deployment/r"]).contains(named).then_some(()));
    let id = release.submit_script(json!({}), "true");
    assert_eq!(release.explained(&id, &[named, "create tokenreviews", "namespaceOnly=true"]).state(), "queued");

    let again = json!({"apiVersion": granted["apiVersion"], "kind": granted["kind"], "metadata": {"name": binding},
        "roleRef": granted["roleRef"], "subjects": granted["subjects"]});
    release.create(again);
    release.ended(&id, "succeeded");
    release.kubectl(&["delete", "clusterrolebinding", &binding]);
}
