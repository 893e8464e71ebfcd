//! Every way in which a pod fails to start, or ends, is named.

use std::fs;

use serde_json::json;

use crate::release::{ENDLESS, Release, UNTIL_TOLD, pod_of};
use crate::support::{App, assert_mentions, eventually};

#[test]
fn a_pod_that_cannot_start_says_why_and_ends_by_a_deadline() {
    let queue = json!({"secrets": ["absent"], "claims": ["absent"], "serviceAccounts": ["absent"]});
    let release = Release::install(json!({"queues": {"default": queue}, "settings": {"blockedTimeout": "5s"}}));
    // Nothing listens on that port of the node's own loopback.
    let cases = [
        (json!({"image": "127.0.0.1:1/absent:1"}), &["the image 127.0.0.1:1/absent:1 cannot be pulled"][..]),
        (json!({"image": "NOT/an:image:"}), &["InvalidImageName"]),
        (json!({"secretEnv": [{"secret": "absent"}]}), &["secret \"absent\" not found"]),
        (
            json!({"volumes": [{"secret": "absent", "mountPath": "/x"}]}),
            &["cannot be mounted", "secret \"absent\" not found"],
        ),
        (json!({"volumes": [{"claim": "absent", "mountPath": "/x"}]}), &["persistentvolumeclaim \"absent\" not found"]),
        (json!({"serviceAccount": "absent"}), &["its pod was refused", "serviceaccount \"absent\" not found"]),
        (json!({"driver": {"labels": {"a": "no spaces"}}}), &["its pod was refused", "no spaces"]),
    ];
    let ids: Vec<_> = cases.iter().map(|(spec, _)| release.submit_script(spec.clone(), "true")).collect();
    for (id, (_, fragments)) in ids.iter().zip(&cases) {
        assert_mentions(release.ended(id, "failed").reason(), fragments);
    }
    release.assert_nothing_left();

    let limits = json!({"limits": [{"type": "Container", "max": {"memory": "600Mi"}}]});
    release.create(json!({"kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits}));
    let id = release.submit_script(json!({"executors": {"min": 1}}), ENDLESS);
    assert_mentions(
        release.ended(&id, "failed").reason(),
        &["executor", "maximum memory usage per Container is 600Mi"],
    );

    release.create(json!({"kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": {"pods": "1"}}}));
    eventually("the quota", || release.get(&["quota", "tight"])["status"]["used"].as_object().map(drop));
    let id = release.submit_script(json!({}), "true");
    release.explained(&id, &["waiting for a higher quota", "the ResourceQuota tight has 0 of 1 left"]);
    release.kubectl(&["delete", "quota", "tight"]);
    release.ended(&id, "succeeded");
    release.assert_nothing_left();
}

#[test]
fn disk_is_ephemeral_storage_and_a_driver_that_passes_it_is_ended() {
    let release = Release::install(json!({}));
    let fill = format!("{UNTIL_TOLD}; head -c 400000000 /dev/zero >$STOKE_SCRATCH/full; sleep 1000");
    let id = release.submit_script(json!({"driver": {"disk": "300Mi"}}), &fill);
    let app = release.app_when(&id, |app| app.state() == "running");
    let pod = release.get(&["pod", pod_of(app.containers("driver")[0])]);
    for side in ["requests", "limits"] {
        assert_eq!(pod["spec"]["containers"][0]["resources"][side]["ephemeral-storage"], (300 << 20).to_string());
    }
    release.tell(app.containers("driver")[0]);
    assert_mentions(release.ended(&id, "failed").reason(), &["300Mi", "--driver-disk"]);

    // Outside the container's folder, only the kubelet sees it.
    let fill = "head -c 400000000 /dev/zero >/tmp/full || exit; sleep 1000";
    let id = release.submit_script(json!({"driver": {"disk": "300Mi"}}), fill);
    assert_mentions(release.ended(&id, "failed").reason(), &["300Mi", "--driver-disk", "Kubernetes also counts"]);
    release.assert_nothing_left();
}

#[test]
fn a_memory_kill_an_eviction_and_a_deletion_are_each_named() {
    let release = Release::install(json!({}));
    let id = release.submit_script(json!({"driver": {"memory": "64Mi"}}), "text=x; while :; do text=$text$text; done");
    let reason = "the driver was killed for memory (limit 64Mi); raise --driver-memory";
    assert_mentions(release.ended(&id, "failed").reason(), &[reason]);

    let id = release.submit_script(json!({"executors": {"min": 1, "max": 1}}), ENDLESS);
    let app = release.app_when(&id, |app| app.running("executor").len() == 1);
    let (pod, request) = (pod_of(app.running("executor")[0]), release.folder.path().join("eviction.json"));
    fs::write(&request, json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}).to_string())
        .unwrap();
    let route = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", release.namespace);
    release.kubectl(&["create", "--raw", &route, "-f", request.to_str().unwrap()]);
    let is_replaced = |app: &App| app.containers("executor").len() == 2 && app.running("executor").len() == 1;
    let app = release.app_when(&id, is_replaced);
    let evicted = app.containers("executor")[0]["reason"].as_str().unwrap();
    assert_mentions(evicted, &["was preempted because its pod was evicted (EvictionByEvictionAPI)"]);

    release.kubectl(&["delete", "pod", pod_of(app.containers("driver")[0]), "--force"]);
    assert_mentions(release.ended(&id, "failed").reason(), &["the driver was lost: its pod was deleted"]);
    release.assert_nothing_left();
}
