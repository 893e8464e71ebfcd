//! What somebody who listens to the network sees of a job.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, fs, process};

use nix::libc;

use crate::harness::Cluster;
use crate::isolation::isolated;
use crate::support::{assert_mentions, eventually};

/// Set only where this binary runs as the submitted program.
const HERE: &str = "CAPTURE_TEST_FOLDER";
const RECORDS: u64 = 2000;

/// Letters that do not compress, so that any part of a record would show as it is.
fn record(number: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(number);
    (0..600).map(|_| rng.alphanumeric()).collect()
}

/// Records go to the executors in a broadcast and in tasks, between them in a shuffle, to a keeper and back from it, and
/// to the driver as small and as large results.
fn the_program(here: PathBuf) {
    let ctx = stokehold::Context::new().unwrap();
    let (all, table) = (Vec::from_iter((0..RECORDS).map(record)), ctx.broadcast(record(RECORDS)));
    let met = ctx.parallelize(all.clone(), 2).with((here.clone(), table)).map(|(here, table), record| {
        fs::write(here.join("met").join(process::id().to_string()), "").unwrap();
        eventually("the other executor", || (fs::read_dir(here.join("met")).unwrap().count() >= 2).then_some(()));
        (record, table.len())
    });
    let shuffled = met.partition_by(2).keys();
    assert_eq!(shuffled.collect().unwrap().len(), all.len());
    let is_kept = |node: &str| fs::read_dir(here.join(node).join("kept")).unwrap().next().is_some();
    eventually("a hand-over", || (is_kept("one") || is_kept("two")).then_some(()));
    eventually("the word to go on", || here.join("go").exists().then_some(()));
    assert_eq!(shuffled.coalesce(1).collect().unwrap().len(), all.len());
}

/// Every packet of this network from now on.
fn capture() -> Arc<Mutex<Vec<u8>>> {
    let (every_protocol, room) = ((libc::ETH_P_ALL as u16).to_be().into(), 1i32 << 29);
    // SAFETY: the descriptor is new and gets one owner, and the option's value outlives the call.
    let mut socket = unsafe {
        let socket = libc::socket(libc::AF_PACKET, libc::SOCK_RAW | libc::SOCK_CLOEXEC, every_protocol);
        assert_eq!(libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVBUFFORCE, (&raw const room).cast(), 4), 0);
        File::from_raw_fd(socket)
    };
    let (packets, mut packet) = (Arc::<Mutex<Vec<u8>>>::default(), vec![0; 1 << 17]);
    let captured = Arc::clone(&packets);
    std::thread::spawn(move || {
        while let Ok(length) = socket.read(&mut packet) {
            captured.lock().unwrap().extend_from_slice(&packet[..length]);
        }
    });
    packets
}

#[test]
#[ignore = "needs root and unshare"]
fn a_capture_of_a_jobs_traffic_shows_none_of_its_records() {
    if let Some(here) = env::var_os(HERE) {
        return the_program(here.into());
    }
    isolated(|| {
        let (cluster, test) = (Cluster::start(), std::thread::current().name().unwrap().to_owned());
        // Through a script, so that the capture need not hold this binary.
        let body = format!("exec {:?} --ignored --exact {test}", env::current_exe().unwrap());
        let (program, packets) = (crate::support::script(cluster.folder.path(), &body), capture());
        fs::create_dir(cluster.path("met")).unwrap();
        let here = format!("{HERE}={}", cluster.folder.path().display());
        let options = ["--executors", "1..2", "--env", &here, "--conf", "stokehold.executor.idleTimeout=500ms"];
        let id = cluster.submit(&[&options[..], &[program.to_str().unwrap()]].concat());
        cluster.app_when(&id, |app| app.containers("executor").iter().any(|executor| executor["state"] == "ended"));
        fs::write(cluster.path("go"), "").unwrap();
        cluster.ended(&id, "succeeded");
        assert_mentions(&cluster.output(&id), &["1 passed"]);

        // The manager's own port has no TLS here, which shows that the capture works and is complete.
        let seen = eventually("the last packets", || {
            Some(String::from_utf8_lossy(&packets.lock().unwrap()).into_owned())
                .filter(|seen| seen.contains("\"succeeded\""))
        });
        assert!(seen.len() as u64 > 4 * 600 * RECORDS);
        let shown = (0..=RECORDS).step_by(20).filter(|&number| seen.contains(&record(number)[300..316]));
        assert_eq!(shown.count(), 0);
    });
}
