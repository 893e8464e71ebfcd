//! Executors that come and go, and the shuffle files that they leave with their agents.
//!
//! Each test submits this binary, filtered down to `the_program`.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use nix::sys::signal::Signal;

use crate::harness::{Cluster, TOKEN};
use crate::support::{Api, assert_mentions, eventually, stdout_of};

/// Set only where this binary runs as the submitted program.
const HERE: &str = "ELASTIC_TEST_FOLDER";
const MAPS: u64 = 3;
const RECORDS: u64 = 20_000;

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// Shuffles on three executors at once, waits for the file `go`, and reads the shuffle again.
fn the_program(here: PathBuf) {
    let ctx = stokehold::Context::new().unwrap();
    let pairs = ctx.parallelize(0..MAPS, MAPS as usize).with(here.join("maps")).flat_map(|maps, map| {
        fs::write(maps.join(format!("{map}-{}", process::id())), "").unwrap();
        eventually("the other maps", || (names(maps).len() as u64 >= MAPS).then_some(()));
        (0..RECORDS).map(move |key| (key, map + 1))
    });
    let sums = pairs.reduce_by_key_in(5, |a, b| a + b);
    let check = || assert_eq!(sums.filter(|(_, sum)| *sum == 6).count().unwrap(), RECORDS);
    check();
    fs::write(here.join("token"), env::var("STOKE_TOKEN").unwrap() + "\n").unwrap();
    eventually("the word to go on", || here.join("go").exists().then_some(()));
    check();
}

struct Shuffled {
    cluster: Cluster,
    id: String,
    token: String,
}

impl Shuffled {
    /// Returns once the program has shuffled, or `None` inside the program.
    fn start(test: &str, executors: &str) -> Option<Self> {
        if let Some(here) = env::var_os(HERE) {
            the_program(here.into());
            return None;
        }
        let cluster = Cluster::start();
        fs::create_dir(cluster.path("maps")).unwrap();
        let (here, program) = (format!("{HERE}={}", cluster.folder.path().display()), env::current_exe().unwrap());
        let options = ["--executors", executors, "--env", &here, "--conf", "stokehold.executor.idleTimeout=500ms"];
        let program = [program.to_str().unwrap(), "--", "--exact", &format!("elastic::{test}"), "--nocapture"];
        let id = cluster.submit(&[&options[..], &program].concat());
        Some(Self { token: cluster.read_line("token"), cluster, id })
    }

    fn kept(&self) -> Vec<PathBuf> {
        let folders = ["one", "two"].map(|node| self.cluster.path(node).join("kept"));
        folders.iter().flat_map(|folder| names(folder).into_iter().map(|name| folder.join(name))).collect()
    }

    fn idle_down_to(&self, executors: usize) {
        let left =
            |app: &crate::support::App| app.containers("executor").iter().filter(|it| it["state"] != "ended").count();
        self.cluster.app_when(&self.id, |app| left(app) == executors);
        assert_eq!(self.kept().len(), MAPS as usize - executors);
    }

    /// Returns how many map tasks ran again.
    fn finish(&self) -> usize {
        fs::write(self.cluster.path("go"), "").unwrap();
        self.cluster.ended(&self.id, "succeeded");
        assert_mentions(&self.cluster.output(&self.id), &["1 passed"]);
        names(&self.cluster.path("maps")).len() - MAPS as usize
    }
}

#[test]
fn a_shuffle_outlives_idle_executors_and_a_restart_of_their_agents_and_goes_with_its_application() {
    let test = "a_shuffle_outlives_idle_executors_and_a_restart_of_their_agents_and_goes_with_its_application";
    let Some(mut app) = Shuffled::start(test, "1..3") else { return };
    app.idle_down_to(1);
    for agent in &mut app.cluster.agents {
        agent.signal(Signal::SIGKILL);
        agent.exit_code();
    }
    app.cluster.agents = ["one", "two"].map(|name| app.cluster.start_agent(name)).into();
    for log in ["one.log", "two.log"] {
        eventually("the agents", || {
            fs::read_to_string(app.cluster.path(log)).unwrap().contains("joined").then_some(())
        });
    }
    assert_eq!(app.finish(), 0);
    eventually("the kept files to go", || app.kept().is_empty().then_some(()));
}

#[test]
fn a_damaged_kept_file_is_computed_again() {
    let Some(app) = Shuffled::start("a_damaged_kept_file_is_computed_again", "1..3") else { return };
    app.idle_down_to(1);
    let path = app.kept().remove(0);
    let mut bytes = fs::read(&path).unwrap();
    bytes[100] ^= 1;
    fs::write(path, bytes).unwrap();
    assert_ne!(app.finish(), 0);
}

#[test]
fn a_drained_node_hands_its_shuffle_files_to_another() {
    let Some(app) = Shuffled::start("a_drained_node_hands_its_shuffle_files_to_another", "3") else { return };
    let (before, nodes) = (app.cluster.app(&app.id), ["one", "two"]);
    let drained = nodes.iter().position(|node| before.running("driver")[0]["node"] != *node).unwrap();
    let _room_for_replacements = app.cluster.start_agent("three");
    stdout_of(&mut app.cluster.stoke(&["drain", nodes[drained]]));
    let is_there = |it: &&serde_json::Value| it["node"] == nodes[drained] && it["state"] != "ended";
    assert!(before.containers("executor").iter().any(is_there));
    app.cluster.app_when(&app.id, |now| !now.containers("executor").iter().any(is_there));
    app.cluster.agents[drained].signal(Signal::SIGKILL);
    assert_eq!(app.finish(), 0);
}

#[test]
fn a_keeper_serves_only_the_applications_own_containers() {
    let Some(app) = Shuffled::start("a_keeper_serves_only_the_applications_own_containers", "1..3") else { return };
    app.idle_down_to(1);
    app.cluster.submit_script(&[], r#"echo "$STOKE_TOKEN" > "$HERE/other"; exec sleep 600"#);
    let file = app.kept().remove(0);
    let port = fs::read_to_string(file.parent().unwrap().with_file_name("keeper-port")).unwrap();
    let name = file.file_name().unwrap().to_str().unwrap().replace('.', "/");
    let (shuffle, number) = name.rsplit_once('/').unwrap();
    let range = format!(r#"[{{"file": {number}, "start": -8, "length": 1}}]"#);
    let call = |token: &str, method, rest: &str| {
        let keeper = Api { url: format!("http://127.0.0.1:{port}"), token: token.into() };
        let body = if method == "DELETE" { "" } else { &range };
        keeper
            .call(
                method,
                &format!("/api/v1/kept/{shuffle}{rest}"),
                &[("Content-Type", "application/json")],
                body.as_bytes(),
            )
            .0
    };
    for (token, status) in [("wrong", 401), (TOKEN, 403), (&app.cluster.read_line("other"), 403)] {
        for (method, rest) in [("POST", "/read"), ("PUT", &format!("/{number}")), ("DELETE", "")] {
            assert_eq!(call(token, method, rest), status, "{method} with {token}");
        }
    }
    assert_eq!(call(&app.token, "POST", "/read"), 200);
    assert_eq!(app.finish(), 0);
}
