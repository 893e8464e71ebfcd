//! What the black-box suites share: the REST API as JSON, commands' outcomes, and waiting on conditions.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::Value;

pub const STOKE: &str = env!("CARGO_BIN_EXE_stoke");

/// `stoke`, with no manager named.
pub fn stoke(args: &[&str]) -> Command {
    let mut command = Command::new(STOKE);
    command.args(args).env_remove("STOKE_URL").env_remove("STOKE_TOKEN");
    command
}

/// Looks until there is something to see.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(seen) = look() {
            return seen;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(status.success(), "{command:?}: {status}\n{stdout}\n{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// Runs a command that must fail, and returns its standard error.
#[track_caller]
pub fn error_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(!status.success(), "{command:?} succeeded: {}", String::from_utf8_lossy(&stdout));
    String::from_utf8_lossy(&stderr).into_owned()
}

#[track_caller]
pub fn assert_mentions(text: &str, fragments: &[&str]) {
    assert!(fragments.iter().all(|fragment| text.contains(fragment)), "{fragments:?} are not all in: {text}");
}

/// Writes a shell script under a new name.
pub fn script(folder: &Path, body: &str) -> PathBuf {
    let path = tempfile::Builder::new().suffix(".sh").tempfile_in(folder).unwrap().keep().unwrap().1;
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// An application as the API shows it.
#[derive(Debug)]
pub struct App(pub Value);

impl App {
    pub fn state(&self) -> &str {
        self.0["state"].as_str().unwrap()
    }

    pub fn reason(&self) -> &str {
        self.0["reason"].as_str().unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        ["succeeded", "failed", "cancelled"].contains(&self.state())
    }

    pub fn containers(&self, role: &str) -> Vec<&Value> {
        self.0["containers"].as_array().unwrap().iter().filter(|container| container["role"] == role).collect()
    }

    pub fn running(&self, role: &str) -> Vec<&Value> {
        self.containers(role).into_iter().filter(|container| container["state"] == "running").collect()
    }
}

/// A manager, as a client sees it.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
}

impl Api {
    pub fn stoke(&self, args: &[&str]) -> Command {
        let mut command = stoke(args);
        command.env("STOKE_URL", &self.url).env("STOKE_TOKEN", &self.token);
        command
    }

    /// The status and body of a request; status 0 if nobody answered.
    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> (u16, String) {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = config.timeout_global(Some(Duration::from_secs(30))).build().into();
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        request = request.header("Authorization", format!("Bearer {}", self.token));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        match agent.run(request.body(body).unwrap()) {
            Ok(mut response) => (response.status().as_u16(), response.body_mut().read_to_string().unwrap_or_default()),
            Err(error) => (0, error.to_string()),
        }
    }

    /// Reads a route under `/api/v1`, waiting for a manager that is away.
    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        let answer = || Some(self.call("GET", &format!("/api/v1/{path}"), &[], b"")).filter(|(status, _)| *status != 0);
        let (status, body) = eventually("the manager", answer);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.text(path)).unwrap()["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn submit(&self, args: &[&str]) -> String {
        stdout_of(self.stoke(&["submit"]).args(args)).trim().to_owned()
    }

    #[track_caller]
    pub fn app(&self, id: &str) -> App {
        App(serde_json::from_str(&self.text(&format!("applications/{id}"))).unwrap())
    }

    /// Waits until an application is as wanted, and fails at once if it ends otherwise.
    #[track_caller]
    pub fn app_when(&self, id: &str, wanted: impl Fn(&App) -> bool) -> App {
        let mut shown = String::new();
        eventually(id, || {
            let app = self.app(id);
            if shown != app.reason() {
                shown = app.reason().to_owned();
                eprintln!("{id}: {shown}");
            }
            let said = || self.call("GET", &format!("/api/v1/applications/{id}/logs?stream=stderr"), &[], b"").1;
            assert!(wanted(&app) || !app.has_ended(), "it ended as {:#}\nIts driver said:\n{}", app.0, said());
            wanted(&app).then_some(app)
        })
    }

    /// Waits for an application to end, which it must do in `state`.
    #[track_caller]
    pub fn ended(&self, id: &str, state: &str) -> App {
        self.app_when(id, |app| app.state() == state)
    }

    #[track_caller]
    pub fn output(&self, id: &str) -> String {
        self.text(&format!("applications/{id}/logs"))
    }

    #[track_caller]
    pub fn assert_nothing_booked(&self) {
        for node in self.items("nodes") {
            assert!(node["booked"]["cpu"] == "0" && node["containers"] == 0, "{node:#}");
        }
    }
}

/// Opens connections that say nothing, and keeps them open.
#[allow(dead_code, reason = "not every suite has strangers")]
pub fn crowd(address: SocketAddr, count: usize) -> Vec<TcpStream> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_000), most).unwrap();
    (0..count).map(|_| TcpStream::connect_timeout(&address, Duration::from_secs(30)).unwrap()).collect()
}
