//! What earlier releases stored, as `tests/fixtures/make` wrote it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Cluster, Process};
use crate::support::stdout_of;

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1");
    let mut cluster = Cluster::with_config("retention: {age: 36500d}");
    cluster.kill_manager();
    fs::remove_dir_all(cluster.path("manager")).unwrap();
    fs::create_dir(cluster.path("manager")).unwrap();
    stdout_of(Command::new("tar").arg("-xzf").arg(fixture.join("data.tar.gz")).current_dir(cluster.path("manager")));
    cluster.restart_manager();

    let answers: Value = serde_json::from_slice(&fs::read(fixture.join("answers.json")).unwrap()).unwrap();
    for (route, then) in answers.as_object().unwrap() {
        let now = cluster.text(route);
        assert_still_says(&serde_json::from_str(&now).unwrap_or(Value::String(now)), then, route);
    }
    assert_eq!(cluster.output("app-1").lines().next(), Some("distinct=4 total=6"));
    let token = fs::read_to_string(fixture.join("user-token")).unwrap();
    stdout_of(cluster.stoke(&["status", "app-1"]).env("STOKE_TOKEN", token.trim()));

    // The application that was waiting for a larger node runs from its stored artifact.
    let mut agent = cluster.stoke(&["agent", "--name", "large", "--cpu", "4", "--memory", "4Gi", "--data"]);
    let _agent = Process::spawn(agent.arg(cluster.path("large")).stderr(std::process::Stdio::null()));
    assert_eq!(cluster.ended("app-4", "failed").0["exitCode"], 3);
    assert_eq!(cluster.output("app-4"), "three\n");
    assert_eq!(cluster.submit_script(&[], "true"), "app-5");
}

/// Later versions may add fields.
fn assert_still_says(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            // A version only tells one answer of a running manager from the next.
            for (name, then) in fields.iter().filter(|(name, _)| *name != "version") {
                assert_still_says(&now[name], then, &format!("{at}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_still_says(now, then, at));
        }
        (Value::Number(now), Value::Number(then)) => assert_eq!(now.as_f64(), then.as_f64(), "{at}"),
        _ => assert_eq!(now, then, "{at}"),
    }
}
