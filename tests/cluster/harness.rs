//! A cluster of real daemons on loopback, each with a data folder of its own.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Api, App, eventually, script, stoke};

pub const TOKEN: &str = "the-admin-token";
/// Keeps a driver and its executors busy until they are stopped.
pub const ENDLESS: [&str; 5] = ["--example", "tasks", "--", "1000000000", "2"];

/// A process that ends with its test.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("a process to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            self.signal(Signal::SIGCONT);
            self.signal(Signal::SIGTERM);
            self.0.wait().unwrap();
        }
    }
}

pub struct Cluster {
    api: Api,
    pub agents: Vec<Process>,
    pub manager: Process,
    pub folder: TempDir,
    /// The URL that new agents are given, if it is not the manager's own.
    pub proxy: Option<String>,
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Cluster {
    /// Two nodes, each with 2 CPUs and 4Gi.
    pub fn start() -> Self {
        Self::with_config("{}")
    }

    pub fn with_config(config: &str) -> Self {
        Self::in_folder(TempDir::new().unwrap(), config)
    }

    /// The data folders in it are `manager`, `one` and `two`.
    pub fn in_folder(folder: TempDir, config: &str) -> Self {
        fs::write(folder.path().join("config.yaml"), config).unwrap();
        let (manager, url) = start_manager(&folder, "127.0.0.1:0");
        let mut cluster =
            Self { api: Api { url, token: TOKEN.into() }, agents: Vec::new(), manager, folder, proxy: None };
        // In turn, because of equal nodes the one that joined first is chosen.
        for name in ["one", "two"] {
            cluster.agents.push(cluster.start_agent(name));
            eventually(name, || (cluster.items("nodes").len() == cluster.agents.len()).then_some(()));
        }
        cluster
    }

    pub fn start_agent(&self, name: &str) -> Process {
        let mut agent = self.stoke(&["agent", "--name", name, "--cpu", "2", "--memory", "4Gi", "--data"]);
        agent.arg(self.path(name)).env("AWS_SECRET_ACCESS_KEY", "of-the-agent");
        agent.envs(self.proxy.iter().map(|url| ("STOKE_URL", url)));
        Process::spawn(agent.stderr(File::create(self.path(&format!("{name}.log"))).unwrap()))
    }

    pub fn kill_manager(&mut self) {
        self.manager.signal(Signal::SIGKILL);
        self.manager.exit_code();
    }

    pub fn restart_manager(&mut self) {
        self.manager = start_manager(&self.folder, self.url.trim_start_matches("http://")).0;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Submits a shell script that needs no executors. `$HERE` is the test's folder.
    pub fn submit_script(&self, options: &[&str], body: &str) -> String {
        let (path, here) = (script(self.folder.path(), body), format!("HERE={}", self.folder.path().display()));
        self.submit(&[&["--executors", "0", "--env", &here, path.to_str().unwrap()], options].concat())
    }

    /// Waits for a line that a program writes to a file in the test's folder.
    pub fn read_line(&self, name: &str) -> String {
        read_line(self.path(name))
    }

    /// Checks that an application that has ended left no process, no booking and no folder.
    #[track_caller]
    pub fn assert_gone(&self, app: &App) {
        let pids = app.0["containers"].as_array().unwrap().iter().filter_map(|container| container["pid"].as_i64());
        assert_eq!(pids.filter(|pid| is_alive(*pid as i32)).count(), 0, "{:#}", app.0);
        self.assert_nothing_booked();
        for node in ["one", "two"] {
            let folder = self.path(node).join("containers");
            eventually("containers' folders to go", || (fs::read_dir(&folder).unwrap().count() == 0).then_some(()));
        }
    }
}

impl Drop for Cluster {
    /// Containers outlive their daemons by design, so a test that failed must not leave any.
    fn drop(&mut self) {
        let (status, list) = self.call("GET", "/api/v1/applications", &[], b"");
        if status == 200 {
            for app in serde_json::from_str::<Value>(&list).unwrap()["items"].as_array().unwrap() {
                drop(self.stoke(&["cancel", app["id"].as_str().unwrap()]).output());
            }
        }
    }
}

fn start_manager(folder: &TempDir, listen: &str) -> (Process, String) {
    let log = folder.path().join("manager.log");
    let mut manager = stoke(&["manager", "--listen", listen, "--data", "manager", "--config", "config.yaml"]);
    manager.current_dir(folder).env("STOKE_TOKEN", TOKEN).stderr(File::create(&log).unwrap());
    let mut manager = Process::spawn(manager.env("STOKE_SPARK_ADAPTER", folder.path().join("adapter.jar")));
    let url = eventually("the manager to listen", || {
        assert!(manager.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
        listening_on(&log)
    });
    (manager, url)
}

/// The URL in a manager's log, once it is there.
pub fn listening_on(log: &Path) -> Option<String> {
    Some(fs::read_to_string(log).ok()?.split_once("listening on ")?.1.split_once(';')?.0.to_owned())
}

pub fn read_line(path: PathBuf) -> String {
    let whole = || fs::read_to_string(&path).ok()?.strip_suffix('\n').map(str::to_owned);
    eventually(&path.display().to_string(), whole)
}

/// A zombie is dead: it only waits for an init that may be slow to reap it.
pub fn is_alive(pid: i32) -> bool {
    let zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !zombie && kill(Pid::from_raw(pid), None).is_ok()
}

pub fn wait_for_death(pid: i32) {
    eventually(&format!("process {pid} to end"), || (!is_alive(pid)).then_some(()));
}

pub fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).unwrap();
}

pub fn pid_of(container: &Value) -> i32 {
    container["pid"].as_i64().unwrap() as i32
}

/// A form as `curl -F` sends it, and its content type.
pub fn form(parts: &[(&str, &[u8])]) -> (Vec<u8>, (&'static str, &'static str)) {
    let mut body = Vec::new();
    for (name, content) in parts {
        body.extend(
            format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"job\"\r\n\r\n").bytes(),
        );
        body.extend([content, &b"\r\n"[..]].concat());
    }
    body.extend(b"--cut--\r\n");
    (body, ("Content-Type", "multipart/form-data; boundary=cut"))
}
