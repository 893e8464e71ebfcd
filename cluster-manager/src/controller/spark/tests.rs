use serde_json::{Value, json};
use stokehold_manager_core::Submission;
use stokehold_protocol::{ProgramFormat, SpecError};

use super::plan::{Identity, locate, plan};
use crate::config::Config;
use crate::submission::{Submitter, prepare};

/// What a small job with these further fields comes to in a namespace, with its warnings.
fn submit(namespace: &str, fields: Value) -> Result<(Submission, Vec<String>), String> {
    let mut spec =
        json!({"type": "Scala", "sparkVersion": "4.0.0", "image": "spark", "mainApplicationFile": "local:///job.jar"});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let config: Config = serde_json::from_value(json!({
        "queues": {"own": {"secrets": ["listed"]}, "a": {}, "b": {"hostAccess": true, "claims": ["listed"]}},
        "kubernetes": {
            "release": "r", "url": "", "image": "", "imagePullPolicy": "", "tokenSecret": "r", "dataClaim": "r",
            "controller": {"ownNamespace": "home", "namespaces": {"home": "own", "team-a": "a", "team-b": "b"}},
        },
    }))
    .unwrap();
    config.rules().unwrap();
    let labels =
        [("team", "blue"), ("app.kubernetes.io/name", "etl")].map(|(name, value)| (name.into(), value.into())).into();
    let made = || {
        let plan = plan("spec", &spec, &Identity { name: "job", labels: &labels, submission_id: "id" })?;
        let submitter = Submitter::objects_in(namespace, &config)?;
        Ok((prepare(&config, plan.spec, plan.pods, ProgramFormat::Unseen, &submitter)?, plan.warnings))
    };
    made().map_err(|error: SpecError| format!("{}: {}", locate(&error.field), error.problem))
}

#[test]
fn sizes_settings_and_dependencies_become_sparks_own() {
    let fields = json!({
        "type": "Python", "mainApplicationFile": "/jobs/a.py", "hadoopConf": {"fs.s3a.endpoint": "e"}, "restartPolicy": {"type": "Never"},
        "deps": {"jars": ["s3a://b/x.jar"], "packages": ["g:a:1"]}, "sparkConf": {"spark.jars": "local:///y.jar"}, "batchScheduler": "volcano",
        "driver": {"cores": 2, "coreRequest": "500m", "coreLimit": "3", "memory": "2g", "javaOptions": "-Da=b"},
        "executor": {"instances": 3, "memory": "512m", "memoryOverhead": "88m", "gpu": {"name": "a.io/gpu", "quantity": 1}},
    });
    let (Submission { spec, pods, namespace, .. }, warnings) = submit("team-a", fields).unwrap();
    assert_eq!(spec.driver_resources().to_string(), "500m CPU and 2867Mi memory");
    assert_eq!((spec.executor_resources().memory.to_string(), spec.executor.extended["a.io/gpu"]), ("600Mi".into(), 1));
    assert_eq!((spec.executors.min, spec.queue.as_deref(), namespace.as_deref()), (Some(3), Some("a"), Some("team-a")));
    for (name, value) in [
        ("jars", "local:///y.jar,s3a://b/x.jar"),
        ("hadoop.fs.s3a.endpoint", "e"),
        ("driver.extraJavaOptions", "-Da=b"),
    ] {
        assert_eq!(spec.conf[&format!("spark.{name}")], value);
    }
    assert_eq!(pods.unwrap().driver["containers"][0]["resources"], json!({"limits": {"cpu": "3"}}));
    assert_eq!(
        (spec.driver.labels["team"].as_str(), spec.executor.labels["spark-role"].as_str()),
        ("blue", "executor")
    );
    assert!(matches!(&warnings[..], [only] if only.starts_with("spec.batchScheduler has no effect")), "{warnings:?}");

    let dynamic = json!({"dynamicAllocation": {"enabled": true, "minExecutors": 2, "maxExecutors": 5}, "executor": {"instances": 3}});
    let range =
        |fields| submit("team-a", fields).map(|(it, _)| (it.spec.executors.min, it.spec.executors.max)).unwrap();
    assert_eq!([range(dynamic), range(json!({}))], [(Some(2), Some(5)), (None, Some(1))]);
}

#[test]
fn only_a_version_of_spark_that_does_not_run_is_warned_of() {
    let warnings = |version| submit("team-a", json!({"sparkVersion": version})).unwrap().1;
    assert_eq!([warnings("3.5.3"), warnings("4.3.0")], [[""; 0]; 2]);
    assert!(warnings("3.4.1")[0].contains("Stokehold runs Spark 3.5 and 4.x"));
}

#[test]
fn a_roles_fields_go_over_its_template_and_what_a_template_cannot_say_is_warned_of() {
    let main = json!({"name": "any", "command": ["x"], "env": [{"name": "A", "value": "1"}], "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}});
    let sidecar = json!({"name": "proxy", "image": "p", "resources": {"requests": {"cpu": "100m"}}});
    let template = json!({"spec": {"containers": [main, sidecar], "securityContext": {"capabilities": {"drop": ["ALL"]}, "runAsUser": 185}}});
    let mounts = json!([{"name": "spark-local-dir-1", "mountPath": "/fast"}]);
    let fields = json!({
        "volumes": [{"name": "spark-local-dir-1", "emptyDir": {}}], "driver": {"serviceAccount": "etl"},
        "executor": {"template": template, "envVars": {"B": "2"}, "volumeMounts": mounts, "tolerations": [{"operator": "Exists", "effect": ""}]},
    });
    let (submission, warnings) = submit("team-a", fields).unwrap();
    let pods = submission.pods.unwrap();
    let variables =
        Vec::from_iter(pods.executor["containers"][0]["env"].as_array().unwrap().iter().map(|it| it["value"].clone()));
    assert_eq!(
        (variables, &pods.executor["containers"][0]["name"]),
        (vec![json!("1"), json!("2"), json!("/fast")], &json!("spark-kubernetes-executor"))
    );
    assert_eq!((&pods.executor["volumes"][0]["emptyDir"], &pods.driver["volumes"]), (&json!({}), &Value::Null));
    assert_eq!(
        (&pods.executor["serviceAccountName"], &pods.executor["initContainers"][0]["restartPolicy"]),
        (&json!("etl"), &json!("Always"))
    );
    assert_eq!((pods.padding.executor.cpu.0, submission.spec.executor.tolerations.len()), (100, 1));
    let named = Vec::from_iter(
        warnings.iter().map(|it| it.split(' ').next().unwrap().trim_start_matches("spec.executor.template.spec.")),
    );
    assert_eq!(
        named,
        ["containers[0].command", "containers[0].resources.limits.memory", "securityContext.capabilities"]
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (fields, start) in [
        (json!({"type": "R"}), "spec.type: is not supported"),
        (json!({"mainApplicationFile": "gs://b/job.jar"}), "spec.mainApplicationFile: "),
        (json!({"driverIngressOptions": [{"servicePort": 1}]}), "spec.driverIngressOptions: is not supported"),
        (json!({"executor": {"newField": 1}}), "spec.executor.newField: is not supported"),
        (json!({"executor": {"memory": "lots"}}), "spec.executor.memory: "),
        (json!({"driver": {"memory": "100m"}}), "spec.driver.memory: is Spark's heap"),
        (json!({"driver": {"envVars": {"STOKE_HOST": "x"}}}), "spec.driver.env: STOKE_HOST is Stokehold's own"),
        (
            json!({"driver": {"template": {"spec": {"nodeName": "n"}}}}),
            "spec.driver.template.spec.nodeName: is not supported",
        ),
        (
            json!({"sparkConf": {"spark.stokehold.queue": "b"}}),
            "spec.sparkConf (queue): this namespace may submit only to: a",
        ),
    ] {
        let refusal = submit("team-a", fields).unwrap_err();
        assert!(refusal.starts_with(start), "{refusal}");
    }
}

#[test]
fn every_way_to_name_a_secret_or_to_reach_the_node_needs_the_queues_leave() {
    let in_sidecar = |fields: Value| {
        let mut sidecar = json!({"name": "s", "volumeMounts": [{"name": "v", "mountPath": "/v"}]});
        sidecar.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json!({"executor": {"sidecars": [sidecar]}})
    };
    let volume = |kind: &str, source: Value| json!({"volumes": [{"name": "v", kind: source}], "executor": in_sidecar(json!({}))["executor"]});
    for fields in [
        json!({"imagePullSecrets": ["r"]}),
        json!({"driver": {"secrets": [{"name": "r", "path": "/s", "secretType": "Generic"}]}}),
        json!({"driver": {"envSecretKeyRefs": {"A": {"name": "r", "key": "token"}}}}),
        json!({"driver": {"template": {"spec": {"serviceAccount": "r-manager"}}}}),
        json!({"sparkConf": {"spark.kubernetes.driver.secrets.r": "/s"}}),
        in_sidecar(json!({"envFrom": [{"secretRef": {"name": "r"}}]})),
        volume("projected", json!({"sources": [{"secret": {"name": "r"}}]})),
        volume("persistentVolumeClaim", json!({"claimName": "r"})),
        volume(
            "ephemeral",
            json!({"volumeClaimTemplate": {"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "r"}}}}),
        ),
    ] {
        assert!(submit("home", fields.clone()).unwrap_err().contains("is not among the"), "{fields}");
        // In a team's own namespace, those names mean the team's own things.
        assert!(submit("team-a", fields.clone()).is_ok(), "{fields}");
    }
    assert!(submit("home", json!({"imagePullSecrets": ["listed"]})).is_ok());
    assert!(submit("team-b", volume("persistentVolumeClaim", json!({"claimName": "other"}))).is_err());
    assert!(submit("home", json!({"sparkConfigMap": "r"})).unwrap_err().contains("the manager's own settings"));
    for fields in [
        json!({"driver": {"hostNetwork": true}}),
        json!({"driver": {"template": {"spec": {"hostPID": true}}}}),
        in_sidecar(json!({"securityContext": {"privileged": true}})),
        in_sidecar(json!({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}})),
        in_sidecar(json!({"ports": [{"containerPort": 1, "hostPort": 80}]})),
        volume("hostPath", json!({"path": "/"})),
    ] {
        assert!(submit("team-a", fields.clone()).unwrap_err().contains("needs hostAccess"), "{fields}");
        assert!(submit("team-b", fields.clone()).is_ok(), "{fields}");
    }
}

#[test]
fn a_memory_limit_is_booked_and_values_without_effect_are_warned_of() {
    let fields = json!({
        "driver": {"memory": "1g", "memoryLimit": "2g", "hostNetwork": false, "template": {"spec": {"hostNetwork": true}}},
        "executor": {"secrets": [{"name": "s", "path": "/s", "secretType": "Odd"}]},
        "sparkConf": {"spark.kubernetes.executor.container.image": "other"},
        "volumes": [{"name": "idle", "emptyDir": {}}],
        "dynamicAllocation": {"enabled": true, "shuffleTrackingEnabled": false},
    });
    let (submission, warnings) = submit("team-a", fields).unwrap();
    let pods = submission.pods.unwrap();
    assert_eq!((pods.padding.driver.memory.to_string(), pods.padding.executor.memory.0), ("640Mi".into(), 0));
    assert_eq!([&pods.driver, &pods.executor].map(|pod| &pod["containers"][0]["image"]), ["spark", "other"]);
    let fields = ["dynamicAllocation.shuffleTrackingEnabled", "executor.secrets.s.secretType", "volumes.idle"];
    assert_eq!(Vec::from_iter(warnings.iter().filter_map(|it| it.split(' ').next()?.strip_prefix("spec."))), fields);
}

#[test]
fn no_size_gets_past_the_queue_and_root_and_accounts_are_as_stated() {
    let fault = |driver| submit("team-a", json!({"driver": driver})).unwrap_err();
    let whole_pod = fault(json!({"template": {"spec": {"resources": {"requests": {"cpu": "9"}}}}}));
    assert!(whole_pod.starts_with("spec.driver.template.spec.resources: is not supported"), "{whole_pod}");
    assert_eq!(
        fault(json!({"memoryLimit": "1g"})),
        "spec.driver.memoryLimit: is below the 1408Mi of its heap and overhead"
    );
    let init = json!({"name": "i", "resources": {"requests": {"cpu": "600m"}}});
    let fields = json!({
        "driver": {"coreRequest": "100m", "initContainers": [init], "securityContext": {"runAsUser": 0}},
        "sparkConf": {"spark.kubernetes.authenticate.driver.serviceAccountName": "etl"},
    });
    let pods = submit("team-a", fields).unwrap().0.pods.unwrap();
    assert_eq!(pods.padding.driver.cpu.to_string(), "500m");
    assert_eq!(pods.driver["containers"][0]["securityContext"], json!({"runAsUser": 0, "runAsNonRoot": false}));
    assert!(pods.executor["serviceAccountName"] == "etl" && pods.driver["automountServiceAccountToken"] == true);
}
