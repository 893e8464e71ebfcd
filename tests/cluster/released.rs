//! What earlier releases stored, as `tests/fixtures/make` wrote it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::{Cluster, Process};
use crate::support::{Api, assert_mentions, eventually, script, stdout_of};

/// Settings under which what the fixture holds is not too old.
pub const KEEP_ALL: &str = "retention: {age: 36500d, audit: 36500d, usage: 36500d}";

/// The format that this version writes.
pub const LATEST: u32 = 3;

#[test]
fn a_data_folder_of_each_format_opens_whole() {
    (1..=LATEST).for_each(open_folder);
}

fn open_folder(format: u32) {
    let mut cluster = Cluster::with_config(KEEP_ALL);
    cluster.kill_manager();
    fs::remove_dir_all(cluster.path("manager")).unwrap();
    unpack_folder(format, &cluster.path("manager"));
    cluster.restart_manager();
    assert_whole(format, &cluster, &cluster.path("large"));
}

pub fn fixture(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/fixtures/format-{format}/{name}"))
}

pub fn unpack_folder(format: u32, data: &Path) {
    fs::create_dir(data).unwrap();
    stdout_of(Command::new("tar").arg("-xzf").arg(fixture(format, "data.tar.gz")).current_dir(data));
}

/// `agent_data` is a folder for an agent that this starts.
pub fn assert_whole(format: u32, manager: &Api, agent_data: &Path) {
    let answers: Value = serde_json::from_slice(&fs::read(fixture(format, "answers.json")).unwrap()).unwrap();
    for (route, then) in answers.as_object().unwrap() {
        let now = manager.text(route);
        assert_still_says(&serde_json::from_str(&now).unwrap_or(Value::String(now)), then, route);
    }
    assert_eq!(manager.output("app-1").lines().next(), Some("distinct=4 total=6"));
    let token = fs::read_to_string(fixture(format, "user-token")).unwrap();
    stdout_of(manager.stoke(&["status", "app-1"]).env("STOKE_TOKEN", token.trim()));
    let booked =
        |items: Vec<Value>, field| items.iter().map(|it| it[field]["coreSeconds"].as_f64().unwrap()).sum::<f64>();
    let (own, entered) =
        (booked(manager.items("applications"), "usage"), manager.items("usage?from=1970-01-01&to=9999-01-01"));
    assert!(own > 0.0 && (own - booked(entered, "booked")).abs() < 1e-6);
    if format >= 3 {
        let token = fs::read_to_string(fixture(format, "session-token")).unwrap();
        assert_mentions(&Api { token: token.trim().into(), ..manager.clone() }.text("session"), &[r#""name":"cy""#]);
    }

    // The application that was waiting for a larger node runs from its stored artifact.
    let mut agent = manager.stoke(&["agent", "--name", "large", "--cpu", "4", "--memory", "4Gi", "--data"]);
    let _agent = Process::spawn(agent.arg(agent_data).stderr(std::process::Stdio::null()));
    assert_eq!(manager.ended("app-4", "failed").0["exitCode"], 3);
    assert_eq!(manager.output("app-4"), "three\n");
    let program = script(agent_data.parent().unwrap(), "true");
    let next = if format == 1 { "app-5" } else { "app-7" };
    assert_eq!(manager.submit(&["--executors", "0", program.to_str().unwrap()]), next);
    manager.ended(next, "succeeded");
    if format >= 2 {
        assert_schedule_and_delivery_go_on(manager);
    }
}

fn assert_schedule_and_delivery_go_on(manager: &Api) {
    stdout_of(&mut manager.stoke(&["schedule", "backfill", "nightly", "--from", "2025-07-02", "--to", "2025-07-02"]));
    eventually("its run", || (manager.items("applications").len() == 8).then_some(()));
    assert_eq!(manager.ended("app-8", "succeeded").0["owner"], "ann");
    assert_eq!(manager.output("app-8"), "2025-07-02T00:30:00Z\n");
    stdout_of(&mut manager.stoke(&["rerun", "app-5"]));
    manager.ended("app-9", "succeeded");
    assert_eq!(manager.output("app-9"), "2025-07-01T00:30:00Z\n");
    // These settings list no host, so the call that was owed is taken up without being made.
    let events = || manager.text("applications/app-6/events");
    eventually("the delivery", || events().contains("its webhook was given up after try").then_some(()));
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
