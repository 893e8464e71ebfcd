//! What each token opens.

use crate::harness::{Cluster, TOKEN};
use crate::support::{Api, assert_mentions, error_of};

#[test]
fn a_wrong_token_is_refused_everywhere_but_at_the_probes() {
    let cluster = Cluster::start();
    let stranger = Api { token: "wrong".into(), ..Api::clone(&cluster) };
    for path in ["/", "/metrics", "/api/v1/applications", "/api/v1/applications/app-1/logs", "/api/v1/nodes"] {
        assert_eq!(stranger.call("GET", path, &[], b"").0, 401, "{path}");
    }
    for path in ["/healthz", "/readyz"] {
        assert_eq!(stranger.call("GET", path, &[], b"").0, 200, "{path}");
    }
    let error = error_of(&mut stranger.stoke(&["submit", "--example", "tasks"]));
    assert_eq!(error, "error: the token is not one that this manager accepts\n");
    let error = error_of(stranger.stoke(&["agent", "--name", "three", "--data"]).arg(cluster.path("three")));
    assert_mentions(&error, &["refused this agent", "token"]);
    assert_eq!((cluster.items("applications").len(), cluster.items("nodes").len()), (0, 2));
}

#[test]
fn a_container_gets_no_secret_of_its_agent() {
    let cluster = Cluster::start();
    let id = cluster.submit_script(&[], "env");
    cluster.ended(&id, "succeeded");
    let env = cluster.output(&id);
    assert_mentions(&env, &["STOKE_APP_ID=app-1\n", "STOKE_ROLE=driver\n"]);
    assert!([TOKEN, "of-the-agent", "bootstrap"].iter().all(|secret| !env.contains(secret)), "{env}");
}

#[test]
fn a_containers_token_opens_only_its_own_application_and_only_while_it_lives() {
    let cluster = Cluster::start();
    let other = cluster.submit_script(&[], "exec sleep 1000");
    let own = cluster.submit_script(&[], r#"echo "$STOKE_TOKEN" >"$HERE/token"; exec sleep 1000"#);
    let container = Api { token: cluster.read_line("token"), ..Api::clone(&cluster) };
    let json = [("Content-Type", "application/json")];
    let status = |method, path: &str| container.call(method, &format!("/api/v1/{path}"), &json, b"{}").0;

    assert_eq!(status("GET", &format!("applications/{own}")), 200);
    assert_eq!(status("PUT", &format!("applications/{own}/executors")), 200);
    for (method, path) in [
        ("GET", format!("applications/{other}")),
        ("GET", format!("applications/{other}/logs")),
        ("POST", format!("applications/{other}/cancel")),
        ("PUT", format!("applications/{other}/executors")),
        ("POST", format!("containers/{other}-1-0/heartbeat")),
        ("GET", format!("artifacts/sha256:{}", "0".repeat(64))),
        ("GET", "applications".into()),
        ("POST", "applications".into()),
        ("POST", "artifacts".into()),
        ("PUT", "nodes/one".into()),
    ] {
        assert_eq!(status(method, &path), 403, "{method} {path}");
    }
    assert_eq!(status("POST", &format!("applications/{own}/cancel")), 200);
    cluster.ended(&own, "cancelled");
    assert_eq!(status("GET", &format!("applications/{own}")), 410);
}

#[test]
fn a_request_for_a_token_can_be_repeated_across_a_restart() {
    let mut cluster = Cluster::start();
    let create = |cluster: &Cluster, key, role: &str| {
        let headers = [("Content-Type", "application/json"), ("Idempotency-Key", key)];
        cluster.call("POST", "/api/v1/tokens", &headers, format!(r#"{{"name": "ci", "role": "{role}"}}"#).as_bytes())
    };
    let first = create(&cluster, "one", "node");
    cluster.kill_manager();
    cluster.restart_manager();
    assert_eq!((first.0, create(&cluster, "one", "node")), (201, first));
    assert_eq!([create(&cluster, "two", "node").0, create(&cluster, "one", "admin").0], [409, 409]);
}
