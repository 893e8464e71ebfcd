//! A driver whose node falls silent, while the driver itself lives on.

use std::path::PathBuf;
use std::{env, fs};

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use stokehold::storage::Output;

use crate::harness::{Cluster, signal};
use crate::support::{assert_mentions, eventually};

/// Set only where this binary runs as the submitted program.
const HERE: &str = "RERUN_TEST_FOLDER";

/// Each attempt overwrites one folder with its number. The first waits for the file `go` before it does.
fn the_program(here: PathBuf) {
    let attempt = env::var("STOKE_CONTAINER_ID").unwrap().split('-').nth(2).unwrap().to_owned();
    if attempt == "1" {
        fs::write(here.join("supervisor"), format!("{}\n", std::os::unix::process::parent_id())).unwrap();
        eventually("the word to go on", || here.join("go").exists().then_some(()));
    }
    let numbers = stokehold::Context::local().unwrap().parallelize([attempt.clone()], 1);
    let outcome = numbers.save_as_text_file(Output::new(here.join("out")).overwrite());
    fs::write(here.join(format!("outcome-{attempt}")), format!("{outcome:?}\n")).unwrap();
}

#[test]
fn a_lost_driver_is_rerun_on_request_and_cannot_write_over_its_successor() {
    if let Some(here) = env::var_os(HERE) {
        return the_program(here.into());
    }
    let (cluster, program) = (Cluster::with_config("heartbeatTimeout: 8s"), env::current_exe().unwrap());
    let here = format!("{HERE}={}", cluster.folder.path().display());
    let options = ["--rerun-if-lost", "--executors", "0", "--env", &here, program.to_str().unwrap(), "--", "--exact"];
    let id = cluster.submit(&[&options[..], &[std::thread::current().name().unwrap()]].concat());
    let supervisor = cluster.read_line("supervisor").parse().unwrap();
    let agent = &cluster.agents[usize::from(cluster.app(&id).containers("driver")[0]["node"] == "two")];
    agent.signal(SIGSTOP);
    signal(supervisor, SIGSTOP);

    let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| cluster.ended(&id, "succeeded")));
    fs::write(cluster.path("go"), "").unwrap();
    let late = cluster.read_line("outcome-1");
    signal(supervisor, SIGCONT);
    assert_eq!(ended.unwrap().0["attempt"], 2);
    assert_mentions(&late, &["this driver was given up as lost"]);
    assert_eq!(fs::read_to_string(cluster.path("out/part-00000")).unwrap(), "2\n");
}
