//! A real manager with default settings, and simulated agents and supervisors that each hold a connection to it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use stokehold_protocol::{
    Backoff, Claim, Client, ExecutorGroup, Exit, ExitCause, Heartbeat, LaunchOrder, NodeState, Role, Spec, Wish,
    random_token,
};

const AGENTS: usize = 2000;
const APPLICATIONS: usize = 1000;
const EXECUTORS: u32 = 9;
/// Three times as long as it takes to be given up.
const MEASURED: Duration = Duration::from_secs(90);

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static GIVEN_UP: AtomicUsize = AtomicUsize::new(0);

pub fn run() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let (data, token) = (tempfile::tempdir().unwrap(), random_token());
    let mut manager = Command::new(env!("CARGO_BIN_EXE_stoke"));
    manager.args(["manager", "--listen", "127.0.0.1:0", "--data"]).arg(data.path()).env("STOKE_TOKEN", &token);
    let mut manager = manager.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(manager.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = log.find_map(|line| Some(line.split_once("listening on ")?.1.split_once(';')?.0.to_owned())).unwrap();
    let lost_nodes = std::thread::spawn(|| log.filter(|line| line.contains("lost=true")).count());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let clients = [(); 2].map(|()| Client::new(&url, &token).unwrap());
    let mut times = runtime.block_on(load(clients));
    let status = std::fs::read_to_string(format!("/proc/{}/status", manager.id())).unwrap();
    manager.kill().and(manager.wait()).unwrap();

    times.sort();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    println!("{AGENTS} agents and {} containers for {MEASURED:?}", RUNNING.load(Relaxed));
    println!("given up: {} nodes and {} containers", lost_nodes.join().unwrap(), GIVEN_UP.load(Relaxed));
    println!("the manager's peak memory: {} MB", peak.unwrap() * 1024 / 1_000_000);
    let (count, median, slow) = (times.len(), times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("{count} submissions: median {median:.1?}, 99th percentile {slow:.1?}");
}

/// Returns how long each submission took under the full load.
async fn load([fleet, user]: [Client; 2]) -> Vec<Duration> {
    for number in 0..AGENTS {
        tokio::spawn(agent(fleet.clone(), number));
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let program = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&program, "#!/bin/sh\n").unwrap();
    let artifact = Some(user.upload(tokio::fs::File::open(&program).await.unwrap()).await.unwrap().id);
    let spec =
        |max| Spec { artifact, ..Spec::from_json(format!(r#"{{"executors": {{"max": {max}}}}}"#).as_bytes()).unwrap() };
    for _ in 0..APPLICATIONS {
        user.submit(&spec(EXECUTORS), &random_token()).await.unwrap();
    }
    while RUNNING.load(Relaxed) < APPLICATIONS * (1 + EXECUTORS as usize) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (start, mut times, mut pace) = (Instant::now(), Vec::new(), tokio::time::interval(Duration::from_millis(100)));
    while start.elapsed() < MEASURED {
        // From when it was due, so that a stall counts against all that it delays.
        let due = pace.tick().await;
        user.submit(&spec(0), &random_token()).await.unwrap();
        times.push(due.elapsed());
    }
    assert!(user.nodes(None).await.unwrap().items.iter().all(|node| node.state == NodeState::Ready));
    times
}

async fn agent(manager: Client, number: usize) {
    let ((name, mut report), mut started) = (crate::node(number, 8), BTreeSet::new());
    loop {
        let orders = Backoff::until_answered(|| manager.report_node(&name, &report)).await.unwrap();
        report.containers = orders.containers.iter().map(|order| order.id).collect();
        for order in orders.containers.into_iter().filter(|order| started.insert(order.id)) {
            tokio::spawn(supervisor(manager.clone(), order));
        }
    }
}

async fn supervisor(manager: Client, LaunchOrder { id, bootstrap_token, .. }: LaunchOrder) {
    let (bootstrap, claim) = (manager.with_token(&bootstrap_token), Claim { nonce: random_token(), node: None });
    let spec = Backoff::until_answered(|| bootstrap.claim(id, &claim)).await.unwrap();
    let manager = manager.with_token(&spec.token);
    if spec.max_executors == Some(0) {
        let exit = Exit { code: Some(0), ..Exit::new(ExitCause::Exited, "exited with code 0") };
        return Backoff::until_answered(|| manager.report_exit(id, &exit)).await.unwrap();
    }
    RUNNING.fetch_add(1, Relaxed);
    let heartbeat = Heartbeat { pid: Some(1), wait: true, ..Heartbeat::default() };
    let beats = async {
        while Backoff::until_answered(|| manager.heartbeat(id, &heartbeat)).await.is_ok() {}
        GIVEN_UP.fetch_add(1, Relaxed);
    };
    // A driver also keeps its wish open.
    let mut wish =
        Wish { groups: vec![ExecutorGroup { count: EXECUTORS, ..ExecutorGroup::default() }], ..Wish::default() };
    let wishes = async {
        while spec.role == Role::Driver
            && let Ok(grant) = Backoff::until_answered(|| manager.wish(id.app, &wish)).await
        {
            wish.seen = Some(grant.version);
        }
    };
    tokio::join!(beats, wishes);
}
