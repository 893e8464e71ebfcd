//! The Spark operator's kinds, as far as no Spark is needed. `tests/spark/pods.py` runs them with Spark.

use serde_json::{Value, json};

use crate::release::{Release, setting};
use crate::support::{assert_mentions, eventually};

const DEFINITIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/kubernetes/operator-kinds.yaml");

fn spark(name: &str, further: Value) -> Value {
    let mut spec = json!({
        "type": "Scala", "sparkVersion": "4.0.0", "image": setting("SUITE_OTHER_IMAGE"), "mainClass": "Job",
        "mainApplicationFile": "local:///bin/sh", "driver": {"coreRequest": "100m"}, "executor": {"coreRequest": "100m"},
    });
    spec.as_object_mut().unwrap().extend(further.as_object().unwrap().clone());
    json!({"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": name}, "spec": spec})
}

impl Release {
    #[track_caller]
    fn spark_in(&self, name: &str, state: &str) -> Value {
        self.status_when(&format!("sparkapplication/{name}"), |status| status["applicationState"]["state"] == state)
    }

    fn left_by_operator(&self, name: &str, state: &str) -> Value {
        self.create(spark(name, json!({"restartPolicy": {"type": "OnFailure", "onFailureRetries": 3}})));
        let status = json!({"applicationState": {"state": state}, "driverInfo": {"podName": format!("{name}-driver")}});
        let patch = json!({"status": status}).to_string();
        self.kubectl(&["patch", "sparkapplication", name, "--subresource=status", "--type=merge", "--patch", &patch]);
        status
    }
}

#[test]
fn the_operators_objects_are_taken_over_and_none_that_it_had_started_runs_again() {
    let mut release = Release::restricted();
    if !release.kubectl(&["get", "crds", "-o=name"]).contains("sparkoperator.k8s.io") {
        release.kubectl(&["create", "-f", DEFINITIONS]);
    }
    release.kubectl(&["wait", "--for=condition=Established", "-f", DEFINITIONS]);
    let ended = ["COMPLETED", "FAILED"].map(|state| (state, release.left_by_operator(&state.to_lowercase(), state)));
    release.left_by_operator("running", "RUNNING");
    release.create_pod(json!({"name": "running-driver"}), None, "10m", "until test -e /dev/shm/go; do sleep 0.1; done");
    // The suite's image need not have the adapter. No Spark starts here, so any file serves.
    let manager = json!({"env": [{"name": "STOKE_SPARK_ADAPTER", "value": "/bin/sh"}]});
    release.upgrade(json!({"controller": {"enabled": true, "sparkOperator": true}, "manager": manager}));

    eventually("its warning", || {
        release.events_of("running").contains("edits and suspend have no effect").then_some(())
    });
    release.kubectl(&["exec", "running-driver", "--", "touch", "/dev/shm/go"]);
    release.spark_in("running", "COMPLETED");
    for (state, status) in ended {
        assert_eq!(release.spark_in(&state.to_lowercase(), state), status);
    }
    let message = |name| release.spark_in(name, "FAILED")["applicationState"]["errorMessage"].to_string();
    release.create(spark("in-r", json!({"type": "R"})));
    assert_mentions(&message("in-r"), &["spec.type"]);
    release.create(spark("on-host", json!({"driver": {"hostNetwork": true}})));
    assert_mentions(&message("on-host"), &["hostNetwork", "hostAccess"]);
    let policy = json!({"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1});
    release.create(spark("held", json!({"suspend": true, "restartPolicy": policy, "batchScheduler": "volcano"})));
    release.spark_in("held", "SUSPENDED");
    assert_eq!(release.items("applications").len(), 0);

    // Its image has no Spark, so each attempt fails.
    release.edit("sparkapplication/held", json!({"suspend": false}));
    let failed = release.spark_in("held", "FAILED");
    assert_mentions(&message("held"), &["Spark"]);
    assert_eq!((&failed["executionAttempts"], release.items("applications").len()), (&json!(2), 2));
    assert_mentions(&release.events_of("held"), &["NoEffect", "batchScheduler", "SparkApplicationFailed"]);
    assert_eq!(failed["driverInfo"]["podName"], "held-driver");
    let drivers = "spark-role=driver,sparkoperator.k8s.io/app-name=held";
    assert_eq!(release.kubectl(&["get", "pods", "-l", drivers, "-o=name"]), "pod/held-driver\n");
    release.edit("sparkapplication/held", json!({"timeToLiveSeconds": 1}));
    eventually("it to expire", || (!release.kubectl(&["get", "sparkapplications"]).contains("held")).then_some(()));
    release.assert_nothing_left();

    let mut often = spark("often", json!({}));
    often["spec"] = json!({"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "template": often["spec"]});
    often["kind"] = "ScheduledSparkApplication".into();
    release.create(often);
    let status = release.status_when("scheduledsparkapplication/often", |it| it["pastFailedRunNames"].is_array());
    assert_eq!(status["scheduleState"], "Scheduled");
    assert_mentions(status["pastFailedRunNames"][0].as_str().unwrap(), &["often-"]);
    release.kubectl(&["delete", "scheduledsparkapplication/often"]);
    eventually("its runs to go", || (!release.kubectl(&["get", "sparkapplications"]).contains("often")).then_some(()));
    release.assert_nothing_left();
}
