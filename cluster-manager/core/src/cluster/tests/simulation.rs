//! Random clusters, with supervisors and drivers that talk to the state machine over a bad network.
//!
//! Messages are lost, late and repeated; connections drop; a proxy answers in the manager's place; nodes crash, fill
//! their disks or are cut off; executors hang or cannot reach their driver; the manager crashes or pauses. `World`
//! checks the books after each turn. Here: no program runs twice, every result is the true one, and everything ends.
//! `SEEDS=1000` runs that many, and `SEEDS=17..18` replays one.

use std::ops::Range;

use fastrand::Rng;
use stokehold_protocol::ClientError;

use super::*;
use crate::scheduling::placement::could_ever_admit;
use crate::scheduling::stall::fits_alone;

const NODES: usize = 4;
/// Each tick is this many seconds, and heartbeats expire after 30.
const TICK: u64 = 4;
const STORMY_TICKS: u64 = 40;

fn seeds(default: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..default };
    let (from, to) = text.split_once("..").unwrap_or(("0", &text));
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn whatever_is_lost_no_program_runs_twice_and_every_application_ends_with_its_true_result() {
    struct NameOnFailure(u64);
    impl Drop for NameOnFailure {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("replay this with SEEDS={}..{}", self.0, self.0 + 1);
            }
        }
    }
    for seed in seeds(100) {
        let _named = NameOnFailure(seed);
        Simulation { has_quotas: seed % 2 == 1, mischief: Some(Rng::with_seed(!seed)), ..Simulation::new(seed) }.run();
    }
}

#[test]
fn a_guarantee_does_not_take_back_what_was_given_up_to_end_a_stall() {
    [49_084, 61_976, 75_362, 98_105].into_iter().for_each(|seed| Simulation::new(seed).run());
}

#[derive(Clone)]
enum Message {
    /// With whether it is short of disk.
    Node(bool),
    /// The number is the supervisor's, of which a container may have several.
    Claim(ContainerId, usize),
    Heartbeat(ContainerId, usize),
    Exit(ContainerId, usize, i32),
    Wish(ContainerId, Wish),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Claiming,
    /// With the work that a driver has left.
    Running(u32),
    /// An executor that does no work, with the ticks until it exits, if it ever does.
    Sick(Option<u32>),
    Reporting(i32),
    Gone,
}

struct Supervisor {
    id: ContainerId,
    node: usize,
    stage: Stage,
}

struct Simulation {
    rng: Rng,
    world: World,
    tick: u64,
    cores: Vec<u64>,
    cut_off_until: [u64; NODES],
    manager_away_until: u64,
    /// Chance for the faults that are short of a crash. A run with none has only crashes and a bad network.
    mischief: Option<Rng>,
    proxy_answers_until: u64,
    disk_full_until: [u64; NODES],
    /// How the next executors to start are sick.
    sicknesses: Vec<Option<u32>>,
    /// Whether its namespace gets quotas and sidecars, which change.
    has_quotas: bool,
    namespace: Namespace,
    supervisors: Vec<Supervisor>,
    /// Each with the tick in which it arrives, and its node.
    network: Vec<(u64, usize, Message)>,
    /// The programs that have run, with the code of those that ended by themselves.
    runs: BTreeMap<ContainerId, Option<i32>>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let cores: Vec<_> = (0..NODES).map(|_| rng.u64(2..7)).collect();
        let (world, (supervisors, network, runs)) = (World::with(&cores, &settings(&mut rng)), Default::default());
        Self {
            rng,
            world,
            tick: 0,
            cores,
            cut_off_until: [0; NODES],
            manager_away_until: 0,
            mischief: None,
            proxy_answers_until: 0,
            disk_full_until: [0; NODES],
            sicknesses: Vec::new(),
            has_quotas: false,
            namespace: Namespace::default(),
            supervisors,
            network,
            runs,
        }
    }

    fn run(mut self) {
        while self.tick < STORMY_TICKS || self.world.apps().any(|app| !self.is_settled(app)) {
            if self.tick < STORMY_TICKS {
                self.disturb();
                self.do_mischief();
            }
            self.act();
            self.deliver();
            self.tick += 1;
            let waits = || self.world.apps().map(|app| (app.id, self.world.reasons().of_app(app))).collect::<Vec<_>>();
            assert!(self.tick < 1000, "it never ends: {:#?}", waits());
        }
        for app in self.world.apps().filter(|app| app.state().is_final()) {
            let mut drivers = self.runs.iter().filter(|(id, _)| id.app == app.id && self.is_driver(**id));
            let (runs, last) = (drivers.clone().count(), drivers.next_back().and_then(|(_, code)| *code));
            assert!(runs <= app.spec().max_attempts.unwrap_or(1) as usize, "{} ran {runs} times", app.id);
            assert!(app.state() != AppState::Succeeded || last == Some(0), "{} did not succeed", app.id);
            let was_heard = app.driver().and_then(|driver| driver.exit.as_ref()).is_some_and(Exit::is_success);
            assert!(!was_heard || app.state() != AppState::Failed, "{} did succeed", app.id);
        }
    }

    /// Whether it has ended, or cannot fit what is left of the cluster even alone.
    fn is_settled(&self, app: &App) -> bool {
        let is_calm = self.tick > STORMY_TICKS + 30;
        let is_stranded = |app: &App| {
            app.shortfall() > 0 && !fits_alone(&self.world.books, app) && app.live_executors().next().is_some()
        };
        app.state().is_final()
            || is_calm && app.is_queued() && !could_ever_admit(&self.world.books, app)
            || is_calm && is_stranded(app)
            // What a stranded application holds is as good as lost too.
            || is_calm && (app.is_queued() || app.shortfall() > 0) && self.world.apps().any(is_stranded)
    }

    fn is_driver(&self, id: ContainerId) -> bool {
        self.world.container(id).unwrap().group.is_none()
    }

    fn disturb(&mut self) {
        let (rng, tick) = (&mut self.rng, self.tick);
        let (number, app) = (rng.usize(..NODES), AppId(rng.u64(..=self.world.last_app())));
        match rng.u8(..40) {
            0..3 => self.cut_off_until[number] = tick + rng.u64(1..15),
            3 if number > 1 => self.cut_off_until[number] = u64::MAX,
            4 => self.supervisors.iter_mut().filter(|own| own.node == number).for_each(|own| own.stage = Stage::Gone),
            5..8 => {
                let running = self.supervisors.iter_mut().filter(|own| matches!(own.stage, Stage::Running(_)));
                running.take(rng.usize(1..6)).last().into_iter().for_each(|own| own.stage = Stage::Reporting(1));
            }
            _ if tick < self.manager_away_until => {}
            8..11 => self.manager_away_until = tick + rng.u64(1..20),
            11 => self.world.step(|cluster, now| cluster.at(now).cancel(app)),
            12..14 => self.world.step(|cluster, now| cluster.at(now).drain(&node(number), number > 1 && rng.bool())),
            14 => self.world.step(|cluster, _| cluster.reconfigure(rules(&settings(rng)))),
            15..18 => {
                let executors = [r#"{"max": 0}"#, r#"{"min": 2}"#][rng.usize(..2)];
                if let Ok(id) =
                    self.world.try_submit(&format!(r#""queue": "a.x", "executors": {executors}, {OUTSIDE}"#))
                {
                    let id = self.world.driver(id);
                    self.start_program(id);
                    self.supervisors.push(Supervisor { id, node: number, stage: Stage::Running(5) });
                }
            }
            18..28 => {
                let (queue, cpu, min) = (["a.x", "a.y", "b"][rng.usize(..3)], rng.u8(1..4), rng.u8(..4));
                let (priority, attempts) = (rng.u8(..2), rng.u8(1..3));
                let executors = format!(r#""executor": {{"cpu": {cpu}}}, "executors": {{"min": {min}}}"#);
                let rerun = self.mischief.as_mut().is_some_and(Rng::bool);
                let attempts = format!(r#""maxAttempts": {attempts}, "rerunIfLost": {rerun}"#);
                let fields = format!(r#""queue": "{queue}", "priority": {priority}, {attempts}, {executors}"#);
                // It may be over its queue's cap.
                drop(self.world.try_submit(&fields));
            }
            28 if self.has_quotas => {
                let quota = [
                    quotas::quota("pods", rng.u64(4..12), rng.u64(..2)),
                    quotas::quota("cpu", rng.u64(5..16) * 1000, 0),
                ];
                let (quotas, padding) = (quota[rng.usize(..2)..].to_vec(), quotas::sidecars(Cpu(rng.u64(..2) * 250)));
                self.namespace = Namespace { quotas, padding, ..Namespace::default() };
                self.world.allow(self.namespace.clone());
            }
            _ => {}
        }
    }

    fn do_mischief(&mut self) {
        let Some(rng) = &mut self.mischief else { return };
        let number = rng.usize(..NODES);
        match rng.u8(..24) {
            0 => self.proxy_answers_until = self.tick + rng.u64(1..6),
            1 => self.network.retain(|(_, from, _)| *from != number),
            2 => self.sicknesses.extend(std::iter::repeat_n(rng.bool().then(|| rng.u32(1..8)), rng.usize(1..12))),
            3 => self.disk_full_until[number] = self.tick + rng.u64(1..15),
            4 if self.tick > self.manager_away_until => {
                let pause = Duration::from_secs(rng.u64(2..30));
                self.world.now = self.world.now + pause;
                self.world.step(|cluster, now| cluster.at(now).allow_for_pause(pause));
            }
            _ => {}
        }
    }

    /// Every agent, supervisor and driver does what it would do in one tick.
    fn act(&mut self) {
        for action in std::mem::take(&mut self.world.actions) {
            if let Action::Launch(id) = action {
                let node = self.world.container(id).unwrap().node.as_str()[1..].parse().unwrap();
                for _ in 0..1 + u8::from(self.rng.u8(..8) == 0) {
                    self.supervisors.push(Supervisor { id, node, stage: Stage::Claiming });
                }
            }
        }
        (0..NODES).for_each(|node| self.send(node, Message::Node(self.tick < self.disk_full_until[node])));
        for at in 0..self.supervisors.len() {
            let Supervisor { id, node, stage } = self.supervisors[at];
            match stage {
                Stage::Claiming => self.send(node, Message::Claim(id, at)),
                Stage::Running(work) => {
                    self.send(node, Message::Heartbeat(id, at));
                    if self.is_driver(id) {
                        self.drive(at, work);
                    }
                }
                Stage::Sick(Some(0)) => self.supervisors[at].stage = Stage::Reporting(1),
                Stage::Sick(left) => {
                    self.supervisors[at].stage = Stage::Sick(left.map(|left| left - 1));
                    self.send(node, Message::Heartbeat(id, at));
                }
                Stage::Reporting(code) => self.send(node, Message::Exit(id, at, code)),
                Stage::Gone => {}
            }
        }
    }

    /// The worst kind of driver: it gets nothing done unless it has its whole minimum.
    fn drive(&mut self, at: usize, work: u32) {
        let Supervisor { id, node, .. } = self.supervisors[at];
        let Ok(grant) = self.world.grant(id) else { return };
        let least = self.world.books[id.app].spec().executors.reserved();
        let stage_of = |id| self.supervisors.iter().find(|own| own.id == id && matches!(own.stage, Stage::Sick(_)));
        let sick: BTreeMap<_, _> = grant.executors.iter().filter_map(|e| Some((e.id, stage_of(e.id)?.stage))).collect();
        let working = grant.executors.iter().filter(|e| e.state == stokehold_protocol::ContainerState::Running);
        let working = working.filter(|executor| !sick.contains_key(&executor.id));
        if work == 0 {
            let code = i32::from(self.rng.u8(..8) == 0);
            self.runs.insert(id, Some(code));
            self.supervisors[at].stage = Stage::Reporting(code);
        } else if working.count() >= least as usize {
            self.supervisors[at].stage = Stage::Running(work - 1);
        }
        let is_unwanted = |id, notice: bool| notice || sick.get(&id) == Some(&Stage::Sick(None));
        let release = grant.executors.iter().filter(|e| is_unwanted(e.id, e.notice.is_some()) && self.rng.bool());
        let release = release.map(|executor| executor.id).collect();
        let (count, command) = (least + id.app.0 as u32 % 3 * 2, Some(vec!["work".to_owned().into()]));
        let groups = vec![ExecutorGroup { count, command, ..ExecutorGroup::default() }];
        let acknowledge = grant.exits.iter().map(|exit| exit.id).collect();
        self.send(node, Message::Wish(id, Wish { sequence: self.tick, groups, release, acknowledge, seen: None }));
    }

    fn is_unlucky(&mut self) -> bool {
        self.tick < STORMY_TICKS && self.rng.u8(..8) == 0
    }

    fn send(&mut self, node: usize, message: Message) {
        for _ in 0..usize::from(!self.is_unlucky()) + usize::from(self.is_unlucky()) {
            let delay = if self.is_unlucky() { self.rng.u64(1..12) } else { 0 };
            if self.tick >= self.cut_off_until[node] {
                self.network.push((self.tick + delay, node, message.clone()));
            }
        }
    }

    fn deliver(&mut self) {
        self.world.now = self.world.now + Duration::from_secs(TICK);
        let mut due: Vec<_> = self.network.extract_if(.., |(tick, ..)| *tick <= self.tick).collect();
        if self.tick < self.manager_away_until {
            return;
        }
        if self.tick == self.manager_away_until {
            self.world.restart();
            self.world.allow(self.namespace.clone());
        }
        self.rng.shuffle(&mut due);
        let mut replies = Vec::new();
        for batch in due.chunks(self.rng.usize(4..40)) {
            let cores = &self.cores;
            let hear = |cluster: &mut Cluster, now| {
                replies.extend(
                    batch.iter().filter_map(|(_, from, message)| hear(cluster, *from, cores[*from], message, now)),
                );
            };
            self.world.step(hear);
        }
        self.world.step(|_, _| ());
        if self.tick.is_multiple_of(8) {
            self.world.check_views();
        }
        for (at, mut next) in replies {
            if let Some(rng) = self.mischief.as_mut().filter(|_| self.tick < self.proxy_answers_until) {
                let status = rng.choice([200, 302, 401, 403, 404, 408, 410]).unwrap();
                if (ClientError::Foreign { status, message: String::new() }).is_transient() {
                    continue;
                }
                next = Stage::Gone;
                assert!(self.world.live_container(self.supervisors[at].id).is_err(), "a proxy ended a program");
            }
            let (is_lost, Supervisor { id, stage, .. }) = (self.is_unlucky(), &self.supervisors[at]);
            let (id, stage) = (*id, *stage);
            self.supervisors[at].stage = match (stage, next) {
                _ if is_lost => stage,
                (Stage::Claiming, Stage::Running(_)) => {
                    self.start_program(id);
                    let sickness = if self.is_driver(id) { None } else { self.sicknesses.pop() };
                    sickness.map_or(Stage::Running(self.rng.u32(1..8)), Stage::Sick)
                }
                (Stage::Running(_) | Stage::Sick(_), Stage::Reporting(_)) | (_, Stage::Gone) => next,
                _ => stage,
            };
        }
    }

    fn start_program(&mut self, id: ContainerId) {
        assert!(self.runs.insert(id, None).is_none(), "{id} runs twice");
        let is_rival = |other: &Supervisor| {
            other.id.app == id.app && matches!(other.stage, Stage::Running(_)) && self.is_driver(other.id)
        };
        // With `rerunIfLost` the old driver may run on, but the manager no longer listens to it.
        let reruns = self.world.books[id.app].spec().rerun_if_lost == Some(true);
        let is_fenced = |one| reruns && self.world.live_container(one).is_err();
        let mut rivals =
            self.supervisors.iter().filter(|other| is_rival(other) && !is_fenced(other.id) && !is_fenced(id));
        assert!(!self.is_driver(id) || rivals.next().is_none(), "{} has two drivers", id.app);
    }
}

/// Applies a message, and says what its reply tells which supervisor to do.
fn hear(cluster: &mut Cluster, from: usize, cores: u64, message: &Message, now: Time) -> Option<(usize, Stage)> {
    match *message {
        Message::Node(short_of_disk) => {
            let report = NodeReport { short_of_disk, ..report_of(&node(from), cores) };
            cluster.at(now).report_node(&node(from), report).ok().and(None)
        }
        Message::Claim(id, at) => {
            Some((at, cluster.at(now).claim(id, at.to_string()).map_or(Stage::Gone, |()| Stage::Running(0))))
        }
        Message::Heartbeat(id, at) => match cluster.at(now).heartbeat(id, Some(1)) {
            Ok(()) => cluster.container(id)?.stop.is_some().then_some((at, Stage::Reporting(143))),
            Err(_) => Some((at, Stage::Gone)),
        },
        Message::Exit(id, at, code) => {
            cluster.at(now).end_container(id, exited(code), Death::Confirmed);
            Some((at, Stage::Gone))
        }
        Message::Wish(driver, ref wish) => cluster.at(now).wish(driver, wish.clone()).ok().and(None),
    }
}

fn settings(rng: &mut Rng) -> String {
    let mut leaf = || {
        let (weight, guarantee, order) = (rng.u8(1..4), rng.u8(..4), ["fair", "fifo"][rng.usize(..2)]);
        format!(r#"{{"weight": {weight}, "guarantee": {{"cpu": {guarantee}}}, "order": "{order}", "maxRunning": 3}}"#)
    };
    let (x, y, b) = (leaf(), leaf(), leaf());
    let (cap, placement, preempts) = (rng.u8(6..16), ["pack", "spread"][rng.usize(..2)], rng.u8(..4) > 0);
    let queues = format!(r#"{{"a": {{"cap": {{"cpu": {cap}}}, "queues": {{"x": {x}, "y": {y}}}}}, "b": {b}}}"#);
    let patience = r#""stallTimeout": 40, "startTimeout": 60"#;
    format!(r#""queues": {queues}, "placement": "{placement}", "preemption": {{"enabled": {preempts}}}, {patience}"#)
}
