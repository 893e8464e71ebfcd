//! A proxy between the manager and all who call it, which misbehaves as real ones do.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::harness::{Cluster, Process};
use crate::support::{assert_mentions, error_of, eventually, script};

#[derive(Default)]
struct State {
    /// What it answers by itself: a status line, a content type and a body.
    answer: Option<[&'static str; 3]>,
    answered: usize,
    /// After how many bytes it closes a connection.
    cuts_after: Option<u64>,
    connections: Vec<TcpStream>,
}

/// It speaks HTTP/1.0 to the manager, as nginx does by default, so a closed connection looks like a reply's end.
struct Proxy {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    fn before(cluster: &Cluster) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        let manager = cluster.url.trim_start_matches("http://").to_owned();
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let (manager, state) = (manager.clone(), state.clone());
                std::thread::spawn(move || relay(caller, &manager, &state));
            }
        });
        proxy
    }

    /// Drops every connection, and answers 15 requests by itself.
    fn interfere(&self, answer: [&'static str; 3]) {
        let mut state = self.state.lock().unwrap();
        (state.answer, state.answered) = (Some(answer), 0);
        state.connections.drain(..).for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
        drop(state);
        eventually("calls to be tried again", || (self.state.lock().unwrap().answered >= 15).then_some(()));
        self.state.lock().unwrap().answer = None;
    }
}

fn relay(mut caller: TcpStream, manager: &str, state: &Mutex<State>) -> std::io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        caller.read_exact(&mut byte)?;
        head.extend(byte);
    }
    let (answer, most) = {
        let mut state = state.lock().unwrap();
        state.answered += 1;
        state.connections.push(caller.try_clone()?);
        (state.answer, state.cuts_after.unwrap_or(u64::MAX))
    };
    let mut pass_on = || {
        if let Some([status, kind, body]) = answer {
            let length = body.len();
            return write!(
                caller,
                "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
            );
        }
        let mut upstream = TcpStream::connect(manager)?;
        upstream.write_all(String::from_utf8_lossy(&head).replacen("HTTP/1.1", "HTTP/1.0", 1).as_bytes())?;
        let (mut from, mut to) = (caller.try_clone()?, upstream.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(&mut upstream.take(most), &mut caller).map(drop)
    };
    pass_on().and(caller.shutdown(Shutdown::Write))
}

#[test]
fn replies_that_are_not_the_managers_end_no_program_and_cut_no_log() {
    let cluster = Cluster::with_config("heartbeatTimeout: 10m");
    let proxy = Proxy::before(&cluster);
    let mut agent =
        cluster.stoke(&["agent", "--name", "far", "--cpu", "9", "--memory", "4Gi", "--url", &proxy.url, "--data"]);
    let _agent = Process::spawn(agent.arg(cluster.path("far")).stderr(File::create(cluster.path("far.log")).unwrap()));
    let (go, out) = (cluster.path("go"), cluster.path("out"));
    let job = script(
        cluster.folder.path(),
        &format!("echo first; until test -e {}; do sleep 0.05; done; echo last", go.display()),
    );
    let id = cluster.submit(&["--executors", "0", "--driver-cpu", "8", job.to_str().unwrap()]);
    let mut logs = cluster.stoke(&["logs", &id, "--follow", "--url", &proxy.url]);
    let mut logs = Process::spawn(logs.stdout(File::create(&out).unwrap()));
    eventually("the first line", || (fs::read_to_string(&out).unwrap() == "first\n").then_some(()));

    for answer in [
        ["404 Not Found", "text/plain", "default backend"],
        ["302 Found", "text/html", "<html>sign in</html>"],
        ["200 OK", "text/html", "<html>maintenance</html>"],
        ["403 Forbidden", "application/json", r#"{"message": "Forbidden"}"#],
        ["410 Gone", "application/json", r#"{"message": "Gone"}"#],
    ] {
        proxy.interfere(answer);
    }
    fs::write(go, "").unwrap();
    assert_eq!(cluster.ended(&id, "succeeded").containers("driver").len(), 1);
    assert_eq!((logs.exit_code(), fs::read_to_string(out).unwrap().as_str()), (Some(0), "first\nlast\n"));
}

#[test]
fn a_reply_that_looks_like_a_refusal_is_silence_also_if_it_is_the_first() {
    let cluster = Cluster::start();
    let (proxy, said) = (Proxy::before(&cluster), cluster.path("said"));
    proxy.state.lock().unwrap().answer = Some(["403 Forbidden", "application/json", r#"{"message": "Forbidden"}"#]);
    let mut nodes = Process::spawn(cluster.stoke(&["nodes", "--url", &proxy.url]).stderr(File::create(&said).unwrap()));
    eventually("it to say so", || {
        fs::read_to_string(&said).unwrap().contains("Forbidden); still trying").then_some(())
    });
    proxy.state.lock().unwrap().answer = None;
    assert_eq!(nodes.exit_code(), Some(0));
}

#[test]
fn a_log_or_a_backup_that_was_cut_never_passes_for_whole() {
    let cluster = Cluster::start();
    let id = cluster.submit_script(&[], "seq 20000");
    cluster.ended(&id, "succeeded");
    let proxy = Proxy::before(&cluster);
    proxy.state.lock().unwrap().cuts_after = Some(30_000);
    for options in [&["--follow"][..], &[]] {
        let logs = cluster.stoke(&["logs", &id, "--url", &proxy.url]).args(options).output().unwrap();
        assert!(logs.status.success() && logs.stdout == cluster.output(&id).as_bytes());
    }
    let archive = cluster.path("backup.tar");
    assert_mentions(&error_of(cluster.stoke(&["backup", "--url", &proxy.url]).arg(&archive)), &["cut off"]);
    assert!(!archive.exists());
}

#[test]
fn a_submission_outlasts_the_managers_restart_and_a_proxys_size_limit_is_named() {
    let mut cluster = Cluster::start();
    let (job, said) = (script(cluster.folder.path(), "true"), cluster.path("said"));
    cluster.kill_manager();
    let mut submit =
        Process::spawn(cluster.stoke(&["run", "--executors", "0"]).arg(&job).stderr(File::create(&said).unwrap()));
    eventually("it to say so", || fs::read_to_string(&said).unwrap().contains("still trying").then_some(()));
    cluster.restart_manager();
    assert_eq!((submit.exit_code(), cluster.items("applications").len()), (Some(0), 1));

    let proxy = Proxy::before(&cluster);
    proxy.state.lock().unwrap().answer = Some(["413 Request Entity Too Large", "text/html", "<html>nginx</html>"]);
    assert_mentions(&error_of(cluster.stoke(&["submit", "--url", &proxy.url]).arg(job)), &["client_max_body_size"]);
}
