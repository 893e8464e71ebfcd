//! A manager or a node whose disk fills up, and is then freed.

use std::fs;

use tempfile::TempDir;

use crate::harness::Cluster;
use crate::isolation::{Disk, isolated};
use crate::support::{assert_mentions, error_of, eventually, script};

/// The disk comes second, so that it is unmounted before the cluster's folder is removed.
fn cluster_with_a_small_disk_for(name: &str) -> (Cluster, Disk) {
    let folder = TempDir::new().unwrap();
    let disk = Disk::mount(&folder.path().join(name), "32m");
    (Cluster::in_folder(folder, "heartbeatTimeout: 4s"), disk)
}

#[test]
#[ignore = "needs root and unshare"]
fn a_manager_with_a_full_disk_refuses_writes_serves_reads_and_recovers_by_itself() {
    isolated(|| {
        let (mut cluster, disk) = cluster_with_a_small_disk_for("manager");
        let wait = "until test -e $HERE/go; do sleep 0.05; done";
        let [silent, talking] = ["", "echo last"].map(|then| cluster.submit_script(&[], &format!("{wait}; {then}")));
        [&silent, &talking].iter().for_each(|id| drop(cluster.app_when(id, |app| app.state() == "running")));
        disk.fill();
        fs::write(cluster.path("go"), "").unwrap();
        let job = script(cluster.folder.path(), "true");
        assert_mentions(&error_of(cluster.stoke(&["submit"]).arg(job)), &["the manager's disk is full"]);
        let log = cluster.path("manager.log");
        eventually("a commit to fail", || {
            fs::read_to_string(&log).unwrap().contains("cannot write to its store").then_some(())
        });
        let (status, refusal) = cluster.call("POST", &format!("/api/v1/applications/{talking}/cancel"), &[], b"");
        assert_eq!(status, 507, "{refusal}");
        let is_ready = |node: &serde_json::Value| node["state"] == "ready";
        assert!(cluster.items("nodes").iter().all(is_ready) && cluster.app(&talking).state() == "running");
        assert_eq!(cluster.app(&silent).running("driver").len(), 1, "its end is not stored, so it is not shown");

        disk.free();
        [&silent, &talking].iter().for_each(|id| drop(cluster.ended(id, "succeeded")));
        assert_eq!(cluster.output(&talking), "last\n");
        cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
        cluster.kill_manager();
        cluster.restart_manager();
        assert_eq!(cluster.app(&silent).state(), "succeeded");
    });
}

#[test]
#[ignore = "needs root and unshare"]
fn a_node_that_is_short_of_disk_takes_no_work_and_says_so() {
    isolated(|| {
        let (cluster, disk) = cluster_with_a_small_disk_for("one");
        disk.fill();
        eventually("it to close", || (cluster.items("nodes")[0]["reason"] == "it is short of disk").then_some(()));
        let app = cluster.ended(&cluster.submit_script(&[], "true"), "succeeded");
        assert_eq!(Vec::from_iter(app.containers("driver").iter().map(|driver| &driver["node"])), ["two"]);
        disk.free();
        eventually("it to open", || (cluster.items("nodes")[0]["state"] == "ready").then_some(()));
    });
}
