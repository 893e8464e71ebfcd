//! The values that fit the chart to others' clusters, and values that are wrong.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use crate::release::{NAME, Release, UNTIL_TOLD, pod_of};
use crate::support::{Api, assert_mentions, error_of, eventually, stdout_of};

#[test]
fn values_reach_the_pods_and_bad_ones_replace_nothing() {
    let mut release = Release::restricted();
    let manager = json!({
        "env": [{"name": "STOKE_LOG_FORMAT", "value": "json"}], "args": ["--listen=0.0.0.0:7337"], "podLabels": {"own": "yes"},
        "volumes": [{"name": "more", "emptyDir": {}}], "volumeMounts": [{"name": "more", "mountPath": "/more"}],
    });
    let mut values = json!({
        "manager": manager, "agent": {"args": ["--shuffle-limit=1Gi"]}, "commonLabels": {"team": "blue"},
        "serviceAccounts": {"application": {"annotations": {"role": "etl"}}}, "ingress": {"enabled": true, "host": "stokehold.test"},
        "queues": {"research": {"queues": {"nlp": {}}}},
    });
    assert_mentions(&stdout_of(&mut release.upgrade_command(values.clone())), &["WARNING: the queue `default` exists"]);
    values["queues"]["default"] = json!(null);
    release.upgrade(values.clone());
    release.kubectl(&["exec", "deployment/r", "--", "touch", "/more/file"]);
    assert!(release.kubectl(&["logs", "-l", "own=yes,team=blue"]).starts_with('{'));
    assert_eq!(release.get(&["serviceaccount", "r-application"])["metadata"]["annotations"]["role"], "etl");
    release.kubectl(&["rollout", "restart", "deployment", NAME]);
    release.connect();
    assert!(release.items("queues").iter().all(|queue| queue["name"] != "default"));
    stdout_of(&mut release.helm(&["test", NAME, "--timeout", "3m"]));
    let id = release.submit_script(json!({"queue": "research.nlp"}), UNTIL_TOLD);
    let app = release.app_when(&id, |app| app.state() == "running");
    assert_eq!(release.get(&["pod", pod_of(app.containers("driver")[0])])["metadata"]["labels"]["team"], "blue");

    let token = release.kubectl(&["get", "secret", "r-metrics", "-o", "go-template={{base64decode .data.token}}"]);
    let prometheus = Api { url: release.url.clone(), token };
    assert_eq!(["/metrics", "/api/v1/nodes"].map(|route| prometheus.call("GET", route, &[], b"").0), [200, 403]);

    let good = release.get(&["configmap", NAME]);
    let mut misspelt = values.clone();
    misspelt["manager"]["args"] = json!(["--lisen=0.0.0.0:7337"]);
    assert_mentions(&error_of(&mut release.upgrade_command(misspelt)), &["pre-upgrade hooks failed"]);
    values["queues"]["research"] = json!({"guarantee": {"cpu": 8}, "cap": {"cpu": 4}});
    let refusal = error_of(&mut release.upgrade_command(values));
    assert_mentions(&refusal, &["queue research: guarantee: 8 CPU is above its cap of 4 CPU"]);
    assert_eq!(release.get(&["configmap", NAME]), good);
}

#[test]
fn a_digest_and_the_platforms_user_id_are_rendered() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = format!("userFromPlatform=true,image.digest={digest},serviceMonitor.enabled=true");
    let all = stdout_of(&mut Release::prepare().helm(&["template", NAME, crate::release::CHART, "--set", &values]));
    assert!(!all.contains("65532") && all.contains("runAsNonRoot: true"), "{all}");
    assert!(all.lines().filter(|line| line.trim().starts_with("image:")).all(|line| line.contains(&digest)));
    assert_mentions(all.split_once("kind: ServiceMonitor").unwrap().1, &["name: r-metrics\n"]);
}

#[test]
fn jobs_run_over_tls_and_a_renewed_certificate_needs_no_restart() {
    let mut release = Release::restricted();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "the test's root");
    let root = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let service = format!("r.{}.svc", release.namespace);
    let issue = |names: &[&str]| {
        let (key, names) = (KeyPair::generate().unwrap(), Vec::from_iter(names.iter().map(ToString::to_string)));
        let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &root).unwrap();
        json!({"tls.crt": certificate.pem(), "tls.key": key.serialize_pem(), "ca.crt": root.pem()})
    };
    release.create(json!({"kind": "Secret", "metadata": {"name": "tls"}, "stringData": issue(&[&service])}));
    stdout_of(release.upgrade_command(json!({"tls": {"secret": "tls"}})).arg("--wait"));
    stdout_of(&mut release.helm(&["test", NAME, "--timeout", "3m"]));

    // Only the renewed one is good for a forwarded port.
    release.forward();
    let (url, ca) = (release.url.replace("http:", "https:"), release.folder.path().join("ca.crt"));
    fs::write(&ca, root.pem()).unwrap();
    let list = |release: &Release| release.stoke(&["list", "--url", &url]).env("SSL_CERT_FILE", &ca).output().unwrap();
    let manager = || release.get(&["pods", "-l", "app.kubernetes.io/component=manager"])["items"][0]["status"].clone();
    let before = manager();
    assert_mentions(&String::from_utf8_lossy(&list(&release).stderr), &["certificate"]);
    release.kubectl(&[
        "patch",
        "secret",
        "tls",
        "-p",
        &json!({"stringData": issue(&[&service, "127.0.0.1"])}).to_string(),
    ]);
    // The kubelet would bring the files within a minute, and does at once for a pod that has changed.
    release.kubectl(&["annotate", "pods", "-l", "app.kubernetes.io/component=manager", "renewed=yes"]);
    eventually("the renewal", || release.kubectl(&["logs", "deployment/r"]).contains("took the renewed").then_some(()));
    assert_eq!(manager()["containerStatuses"][0]["containerID"], before["containerStatuses"][0]["containerID"]);
    release.forward();
    let url = release.url.replace("http:", "https:");
    assert_mentions(&stdout_of(release.stoke(&["list", "--url", &url]).env("SSL_CERT_FILE", &ca)), &["helm-test"]);
}
