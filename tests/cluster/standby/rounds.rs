//! Fault after fault, under a stream of submissions. `STANDBY_ROUNDS=200` runs that many rounds, and with
//! `--nocapture` it shows how long each kind of fault kept a new submission waiting.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::Standbys;
use crate::support::{Api, eventually, script, stdout_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Stopped,
    Killed,
    Frozen,
    CutOff,
    SessionsEnded,
    DatabaseRestarted,
    DatabaseCrashed,
}

use Fault::*;

const FAULTS: [Fault; 7] = [Stopped, Killed, Frozen, CutOff, SessionsEnded, DatabaseRestarted, DatabaseCrashed];
const LINES: u32 = 2000;

/// Each driver books one of its node's two CPUs, and takes one of two places on that node to show that it was free.
const PROGRAM: &str = r#"
echo "$1" >>"$HERE/runs"
for place in 1 2 none; do mkdir "$HERE/$STOKE_NODE-$place" 2>/dev/null && break; done
for part in 1 2 3; do seq -f "$1 $part %g" $LINES; sleep 0.1; done
test $place != none && rmdir "$HERE/$STOKE_NODE-$place""#;

struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn through_every_fault_each_acknowledged_application_runs_once_with_its_whole_log_in_room_of_its_own() {
    let rounds = std::env::var("STANDBY_ROUNDS").map_or(FAULTS.len(), |rounds| rounds.parse().unwrap());
    let mut cluster = Standbys::start("{}");
    let program = script(cluster.folder.path(), &format!("HERE={:?} LINES={LINES}{PROGRAM}", cluster.folder.path()));
    let (all, stop, mut rng) = (cluster.all.clone(), AtomicBool::new(false), fastrand::Rng::with_seed(0));
    let submit = |api: &Api, name: String| {
        let mut command = api.stoke(&["submit", "--executors", "0", "--driver-cpu", "1"]);
        (stdout_of(command.arg(&program).args(["--", &name])).trim().to_owned(), name)
    };
    let (mut waits, mut accepted) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    std::thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let paced = |n| (std::thread::sleep(Duration::from_millis(100)), submit(&all, format!("stream-{n}"))).1;
            Vec::from_iter((0..).take_while(|_| !stop.load(Ordering::Relaxed)).map(paced))
        });
        let stopper = Stop(&stop);
        for (round, fault) in FAULTS.into_iter().cycle().take(rounds).enumerate() {
            std::thread::sleep(Duration::from_millis(rng.u64(200..1200)));
            let (leader, start) = (cluster.leader(), Instant::now());
            cluster.inflict(fault, leader);
            accepted.push(submit(&all, format!("round-{round}")));
            waits.entry(fault).or_default().push(start.elapsed());
            cluster.mend(fault, leader);
        }
        drop(stopper);
        accepted.extend(stream.join().unwrap());
    });

    let leader = Api::clone(&cluster);
    for (id, name) in &accepted {
        assert_eq!(leader.ended(id, "succeeded").0["containers"].as_array().unwrap().len(), 1, "{id}");
        let lines = (1..=3).flat_map(|part| (1..=LINES).map(move |line| format!("{name} {part} {line}\n")));
        assert!(leader.output(id) == lines.collect::<String>(), "the log of {id} is not whole");
    }
    let runs = fs::read_to_string(cluster.path("runs")).unwrap();
    let (mut runs, mut names) =
        (Vec::from_iter(runs.lines()), Vec::from_iter(accepted.iter().map(|(_, name)| &**name)));
    runs.sort_unstable();
    names.sort_unstable();
    assert_eq!(runs, names);
    leader.assert_nothing_booked();
    println!("{rounds} rounds, {} applications", names.len());
    for (fault, mut times) in waits {
        times.sort();
        println!("{fault:?}: median {:.1?}, longest {:.1?}", times[times.len() / 2], times[times.len() - 1]);
    }
}

impl Standbys {
    fn inflict(&mut self, fault: Fault, leader: usize) {
        match fault {
            Stopped | Killed => {
                self.signal(leader, if fault == Stopped { SIGTERM } else { SIGKILL });
                self.hosts[leader].manager.as_mut().unwrap().exit_code();
            }
            Frozen => self.signal(leader, SIGSTOP),
            CutOff => self.hosts[leader].link.cut(true),
            SessionsEnded => {
                self.database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'stoke'");
            }
            DatabaseRestarted | DatabaseCrashed => {
                self.database.stop(if fault == DatabaseCrashed { "immediate" } else { "fast" });
                self.database.resume();
            }
        }
    }

    fn mend(&mut self, fault: Fault, leader: usize) {
        match fault {
            Stopped | Killed => self.start_manager(leader),
            Frozen => self.signal(leader, SIGCONT),
            CutOff => self.hosts[leader].link.cut(false),
            _ => {}
        }
        self.settle();
        let heard = "SELECT count(*) FROM managers WHERE heard > now() - interval '2s'";
        eventually("both managers to reach the database", || (self.database.sql(heard) == "2").then_some(()));
    }
}
