//! The application that some tests submit: this very binary, filtered down to the one test below.

use std::env;
use std::path::Path;

use serde_json::{Value, json};
use stokehold::Context;

use crate::release::Release;
use crate::support::{App, eventually, stdout_of};

pub const MAPS: usize = 8;
/// Set in a submitted program, to the node on which reducers never end, or to nothing.
const STUCK_ON: &str = "SUITE_STUCK_ON";

/// Shuffles, waits until it is told, and reads the same shuffle again. It checks both results itself.
#[test]
#[ignore = "it is the program that other tests submit"]
fn shuffle_twice() {
    let ctx = Context::new().unwrap();
    if env::var(STUCK_ON).is_ok_and(|node| !node.is_empty()) {
        let there = ctx.parallelize(0..MAPS, MAPS).filter(|_| env::var(STUCK_ON) == env::var("STOKE_NODE"));
        eventually("an executor on that node", || (there.count().unwrap() > 0).then_some(()));
    }
    let pairs = ctx.parallelize(0..80_000u64, MAPS).map_partitions(|numbers| {
        // Long enough for every executor to get some.
        std::thread::sleep(std::time::Duration::from_secs(2));
        eprintln!("mapped");
        numbers.map(|n| (n % 1000, n))
    });
    let sums = pairs.reduce_by_key(|a, b| a + b).map(|pair| {
        if env::var(STUCK_ON) == env::var("STOKE_NODE") {
            eprintln!("stuck");
            std::thread::sleep(std::time::Duration::MAX);
        }
        pair
    });
    for round in ["first", "second"] {
        let mut sums = sums.collect().unwrap();
        sums.sort_unstable();
        assert!(sums.into_iter().eq((0..1000).map(|key| (key, 80 * key + 1000 * (79 * 80 / 2)))));
        println!("the {round} is exact");
        eventually("the word to go on", || Path::new("/stokehold/go").exists().then_some(()));
    }
}

impl Release {
    pub fn submit_program(&self, mut spec: Value, stuck_on: &str) -> String {
        spec["env"] = json!({STUCK_ON: stuck_on});
        let program = self.folder.path().join("program");
        stdout_of(std::process::Command::new("strip").arg(env::current_exe().unwrap()).arg("-o").arg(&program));
        let mut submit = self.submission_of(spec, &program);
        submit.args(["--", "--exact", "program::shuffle_twice", "--ignored", "--nocapture"]);
        stdout_of(&mut submit).trim().to_owned()
    }

    /// How often the application's executors have printed a line.
    pub fn times_said(&self, app: &App, line: &str) -> usize {
        let log = |executor: &&Value| {
            let (id, container) = (app.0["id"].as_str().unwrap(), executor["id"].as_str().unwrap());
            self.text(&format!("applications/{id}/logs?stream=stderr&container={container}"))
        };
        app.containers("executor").iter().map(log).map(|log| log.lines().filter(|said| *said == line).count()).sum()
    }

    /// Waits for the program's first result, and returns the application once it is `ready` for the second.
    pub fn after_first(&self, id: &str, ready: impl Fn(&App) -> bool) -> App {
        self.app_when(id, |app| self.output(id).contains("the first is exact") && ready(app))
    }

    pub fn finish_program(&self, app: &App) -> App {
        self.tell(app.containers("driver")[0]);
        let id = app.0["id"].as_str().unwrap();
        let ended = self.ended(id, "succeeded");
        assert!(self.output(id).contains("the second is exact"));
        ended
    }
}
