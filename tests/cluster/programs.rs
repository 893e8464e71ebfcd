//! What a submitted program is given, and what is reported of it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::harness::{Cluster, form};
use crate::support::{assert_mentions, script, stdout_of, stoke};

#[test]
fn one_form_submits_any_executable_and_a_repeat_with_its_key_runs_nothing() {
    let cluster = Cluster::start();
    let (body, kind) = form(&[("file", b"#!/bin/sh\necho hello\n")]);
    let send = || cluster.call("POST", "/api/v1/applications", &[kind, ("Idempotency-Key", "k")], &body);
    for (status, reply) in [send(), send()] {
        assert_eq!((status, &serde_json::from_str::<Value>(&reply).unwrap()["id"]), (201, &json!("app-1")));
    }
    let app = cluster.ended("app-1", "succeeded");
    assert_eq!((&app.0["exitCode"], &app.0["name"]), (&json!(0), &json!("job")));
    assert_eq!((cluster.output("app-1").as_str(), cluster.items("applications").len()), ("hello\n", 1));
    cluster.assert_gone(&app);
}

#[test]
fn codes_and_signals_are_reported_as_they_were() {
    let cluster = Cluster::start();
    for (body, code, signal, reason) in [
        ("echo oops >&2; exit 3", 3, Value::Null, "the driver exited with code 3\noops"),
        ("exit 137", 137, Value::Null, "the driver exited with code 137"),
        ("kill -KILL $$", 137, json!(9), "the driver was killed by signal 9 (SIGKILL)"),
        ("kill -TERM $$", 143, json!(15), "the driver was killed by signal 15 (SIGTERM)"),
    ] {
        let id = cluster.submit_script(&[], body);
        let app = cluster.ended(&id, "failed");
        assert_eq!((&app.0["exitCode"], &app.0["signal"], app.reason()), (&json!(code), &signal, reason));
        assert_eq!(cluster.stoke(&["wait", &id]).output().unwrap().status.code(), Some(code));
    }
}

#[test]
fn arguments_variables_and_output_pass_byte_for_byte() {
    let cluster = Cluster::start();
    let words: [&[u8]; 7] =
        [b"", b"two  words", b"$(id) `id` \"'\\", b"a\nb\r\n", b"--url", b"\xff\xfe", "é☃".as_bytes()];
    let program = script(cluster.folder.path(), r#"printf '%s\0' "$@" "$VALUE"; printf '\377' >&2"#);
    let mut run = cluster.stoke(&["run", "--env"]);
    run.arg(OsStr::from_bytes(b"VALUE= a=\xff\n$HOME")).arg(program).arg("--").args(words.map(OsStr::from_bytes));
    let output = run.output().unwrap();
    assert_eq!(output.stdout, [&words.join(&0)[..], b"\0 a=\xff\n$HOME\0"].concat());
    assert!(output.stderr.ends_with(b"\xff") && output.status.success(), "{output:?}");
}

#[test]
fn a_long_output_is_whole_when_the_end_shows_and_can_be_read_from_an_offset() {
    let cluster = Cluster::start();
    let id = cluster.submit_script(&[], "seq 500000");
    cluster.ended(&id, "succeeded");
    let expected: String = (1..=500_000).map(|number| format!("{number}\n")).collect();
    assert!(stdout_of(&mut cluster.stoke(&["logs", &id])) == expected);
    assert_eq!(cluster.text(&format!("applications/{id}/logs?offset={}", expected.len() - 7)), "500000\n");
}

#[test]
fn files_lie_beside_the_program_and_flags_override_a_spec_file() {
    let cluster = Cluster::start();
    let (spec, table) = (cluster.path("spec.yaml"), cluster.path("look up.csv"));
    fs::write(&spec, "\u{feff}name: nightly\r\n\r\nenv: {A: spec, B: spec}\r\nargs: [x]\r\n").unwrap();
    fs::write(&table, "1,2\n").unwrap();
    let options = ["--spec", spec.to_str().unwrap(), "--file", table.to_str().unwrap(), "--env", "B=flag"];
    let id = cluster.submit_script(&options, "cat 'look up.csv'; echo $A $B $1");
    assert_eq!(cluster.ended(&id, "succeeded").0["name"], "nightly");
    assert_eq!(cluster.output(&id), "1,2\nspec flag x\n");
}

#[test]
fn a_program_that_writes_to_itself_or_its_files_harms_no_later_run() {
    let cluster = Cluster::start();
    let table = cluster.path("table");
    fs::write(&table, "whole\n").unwrap();
    let (table, body) = (table.to_str().unwrap(), "cat table; for file in *; do echo broken >$file; done; true");
    for _ in 0..2 {
        let binary = cluster.submit(&["--executors", "0", "--file", table, "/bin/sh", "--", "-c", body]);
        cluster.ended(&binary, "succeeded");
        assert_eq!(cluster.output(&binary), "whole\n");
    }
}

#[test]
fn an_application_says_why_it_waits_and_starts_when_there_is_room() {
    let cluster = Cluster::start();
    let huge = cluster.submit_script(&["--driver-cpu", "3"], "true");
    assert_mentions(cluster.app(&huge).reason(), &["its driver needs 3 CPU", "the largest node has 2 CPU"]);
    let holders = [(); 2].map(|()| cluster.submit_script(&["--driver-cpu", "2"], "exec sleep 1000"));
    let waiting = cluster.submit_script(&[], "true");
    assert_mentions(&stdout_of(&mut cluster.stoke(&["status", &waiting])), &["queued", "waiting for room"]);
    assert_eq!(stdout_of(&mut cluster.stoke(&["cancel", &holders[0]])), "cancelled\n");
    cluster.ended(&waiting, "succeeded");
    assert_eq!(cluster.app(&huge).state(), "queued");
}

#[test]
fn a_name_stays_text_in_the_page_and_the_terminal() {
    let cluster = Cluster::start();
    cluster.submit_script(&["--name", "<b>&\x1b[2J"], "true");
    assert!(!stdout_of(&mut cluster.stoke(&["list", "--owner", "nobody"])).contains("app-1"));
    let (page, list) = (cluster.call("GET", "/", &[], b"").1, stdout_of(&mut cluster.stoke(&["list"])));
    assert!(page.contains("app-1") && !page.contains("<b>"), "{page}");
    assert!(list.contains("<b>&\\u{1b}[2J"), "{list}");
}

#[test]
fn a_timeout_ends_a_slow_driver_and_attempts_rerun_a_failed_one() {
    let cluster = Cluster::start();
    let slow = cluster.submit_script(&["--timeout", "1s"], "exec sleep 1000");
    let flaky =
        cluster.submit_script(&["--max-attempts", "3"], r#"test -e "$HERE/ran" || { touch "$HERE/ran"; false; }"#);
    assert_eq!(cluster.ended(&flaky, "succeeded").0["attempt"], 2);
    assert_eq!(cluster.ended(&slow, "failed").reason(), "it ran past its timeout of 1s");
}

#[test]
#[cfg(target_os = "linux")]
fn a_binary_on_a_throw_away_cluster_stays_as_it_was_and_finds_its_files_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let run = |options: &[&str], line: &str| {
        // It is not even executable.
        fs::write(folder.path().join("my shell"), fs::read("/bin/bash").unwrap()).unwrap();
        let mut run = stoke(&[&["run", "--executors", "0"], options, &["./my shell", "--", "-c", line]].concat());
        stdout_of(run.current_dir(&folder).env("TMPDIR", folder.path()))
    };
    assert_eq!(run(&[], r#"echo spoilt >"my shell" && "$STOKE_FILES/my shell" -c 'echo again'"#), "again\n");
    let beside = r#"own=$(readlink /proc/$$/exe); ls "${own%/*}""#;
    assert_eq!(run(&["--file", "/etc/passwd"], beside), "my shell\npasswd\n");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
