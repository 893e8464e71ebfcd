//! Nodes that are lost in mid-job.

use std::process::Command;

use serde_json::json;

use crate::release::{Release, setting};
use crate::support::{App, eventually, stdout_of};

/// A node that is stopped or cut off, until this is dropped.
pub struct Outage<'a>(pub &'a str, pub &'a str);

pub fn control(verb: &str, node: &str) {
    stdout_of(Command::new("sh").args(["-c", &format!("{} \"$@\"", setting("SUITE_NODE_CONTROL")), "sh", verb, node]));
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        control(self.0, self.1);
    }
}

#[test]
fn a_job_is_exact_although_a_node_is_cut_off_or_stopped() {
    let release = Release::install(json!({"settings": {"heartbeatTimeout": "10s"}}));
    let doomed = &release.worker_without_the_manager();
    let safe = release.workers.iter().find(|worker| *worker != doomed).unwrap();
    for (fault, remedy) in [("cut", "heal"), ("stop", "start")] {
        let is_back =
            |node: &serde_json::Value| node["name"] == *doomed && node["state"] == "ready" && node["reason"].is_null();
        eventually("the node", || release.items("nodes").iter().any(is_back).then_some(()));
        let driver = json!({"nodeSelector": {"kubernetes.io/hostname": safe}});
        let spec = json!({"conf": {"stokehold.executor.timeout": "10s"}, "driver": driver, "executor": {"cpu": "400m"}, "executors": {"min": 4, "max": 4}});
        let id = release.submit_program(spec, doomed);
        // A node that is stopped takes along the lines that it has not sent yet.
        let has_said_all = |app: &App| release.times_said(app, "mapped") >= crate::program::MAPS;
        release.app_when(&id, |app| release.times_said(app, "stuck") > 0 && has_said_all(app));
        control(fault, doomed);
        let _outage = Outage(remedy, doomed);
        let app = release.finish_program(&release.after_first(&id, |_| true));
        let is_lost = |executor: &&serde_json::Value| executor["node"] == *doomed && executor["state"] == "ended";
        assert!(
            app.containers("executor").iter().any(is_lost) && release.times_said(&app, "mapped") > crate::program::MAPS
        );
    }
    let on_it = json!({"driver": {"nodeSelector": {"kubernetes.io/hostname": doomed}}});
    release.ended(&release.submit_script(on_it, "true"), "succeeded");
    release.assert_nothing_left();
}
