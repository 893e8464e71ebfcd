//! Calls to a server of the test's own when an application ends.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::harness::Cluster;
use crate::support::{assert_mentions, error_of, eventually, script, stdout_of};

struct Server(TcpListener);

/// A request that has not been answered yet.
struct Call {
    socket: TcpStream,
    head: String,
    body: Value,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn host(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    fn url(&self) -> String {
        format!("http://{}/ended?key=s3cret", self.host())
    }

    fn next_call(&self) -> Call {
        let (socket, _) = eventually("a call", || self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        let (mut reader, mut head) = (BufReader::new(&socket), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let mut body = vec![0; header(&head, "content-length").parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        Call { socket, head, body: serde_json::from_slice(&body).unwrap() }
    }
}

impl Call {
    /// `status` may be followed by lines of headers.
    fn answer(&self, status: &str) {
        write!(&self.socket, "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    }
}

fn header<'a>(head: &'a str, name: &str) -> &'a str {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
}

/// Waits for words among an application's events, and returns them all.
fn events_with(cluster: &Cluster, id: &str, words: &str) -> String {
    eventually(words, || Some(cluster.text(&format!("applications/{id}/events"))).filter(|all| all.contains(words)))
}

#[test]
fn a_webhook_may_name_only_a_host_that_the_settings_list() {
    let (cluster, listed, other) = (Cluster::start(), Server::start(), Server::start());
    let program = script(cluster.folder.path(), "true");
    let with_webhook = |command: &[&str], url: &str| {
        let mut command = cluster.stoke(command);
        command.args(["--executors", "0", "--webhook", url]).arg(&program);
        command
    };
    let refusal = |url: &str| error_of(&mut with_webhook(&["submit"], url));
    assert_mentions(&refusal(&listed.url()), &["webhook: ", &listed.host(), "is not among the webhookHosts"]);

    fs::write(cluster.path("config.yaml"), format!("webhookHosts: ['{}']", listed.host())).unwrap();
    eventually("the settings", || {
        with_webhook(&["submit"], &listed.url()).output().ok().filter(|it| it.status.success())
    });
    for url in [other.url(), format!("http://{}@{}/", listed.host(), other.host())] {
        assert_mentions(&refusal(&url), &[&other.host(), "is not among the webhookHosts"]);
    }
    assert_mentions(&refusal(&listed.host()), &["must be an http or https URL"]);
    let schedule = ["schedule", "create", "daily", "--cron", "@daily"];
    assert_mentions(&error_of(&mut with_webhook(&schedule, &other.url())), &["spec.webhook", "webhookHosts"]);

    // A redirect is not followed, and a host that is no longer listed is given up.
    let call = listed.next_call();
    fs::write(cluster.path("config.yaml"), "{}").unwrap();
    let is_refused = || !with_webhook(&schedule, &listed.url()).arg("--paused").output().unwrap().status.success();
    eventually("the settings", || is_refused().then_some(()));
    call.answer(&format!("307 Temporary Redirect\r\nLocation: {}", other.url()));
    events_with(&cluster, "app-1", "its webhook was given up");
    assert_mentions(&error_of(&mut cluster.stoke(&["rerun", "app-1"])), &["is not among the webhookHosts"]);
    assert!(other.0.accept().is_err());
}

#[test]
fn a_delivery_is_tried_again_after_an_error_and_after_a_restart() {
    let server = Server::start();
    let mut cluster = Cluster::with_config(&format!("webhookHosts: ['{}']", server.host()));
    let id = cluster.submit_script(&["--webhook", &server.url()], "exit 3");
    let first = server.next_call();
    assert!(first.head.starts_with("POST /ended?key=s3cret "), "{}", first.head);
    assert!(
        first.body["id"] == *id && first.body["state"] == "failed" && first.body["exitCode"] == 3,
        "{}",
        first.body
    );
    first.answer("500 Internal Server Error");

    let _unanswered = server.next_call();
    let told = events_with(&cluster, &id, "failed try 1, and is tried again: it answered 500");
    let log = fs::read_to_string(cluster.path("manager.log")).unwrap();
    assert!(!told.contains("s3cret") && !log.contains("s3cret"), "{told}\n{log}");
    cluster.kill_manager();
    cluster.restart_manager();
    let last = server.next_call();
    assert_eq!(header(&last.head, "idempotency-key"), header(&first.head, "idempotency-key"));
    last.answer("204 No Content");
    events_with(&cluster, &id, "its webhook was told");

    // What has arrived is not sent again, so the next call is about the rerun.
    cluster.kill_manager();
    cluster.restart_manager();
    let rerun = stdout_of(&mut cluster.stoke(&["rerun", &id]));
    assert_eq!(server.next_call().body["id"], rerun.trim());
}
