//! Where pods go, among other tenants.

use serde_json::json;

use crate::release::{ENDLESS, NAME, Release};
use crate::support::eventually;

#[test]
fn foreign_pods_taints_and_selectors_are_respected_and_strays_are_swept() {
    let release = Release::install(json!({}));
    let (first, second) = (release.workers[0].as_str(), release.workers[1].as_str());
    let on = |node: &str| json!({"kubernetes.io/hostname": node});
    let shown = |name: &str| release.items("nodes").into_iter().find(|node| node["name"] == name).unwrap();

    release.create_pod(
        json!({"name": "foreign"}),
        Some(first),
        shown(first)["capacity"]["cpu"].as_str().unwrap(),
        "sleep 1000",
    );
    eventually("the foreign pod to count", || (shown(first)["capacity"]["cpu"] == "0").then_some(()));
    let waiting = release.submit_script(json!({"driver": {"nodeSelector": on(first)}}), "true");
    let app = release.explained(&waiting, &["its driver needs 100m CPU", "has 0 CPU", "beside other pods'"]);
    assert_eq!(app.state(), "queued");
    let app = release.ended(&release.submit_script(json!({}), "true"), "succeeded");
    assert_ne!(app.containers("driver")[0]["node"], first);
    release.kubectl(&["delete", "pod", "foreign"]);
    assert_eq!(release.ended(&waiting, "succeeded").containers("driver").len(), 1);

    release.kubectl(&["taint", "node", second, "spot=yes:NoSchedule"]);
    eventually("the taint", || shown(second)["reason"].as_str().map(drop));
    let mut spec = json!({"executors": {"min": 2, "max": 2}, "executor": {"nodeSelector": on(second)}});
    let refused = release.submit_script(spec.clone(), ENDLESS);
    release.explained(&refused, &[&format!("{second} has the taint spot=yes:NoSchedule")]);
    spec["executor"]["tolerations"] = json!([{"key": "spot", "operator": "Exists"}]);
    let id = release.submit_script(spec, ENDLESS);
    let app = release.app_when(&id, |app| app.running("executor").len() == 2);
    assert!(app.containers("executor").iter().all(|executor| executor["node"] == second));
    assert_ne!(app.containers("driver")[0]["node"], second);
    [id, refused].iter().for_each(|id| release.cancel(id));

    let labels = json!({"app.kubernetes.io/instance": NAME, "stokehold/container": "app-99-1-0"});
    release.create_pod(json!({"name": "r-app-99-1-0", "labels": labels}), None, "1m", "sleep 1000");
    release.assert_nothing_left();
}

#[test]
fn a_pod_that_kube_scheduler_turns_down_is_placed_elsewhere() {
    // The manager knows nothing of this rule, so to it a rival's pod is a race that it lost.
    let rule = json!({"labelSelector": {"matchLabels": {"rival": "yes"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    let release = Release::install(json!({"applicationPodSpec": {"affinity": affinity}}));
    let favourite =
        release.ended(&release.submit_script(json!({}), "true"), "succeeded").containers("driver")[0].clone();
    let rival = json!({"name": "rival", "labels": {"rival": "yes"}});
    release.create_pod(rival, favourite["node"].as_str(), "0", "sleep 1000");

    let app = release.ended(&release.submit_script(json!({}), "true"), "succeeded");
    let drivers = app.containers("driver");
    assert!(drivers[0]["reason"].as_str().unwrap().contains("anti-affinity"), "{:#}", app.0);
    assert!(drivers[1]["node"] != favourite["node"] && app.0["attempt"] == 1, "{:#}", app.0);
    release.assert_nothing_left();
}

#[test]
fn a_claim_that_only_one_node_can_reach_takes_the_whole_application_there() {
    let release = Release::install(json!({"queues": {"default": {"claims": ["zonal"]}}}));
    let favourite = release.ended(&release.submit_script(json!({}), "true"), "succeeded");
    let zone = release.workers.iter().find(|worker| favourite.containers("driver")[0]["node"] != **worker).unwrap();
    let (volume, size) = (&release.namespace, json!({"storage": "1Mi"}));
    let rule = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [zone]}]});
    let spec = json!({"capacity": size, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/tmp"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [rule]}}});
    release.create(json!({"kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec}));
    let spec = json!({"volumeName": volume, "storageClassName": "", "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
    release.create(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "zonal"}, "spec": spec}));

    let volumes = json!([{"claim": "zonal", "mountPath": "/data", "readOnly": true}]);
    let id = release.submit_script(json!({"volumes": volumes, "executors": {"min": 3, "max": 3}}), ENDLESS);
    let app = release.app_when(&id, |app| app.running("executor").len() == 3);
    let nodes = release.items("nodes");
    let shown = nodes.iter().find(|node| node["name"] == *zone).unwrap();
    assert!(shown["containers"] == 4 && shown["booked"]["cpu"] == "400m", "{shown:#}");
    assert_eq!(app.0["containers"].as_array().unwrap().len(), 5, "only the first pod is refused: {:#}", app.0);
    release.cancel(&id);
    release.assert_nothing_left();
    release.kubectl(&["delete", "persistentvolume", volume, "--wait=false"]);
}
