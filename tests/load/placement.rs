//! The state machine alone, on one thread: 100 queues and 1,000 applications that want more than there is.

use std::time::Instant;

use serde_json::{Map, Value, json};
use stokehold_manager::Config;
use stokehold_manager_core::{Action, Cluster, Death, Snapshot, Submission, Time};
use stokehold_protocol::{ContainerId, ExecutorGroup, Exit, ExitCause, Wish};

const APPLICATIONS: usize = 1000;
const CORES: u64 = 64;
/// How many executors end between two passes. The control loop takes up to 1,024 events in a turn.
const BATCH: usize = 1000;

pub fn run() {
    println!("nodes  filling the cluster        refilling after {BATCH} exits");
    let costs = [500, 1600, 5000].map(|nodes| {
        let mut runs = [(); 3].map(|()| measure(nodes));
        let [fill, refill] = [0, 1].map(|at| {
            runs.sort_by(|a, b| a[at].total_cmp(&b[at]));
            runs[1][at]
        });
        println!("{nodes:>5}  {:>8.0} placements/s      {:>8.0} placements/s", 1.0 / fill, 1.0 / refill);
        [fill, refill]
    });
    let ([fill, refill], logarithm) = ([0, 1].map(|at| costs[2][at] / costs[0][at]), 5000f64.ln() / 500f64.ln());
    println!(
        "from 500 to 5000 nodes a placement costs {fill:.2} and {refill:.2} times as much; the logarithm grows {logarithm:.2} times"
    );
}

/// The seconds per placement: of one pass that fills the cluster, and of passes that hand out what has come free.
fn measure(nodes: usize) -> [f64; 2] {
    let tens = |queue: &dyn Fn(usize) -> Value| (0..10).map(|at| (format!("q{at}"), queue(at))).collect::<Map<_, _>>();
    let leaves = tens(&|at| json!({"weight": 1 + at % 3, "guarantee": {"cpu": 10}, "cap": {"cpu": 100_000}}));
    let config: Config = serde_json::from_value(json!({"queues": tens(&|_| json!({"queues": leaves}))})).unwrap();
    let (mut cluster, now) = (Cluster::restore(config.rules().unwrap(), Snapshot::default(), Time(0)), Time(0));
    for (name, report) in (0..nodes).map(|number| crate::node(number, CORES)) {
        cluster.at(now).report_node(&name, report).unwrap();
    }
    for at in 0..APPLICATIONS {
        let executor = json!({"cpu": 1 + at % 4, "memory": format!("{}Gi", 1 + at % 13)});
        let spec = json!({"queue": format!("q{}.q{}", at % 10, at / 10 % 10), "executor": executor});
        let spec = serde_json::from_value(spec).unwrap();
        let submission = Submission { spec, ..Submission::default() };
        cluster.at(now).submit(submission).unwrap();
    }
    let groups = vec![ExecutorGroup { name: "executors".into(), count: 100_000, ..ExecutorGroup::default() }];
    let wish = Wish { groups, ..Wish::default() };
    let drivers = pass(&mut cluster).0;
    drivers.iter().for_each(|driver| cluster.at(now).wish(*driver, wish.clone()).unwrap());
    let (mut executors, filling) = pass(&mut cluster);
    let filling = filling / executors.len() as f64;

    let (mut rng, mut placed, mut refilling) = (fastrand::Rng::with_seed(1), 0, 0.0);
    for _ in 0..30 {
        for _ in 0..BATCH {
            let executor = executors.swap_remove(rng.usize(..executors.len()));
            cluster.at(now).end_container(executor, Exit::new(ExitCause::Stopped, ""), Death::Confirmed);
            let driver = cluster.app(executor.app).unwrap().driver().unwrap().id;
            cluster.at(now).wish(driver, Wish { acknowledge: vec![executor], ..wish.clone() }).unwrap();
        }
        let (launched, seconds) = pass(&mut cluster);
        (placed, refilling) = (placed + launched.len(), refilling + seconds);
        executors.extend(launched);
    }
    [filling, refilling / placed as f64]
}

fn pass(cluster: &mut Cluster) -> (Vec<ContainerId>, f64) {
    let start = Instant::now();
    let effects = cluster.advance(Time(0));
    let seconds = start.elapsed().as_secs_f64();
    let launched =
        effects.actions.iter().filter_map(|action| if let Action::Launch(id) = action { Some(*id) } else { None });
    (launched.collect(), seconds)
}
