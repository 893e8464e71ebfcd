//! Applications that work.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::release::{Release, pod_of, setting};
use crate::support::{Api, assert_mentions, error_of, eventually, stdout_of};

#[test]
fn a_word_count_on_both_nodes_is_exact_although_an_executors_pod_is_deleted() {
    let release = Release::install(json!({}));
    let text = release.folder.path().join("text");
    fs::write(&text, (0..1_000_000).map(|n| format!("w{} all\n", n % 5000)).collect::<String>()).unwrap();
    // Each executor is held back until told, so that the job is sure to outlast the deletion.
    let body = "test $STOKE_ROLE = driver || until test -e /stokehold/go; do sleep 0.1; done
        exec stoke example wordcount text --partitions 100";
    let mut submit = release.submission(json!({"executors": {"min": 4, "max": 4}, "executor": {"cpu": "600m"}}), body);
    let id = stdout_of(submit.arg("--file").arg(text)).trim().to_owned();

    let app = release.app_when(&id, |app| app.running("executor").len() == 4);
    let nodes: BTreeSet<_> = app.running("executor").iter().map(|executor| executor["node"].to_string()).collect();
    assert!(nodes.len() >= 2, "{nodes:?}");
    let victim = app.running("executor")[0];
    let pod = release.get(&["pod", pod_of(victim)]);
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/component"], "executor");
    let resources = json!({"requests": {"cpu": "600m", "memory": "1073741824"}, "limits": {"memory": "1073741824"}});
    assert_eq!(pod["spec"]["containers"][0]["resources"], resources);
    release.kubectl(&["delete", "pod", pod_of(victim), "--wait=false"]);
    release.explained(&id, &["was lost: its pod was deleted"]);

    let app = release.app_when(&id, |app| app.containers("executor").len() == 5 && app.running("executor").len() == 4);
    for executor in app.running("executor") {
        // The job may end, and take the pod with it, before the last one is told.
        drop(release.command("kubectl", &["exec", pod_of(executor), "--", "touch", "/stokehold/go"]).output());
    }
    release.ended(&id, "succeeded");
    assert!(release.output(&id).starts_with("distinct=5001 total=2000000\nall\t1000000\nw0\t200\n"));
    release.assert_nothing_left();

    let agents = release.kubectl(&["logs", "-l", "app.kubernetes.io/component=agent", "--tail=-1"]);
    let drivers_node = app.containers("driver")[0]["node"].to_string();
    let used = nodes.len() + usize::from(!nodes.contains(&drivers_node));
    assert_eq!(agents.matches("cached an artifact").count(), 2 * used, "a script and a text for each node: {agents}");
}

#[test]
fn an_application_gets_its_own_image_and_just_what_its_queue_allows() {
    let queue = json!({"secrets": ["keys"], "claims": ["data"], "serviceAccounts": ["etl"]});
    let defaults = json!({"env": {"TEAM": "blue"}, "driver": {"labels": {"team": "blue"}}});
    let release = Release::install(json!({"queues": {"default": queue}, "defaults": defaults}));
    release.create(json!({"kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"KEY": "hush"}}));
    release.create(json!({"kind": "ServiceAccount", "metadata": {"name": "etl"}}));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    release.create(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim}));

    let has_token = "test -e /var/run/secrets/kubernetes.io/serviceaccount/token && echo token || echo none";
    let plain = release.submit_script(json!({}), has_token);
    let spec = json!({
        "image": setting("SUITE_OTHER_IMAGE"),
        "serviceAccount": "etl",
        "mountApiToken": true,
        "secretEnv": [{"secret": "keys"}, {"secret": "keys", "key": "KEY", "name": "RENAMED"}],
        "volumes": [{"claim": "data", "mountPath": "/data"}, {"secret": "keys", "mountPath": "/keys"}],
        "driver": {"annotations": {"note": "$(KEY)"}},
    });
    let body = format!(
        "! command -v stoke && touch /data/x && echo $TEAM $KEY $RENAMED $(cat /keys/KEY); {has_token}; sleep 1000"
    );
    let rich = release.submit_script(spec, &body);
    let app = release.app_when(&rich, |_| release.output(&rich).lines().count() == 2);
    assert_eq!(release.output(&rich), "blue hush hush hush\ntoken\n");
    let pod = release.get(&["pod", pod_of(app.containers("driver")[0])]);
    let (metadata, account) = (&pod["metadata"], &pod["spec"]["serviceAccountName"]);
    assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["note"], account], ["blue", "$(KEY)", "etl"]);
    release.ended(&plain, "succeeded");
    assert_eq!(release.output(&plain), "none\n");

    for (spec, field) in [
        (json!({"secretEnv": [{"secret": "r"}]}), "secretEnv[0].secret"),
        (json!({"volumes": [{"secret": "r", "mountPath": "/x"}]}), "volumes[0].secret"),
        (json!({"volumes": [{"claim": "r", "mountPath": "/x"}]}), "volumes[0].claim"),
        (json!({"serviceAccount": "r-manager"}), "serviceAccount"),
    ] {
        assert_mentions(&error_of(&mut release.submission(spec, "true")), &[field, "that queue default may use"]);
    }
    let settings = json!({"volumes": [{"configMap": "r", "mountPath": "/x"}]});
    assert_mentions(&error_of(&mut release.submission(settings, "true")), &["the manager's own settings"]);
    release.cancel(&rich);
    release.assert_nothing_left();
}

#[test]
fn a_drivers_own_pages_are_fetched_from_its_pod_whatever_host_it_names() {
    let release = Release::install(json!({}));
    let body = r#"echo "of the pod" >"$STOKE_SCRATCH/index.html"; httpd -p 4040 -h "$STOKE_SCRATCH"
        echo "$STOKE_TOKEN"; exec sleep 600"#;
    let id = release.submit_script(json!({"image": setting("SUITE_OTHER_IMAGE")}), body);
    let token = eventually("its token", || release.output(&id).strip_suffix('\n').map(str::to_owned));
    let (driver, report) =
        (Api { token, ..Api::clone(&release) }, br#"{"sequence": 1, "uiUrl": "http://127.0.0.1:4040"}"#);
    let json = [("Content-Type", "application/json")];
    assert_eq!(driver.call("POST", &format!("/api/v1/applications/{id}/history"), &json, report).0, 204);
    assert_eq!(release.call("GET", &format!("/applications/{id}/ui"), &[], b""), (200, "of the pod\n".to_owned()));
    release.cancel(&id);
}
