//! Managers that share a PostgreSQL server, with agents that know them all.

mod connections;
mod failover;
mod link;
mod moving;
#[path = "../../support/postgres.rs"]
mod postgres;
mod rounds;
mod schedules;
mod usage;

use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Process, TOKEN, listening_on};
use crate::support::{Api, eventually, script, stdout_of, stoke};
use link::Link;
use postgres::{Postgres, free_port};

/// One manager's place: its port, and its way to the database.
struct Host {
    api: Api,
    link: Link,
    manager: Option<Process>,
}

struct Standbys {
    /// For `stoke` only, since it has every URL.
    all: Api,
    agents: Vec<Process>,
    hosts: Vec<Host>,
    database: Postgres,
    folder: TempDir,
}

impl Deref for Standbys {
    type Target = Api;

    /// The leader.
    fn deref(&self) -> &Api {
        &self.hosts[self.leader()].api
    }
}

impl Standbys {
    /// Two managers, and two nodes of 2 CPUs.
    fn start(config: &str) -> Self {
        let mut cluster = Self::prepare(config);
        (0..2).for_each(|at| cluster.start_manager(at));
        cluster.settle();
        cluster.start_agents();
        cluster
    }

    /// Only the database runs.
    fn prepare(config: &str) -> Self {
        let (database, folder) = (Postgres::start(), TempDir::new().unwrap());
        fs::write(folder.path().join("config.yaml"), config).unwrap();
        let api = |url| Api { url, token: TOKEN.into() };
        let host = |_| Host {
            api: api(format!("http://127.0.0.1:{}", free_port())),
            link: Link::to(database.port),
            manager: None,
        };
        let hosts: Vec<_> = (0..2).map(host).collect();
        let all = api(Vec::from_iter(hosts.iter().map(|host| &*host.api.url)).join(","));
        Self { all, agents: Vec::new(), hosts, database, folder }
    }

    fn start_agents(&mut self) {
        for name in ["one", "two"] {
            let mut agent = self.all.stoke(&["agent", "--name", name, "--cpu", "2", "--memory", "4Gi", "--data"]);
            agent.arg(self.path(name)).stderr(File::create(self.path(&format!("{name}.log"))).unwrap());
            self.agents.push(Process::spawn(&mut agent));
        }
        eventually("the agents", || {
            let nodes: Value = serde_json::from_str(&stdout_of(&mut self.all.stoke(&["nodes", "--json"]))).unwrap();
            (nodes["items"].as_array()?.iter().filter(|node| node["state"] == "ready").count() == 2).then_some(())
        });
    }

    /// Its data folder is `manager-0` or `manager-1`.
    fn manager_command(&self, at: usize) -> Command {
        let (listen, data) = (self.hosts[at].api.url.rsplit('/').next().unwrap(), format!("manager-{at}"));
        let mut manager = stoke(&["manager", "--listen", listen, "--data", &data, "--config", "config.yaml"]);
        manager.env("STOKE_DATABASE", self.database.url_of("stoke", self.hosts[at].link.port));
        manager.current_dir(&self.folder).env("STOKE_TOKEN", TOKEN);
        manager
    }

    fn start_manager(&mut self, at: usize) {
        self.start_manager_with(at, &mut self.manager_command(at));
    }

    fn start_manager_with(&mut self, at: usize, command: &mut Command) {
        self.hosts[at].manager = None;
        let log = self.path(&format!("manager-{at}.log"));
        self.hosts[at].manager = Some(Process::spawn(command.stderr(File::create(&log).unwrap())));
        eventually("the manager to listen", || listening_on(&log));
    }

    fn signal(&self, at: usize, signal: Signal) {
        self.hosts[at].manager.as_ref().unwrap().signal(signal);
    }

    fn log_of(&self, at: usize) -> String {
        fs::read_to_string(self.path(&format!("manager-{at}.log"))).unwrap_or_default()
    }

    /// Waits until every manager that runs answers.
    fn settle(&self) {
        let is_ready = |host: &Host| host.manager.is_none() || host.api.call("GET", "/readyz", &[], b"").0 == 200;
        eventually("the managers to answer", || self.hosts.iter().all(is_ready).then_some(()));
    }

    /// Waits until the manager that has the lease answers.
    fn leader(&self) -> usize {
        eventually("a leader", || {
            let url = self.database.sql("SELECT url FROM managers JOIN lease ON holder = id");
            let at = self.hosts.iter().position(|host| host.api.url == url);
            at.filter(|at| self.hosts[*at].api.call("GET", "/readyz", &[], b"").0 == 200)
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Submits a shell script that needs no executors, to whichever manager takes it. `$HERE` is the test's folder.
    fn submit_script(&self, body: &str) -> String {
        let program = script(self.folder.path(), &format!("HERE={:?}; {body}", self.folder.path()));
        stdout_of(self.all.stoke(&["submit", "--executors", "0"]).arg(program)).trim().to_owned()
    }

    fn tell(&self, word: &str) {
        fs::write(self.path(word), "").unwrap();
    }
}

/// Shell that waits for [`Standbys::tell`].
fn until_told(word: &str) -> String {
    format!("until test -e $HERE/{word}; do sleep 0.05; done")
}

impl Drop for Standbys {
    /// Containers outlive their daemons by design, so a test that failed must not leave any.
    fn drop(&mut self) {
        if std::thread::panicking() {
            (0..self.hosts.len()).for_each(|at| eprintln!("manager {at}:\n{}", self.log_of(at)));
        }
        self.agents.clear();
        let containers = ["one", "two"].into_iter().flat_map(|node| fs::read_dir(self.path(node).join("containers")));
        for container in containers.flatten().flatten() {
            if let Ok(Ok(pid)) = fs::read_to_string(container.path().join("supervisor.pid")).map(|pid| pid.parse()) {
                let is_ours = |line: String| line.contains(self.folder.path().to_str().unwrap());
                if fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(is_ours) {
                    _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), Signal::SIGKILL);
                }
            }
        }
    }
}
