//! What earlier releases stored, as `tests/fixtures/make` wrote it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Cluster, Process};
use crate::support::{Api, script, stdout_of};

/// Settings under which what the fixture holds is not too old.
pub const KEEP_ALL: &str = "retention: {age: 36500d}";

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let mut cluster = Cluster::with_config(KEEP_ALL);
    cluster.kill_manager();
    fs::remove_dir_all(cluster.path("manager")).unwrap();
    unpack_folder(&cluster.path("manager"));
    cluster.restart_manager();
    assert_whole(&cluster, &cluster.path("large"));
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1").join(name)
}

pub fn unpack_folder(data: &Path) {
    fs::create_dir(data).unwrap();
    stdout_of(Command::new("tar").arg("-xzf").arg(fixture("data.tar.gz")).current_dir(data));
}

/// `agent_data` is a folder for an agent that this starts.
pub fn assert_whole(manager: &Api, agent_data: &Path) {
    let answers: Value = serde_json::from_slice(&fs::read(fixture("answers.json")).unwrap()).unwrap();
    for (route, then) in answers.as_object().unwrap() {
        let now = manager.text(route);
        assert_still_says(&serde_json::from_str(&now).unwrap_or(Value::String(now)), then, route);
    }
    assert_eq!(manager.output("app-1").lines().next(), Some("distinct=4 total=6"));
    let token = fs::read_to_string(fixture("user-token")).unwrap();
    stdout_of(manager.stoke(&["status", "app-1"]).env("STOKE_TOKEN", token.trim()));

    // The application that was waiting for a larger node runs from its stored artifact.
    let mut agent = manager.stoke(&["agent", "--name", "large", "--cpu", "4", "--memory", "4Gi", "--data"]);
    let _agent = Process::spawn(agent.arg(agent_data).stderr(std::process::Stdio::null()));
    assert_eq!(manager.ended("app-4", "failed").0["exitCode"], 3);
    assert_eq!(manager.output("app-4"), "three\n");
    let program = script(agent_data.parent().unwrap(), "true");
    assert_eq!(manager.submit(&["--executors", "0", program.to_str().unwrap()]), "app-5");
    manager.ended("app-5", "succeeded");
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
