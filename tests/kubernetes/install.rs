//! A release's life: install, test, upgrade, uninstall.

use serde_json::json;

use crate::release::{CHART, NAME, Release, UNTIL_TOLD, pod_of, setting};
use crate::support::{assert_mentions, eventually, stdout_of};

#[test]
fn a_release_passes_its_test_keeps_its_applications_over_an_upgrade_and_its_data_over_an_uninstall() {
    let mut release = Release::install(json!({}));
    stdout_of(&mut release.helm(&["test", NAME, "--timeout", "3m"]));
    let tested = release.ended("app-1", "succeeded");
    assert_eq!(tested.containers("executor").len(), 2);

    // The first waits for nothing, and the second for a node that is cordoned until after the upgrade.
    let worker = release.worker_without_the_manager();
    let running = release.submit_script(json!({}), &format!("echo before; {UNTIL_TOLD}; echo after"));
    let driver = release.app_when(&running, |app| app.state() == "running").containers("driver")[0].clone();
    release.kubectl(&["cordon", &worker]);
    eventually("the cordon", || release.items("nodes").into_iter().find(|node| node["state"] == "cordoned"));
    let queued = release.submit_script(json!({"driver": {"nodeSelector": {"kubernetes.io/hostname": worker}}}), "true");
    release.explained(&queued, &[&format!("{worker} is cordoned")]);

    let (token, manager) = (release.token.clone(), release.kubectl(&["get", "pods", "-o", "name"]));
    release.upgrade(json!({"applicationPodSpec": {"dnsPolicy": "ClusterFirst"}, "networkPolicy": {"enabled": true}}));
    assert_ne!(manager, release.kubectl(&["get", "pods", "-o", "name"]));
    assert_eq!((&release.token, release.app(&queued).state()), (&token, "queued"));
    release.kubectl(&["uncordon", &worker]);
    release.tell(&driver);
    assert_eq!(release.ended(&running, "succeeded").containers("driver").len(), 1);
    assert_eq!(release.output(&running), "before\nafter\n");
    release.ended(&queued, "succeeded");
    release.assert_nothing_left();

    let last = release.submit_script(json!({}), "echo visible; exec sleep 1000");
    let app = release.app_when(&last, |app| app.state() == "running");
    eventually("kubectl logs", || {
        let logs = release.command("kubectl", &["logs", pod_of(app.containers("driver")[0])]).output();
        (logs.unwrap().stdout == b"visible\n").then_some(())
    });
    stdout_of(&mut release.helm(&["uninstall", NAME]));
    eventually("every pod to go", || release.list("pods").is_empty().then_some(()));

    release.upgrade(json!({}));
    assert_eq!((&release.token, release.output(&running).as_str()), (&token, "before\nafter\n"));
    assert_mentions(release.ended(&last, "failed").reason(), &["its pod was deleted"]);
}

#[test]
fn the_plain_manifests_give_a_manager_that_runs_a_job() {
    let mut release = Release::prepare();
    let manifests = include_str!("../../manifests/stokehold.yaml");
    let default_image = concat!("stokehold:", env!("CARGO_PKG_VERSION"));
    let manifests = manifests.replace(default_image, &setting("SUITE_IMAGE"));
    let file = release.folder.path().join("manifests.yaml");
    std::fs::write(&file, manifests).unwrap();
    (release.name, release.namespace) = ("stokehold", "stokehold".into());
    release.kubectl(&["create", "-f", file.to_str().unwrap()]);
    release.connect();
    let id = release.submit_script(json!({"executors": {"max": 1}}), "exec stoke example tasks 1 2");
    release.ended(&id, "succeeded");
    assert_eq!(release.output(&id), "tasks=2\n");
    release.kubectl(&["delete", "-f", file.to_str().unwrap(), "--wait=false"]);
}

/// `SUITE_RELEASED_IMAGE` can name an image of that release. Otherwise this build runs under the released chart.
#[test]
fn an_upgrade_from_the_released_chart_with_its_values_loses_no_application() {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/chart-0.1.0.tgz");
    let image = setting("SUITE_IMAGE");
    let released = std::env::var("SUITE_RELEASED_IMAGE").unwrap_or_else(|_| image.clone());
    let mut release = Release::restricted();
    stdout_of(&mut release.upgrade_to(chart, &released, json!({"queues": {"one": {"maxRunning": 1}}})));
    release.connect();
    let running = release.submit_program(json!({"queue": "one", "executors": {"min": 2, "max": 2}}), "");
    let queued = release.submit_script(json!({"queue": "one"}), "echo next");
    let app = release.after_first(&running, |app| app.running("executor").len() == 2);

    // With --reuse-values, the new chart's own defaults are missing too.
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let image = format!("image.repository={repository},image.tag={tag}");
    stdout_of(&mut release.helm(&["upgrade", NAME, CHART, "--reuse-values", "--set-string", &image]));
    release.connect();
    assert_eq!(release.app(&queued).state(), "queued");
    assert_eq!(release.finish_program(&app).0["containers"].as_array().unwrap().len(), 3);
    release.ended(&queued, "succeeded");
    release.ended(&release.submit_script(json!({"queue": "default"}), "true"), "succeeded");
    release.assert_nothing_left();
}
