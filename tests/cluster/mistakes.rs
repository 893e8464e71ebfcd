//! Each mistake gets one clear error, and harms nothing else.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::harness::{Cluster, TOKEN, form};
use crate::support::{assert_mentions, error_of, stoke};

/// The mistake left no trace, and the cluster still works.
#[track_caller]
fn assert_unharmed(cluster: &Cluster) {
    assert_eq!(fs::read_dir(cluster.path("manager/artifacts")).unwrap().count(), 1, "only the folder of transfers");
    assert_eq!(fs::read_dir(cluster.path("manager/artifacts/partial")).unwrap().count(), 0);
    assert_eq!(cluster.ended(&cluster.submit_script(&[], "true"), "succeeded").0["id"], "app-1");
}

#[track_caller]
fn assert_form_refused(cluster: &Cluster, parts: &[(&str, &[u8])], status: u16, fragments: &[&str]) {
    let (body, kind) = form(parts);
    let reply = cluster.call("POST", "/api/v1/applications", &[kind], &body);
    assert_eq!(reply.0, status, "{}", reply.1);
    assert_mentions(
        serde_json::from_str::<serde_json::Value>(&reply.1).unwrap()["message"].as_str().unwrap(),
        fragments,
    );
}

#[test]
fn a_missing_input_or_program() {
    let error = error_of(&mut stoke(&["run", "--example", "wordcount", "--", "no-such-file"]));
    assert_eq!(error.matches("no-such-file").count(), 1, "{error}");
    assert_mentions(&error, &["cannot read", "No such file", "app-1 failed"]);
    assert_mentions(&error_of(&mut stoke(&["run", "no-such-program"])), &["error: cannot read no-such-program"]);
}

#[test]
fn a_binary_for_another_cpu() {
    let cluster = Cluster::start();
    let riscv = [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], b"\x02\0\xf3\0", &[0; 44]].concat();
    fs::write(cluster.path("foreign"), &riscv).unwrap();
    let fragments = ["built for linux/riscv64", std::env::consts::ARCH];
    assert_mentions(&error_of(cluster.stoke(&["submit"]).arg(cluster.path("foreign"))), &fragments);
    assert_form_refused(&cluster, &[("file", &riscv)], 400, &fragments);
    assert_unharmed(&cluster);
}

#[test]
fn a_script_that_no_kernel_would_start() {
    let cluster = Cluster::start();
    assert_form_refused(&cluster, &[("file", b"#!/bin/sh\r\ntrue\r\n")], 400, &["CRLF"]);
    assert_form_refused(&cluster, &[("file", b"\xef\xbb\xbf#!/bin/sh\n")], 400, &["byte-order mark"]);
    assert_form_refused(&cluster, &[("file", b"")], 400, &["empty"]);
    assert_unharmed(&cluster);
    fs::write(cluster.path("exotic"), "#!/no/such/shell\n").unwrap();
    assert_mentions(&error_of(cluster.stoke(&["run"]).arg(cluster.path("exotic"))), &["exotic needs /no/such/shell"]);
}

#[test]
fn a_port_or_a_data_folder_in_use() {
    let cluster = Cluster::start();
    let address = cluster.url.trim_start_matches("http://");
    let error = error_of(stoke(&["manager", "--listen", address, "--data"]).arg(cluster.path("second")));
    assert_mentions(&error, &["cannot listen on", address, "in use"]);
    assert!(error.lines().count() == 1 && !cluster.path("second").exists(), "{error}");
    let error = error_of(stoke(&["manager", "--listen", "127.0.0.1:0", "--data"]).arg(cluster.path("manager")));
    assert_mentions(&error, &["another stoke process is using it"]);
    assert_unharmed(&cluster);
}

#[test]
fn a_cut_off_upload() {
    let cluster = Cluster::start();
    let (body, (_, kind)) = form(&[("file", &[b"#!/bin/sh\n", &[b'\n'; 9000][..]].concat())]);
    for route in ["artifacts", "applications"] {
        let mut socket = TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap();
        let headers =
            format!("Authorization: Bearer {TOKEN}\r\nContent-Type: {kind}\r\nContent-Length: {}", body.len());
        write!(socket, "POST /api/v1/{route} HTTP/1.1\r\nHost: test\r\n{headers}\r\n\r\n").unwrap();
        socket.write_all(&body[..5000]).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert_mentions(&reply, &["400", "the upload was cut off"]);
    }
    assert_unharmed(&cluster);
}

#[test]
fn an_upload_past_the_limit() {
    let cluster = Cluster::with_config("maxArtifactSize: 1Ki");
    assert_form_refused(&cluster, &[("file", &[b'#'; 1025])], 413, &["maxArtifactSize", "1Ki"]);
    assert_mentions(&error_of(&mut cluster.stoke(&["submit", "--example", "pi"])), &["maxArtifactSize", "1Ki"]);
    assert_unharmed(&cluster);
}

#[test]
fn a_misspelt_field() {
    let cluster = Cluster::start();
    let spec = br#"{"executor": {"memroy": "1Gi"}}"#;
    assert_form_refused(&cluster, &[("file", b"#!/bin/sh\n"), ("spec", spec)], 400, &["executor.memroy", "`memory`"]);
    fs::write(cluster.path("spec.json"), spec).unwrap();
    let error = error_of(cluster.stoke(&["submit", "--example", "tasks", "--spec"]).arg(cluster.path("spec.json")));
    assert_mentions(&error, &["spec.json", "executor.memroy", "`memory`"]);
    fs::write(cluster.path("bad.yaml"), "heartbeatTimout: 5s").unwrap();
    let error = error_of(stoke(&["manager", "--config"]).arg(cluster.path("bad.yaml")));
    assert_mentions(&error, &["bad.yaml", "heartbeatTimout", "`heartbeatTimeout`"]);
    assert_unharmed(&cluster);
}

#[test]
fn output_past_the_limit_of_a_log() {
    let cluster = Cluster::with_config("maxLogSize: 1Ki");
    let run = cluster.stoke(&["run", "--executors", "0", "/bin/sh", "--", "-c", "seq 10000"]).output().unwrap();
    assert_eq!(run.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&run.stderr), &["maxLogSize and was cut"]);
}
