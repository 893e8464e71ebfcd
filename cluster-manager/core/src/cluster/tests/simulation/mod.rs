//! Random clusters, with supervisors and drivers that talk to the state machine over a bad network.
//!
//! Messages are lost, late and repeated; connections drop; a proxy answers in the manager's place; nodes crash, fill
//! their disks or are cut off; executors hang or cannot reach their driver; the manager crashes or pauses. `World`
//! checks the books after each turn. Here: no program runs twice, every result is the true one, and everything ends.
//! `SEEDS=1000` runs that many, and `SEEDS=17..18` replays one.
//!
//! This file has the run and its faults, with one manager. `two_managers` adds a standby to the same run.

mod audit;
mod cases;
mod launchers;
mod messages;
mod supervisors;
mod term;
mod two_managers;

use fastrand::Rng;

use super::store::{Fenced, is_nothing};
use super::*;
use crate::scheduling::placement::could_ever_admit;
use crate::scheduling::stall::fits_alone;
use audit::Audit;
use launchers::{Agent, Pod, Pods};
use messages::{Envelope, Message, Reply, hear_all};
use supervisors::{Stage, Supervisor};
use term::{Checks, Output, Term};
use two_managers::TwoManagers;

const NODES: usize = 4;
/// Each tick is this many seconds, and heartbeats expire after 30.
const TICK: u64 = 4;
const STORMY_TICKS: u64 = 40;

struct Simulation {
    rng: Rng,
    world: World,
    tick: u64,
    cores: Vec<u64>,
    cut_off_until: [u64; NODES],
    manager_away_until: u64,
    /// With a standby, users' requests cross the network too, since either manager may get them.
    has_standby: bool,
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
    network: Vec<Envelope>,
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
            has_standby: false,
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

    /// With the faults that are short of a crash, and for half of the seeds with quotas.
    fn mischievous(seed: u64) -> Self {
        Self { has_quotas: seed % 2 == 1, mischief: Some(Rng::with_seed(!seed)), ..Self::new(seed) }
    }

    fn run(mut self) {
        while !self.is_over() {
            if self.tick < STORMY_TICKS {
                self.disturb();
                self.do_mischief();
            }
            self.act();
            self.deliver();
            self.end_tick();
        }
        self.check_results();
    }

    fn is_over(&self) -> bool {
        self.tick >= STORMY_TICKS && self.world.apps().all(|app| self.is_settled(app))
    }

    fn end_tick(&mut self) {
        self.tick += 1;
        let waits = || self.world.apps().map(|app| (app.id, self.world.reasons().of_app(app))).collect::<Vec<_>>();
        assert!(self.tick < 1000, "it never ends: {:#?}", waits());
    }

    fn check_results(&self) {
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
        let (number, app) = (rng.usize(..NODES), AppId(rng.u64(..=self.world.store.last_app())));
        match rng.u8(..40) {
            0..3 => self.cut_off_until[number] = tick + rng.u64(1..15),
            3 if number > 1 => self.cut_off_until[number] = u64::MAX,
            4 => self.crash(number),
            5..8 => {
                let running = self.supervisors.iter_mut().filter(|own| matches!(own.stage, Stage::Running(_)));
                running.take(rng.usize(1..6)).last().into_iter().for_each(|own| own.stage = Stage::Reporting(1));
            }
            _ if tick < self.manager_away_until => {}
            // The next leader takes over only later in this tick.
            _ if tick == self.manager_away_until && self.has_standby => {}
            8..11 => self.manager_away_until = tick + rng.u64(1..20),
            11 => self.request(number, Message::Cancel(app)),
            12..14 => {
                let draining = number > 1 && rng.bool();
                self.request(number, Message::Drain(draining));
            }
            14 => self.world.step(|cluster, _| cluster.reconfigure(rules(&settings(rng)))),
            15..18 => {
                let executors = [r#"{"max": 0}"#, r#"{"min": 2}"#][rng.usize(..2)];
                self.submit(number, &format!(r#""queue": "a.x", "executors": {executors}, {OUTSIDE}"#));
            }
            18..28 => {
                let (queue, cpu, min) = (["a.x", "a.y", "b"][rng.usize(..3)], rng.u8(1..4), rng.u8(..4));
                let (priority, attempts) = (rng.u8(..2), rng.u8(1..3));
                let executors = format!(r#""executor": {{"cpu": {cpu}}}, "executors": {{"min": {min}}}"#);
                let rerun = self.mischief.as_mut().is_some_and(Rng::bool);
                let attempts = format!(r#""maxAttempts": {attempts}, "rerunIfLost": {rerun}"#);
                let fields = format!(r#""queue": "{queue}", "priority": {priority}, {attempts}, {executors}"#);
                self.submit(number, &fields);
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

    /// There is at most one submission in a tick, so the tick tells them apart.
    fn submit(&mut self, from: usize, fields: &str) {
        let submission = Submission { idempotency_key: Some(self.tick.to_string()), ..submission(fields) };
        self.request(from, Message::Submit(submission.into()));
    }

    /// A user's request, which is sent only once.
    fn request(&mut self, from: usize, message: Message) {
        let envelope = (self.tick, from, message);
        if self.has_standby {
            return self.network.push(envelope);
        }
        let replies = self.world.step(|cluster, now| hear_all(cluster, &[envelope], &self.cores, now));
        replies.into_iter().for_each(|reply| self.receive(reply));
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
                self.launch(id, node_of(&self.world, id));
            }
        }
        (0..NODES).for_each(|node| self.report_node(node, 0));
        self.supervise();
    }

    fn report_node(&mut self, node: usize, number: u64) {
        self.send(node, Message::Node { short_of_disk: self.tick < self.disk_full_until[node], number });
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

    /// Moves the clock on by a tick, and returns the messages that arrive in it.
    fn take_due(&mut self) -> Vec<Envelope> {
        self.world.now = self.world.now + Duration::from_secs(TICK);
        self.network.extract_if(.., |(tick, ..)| *tick <= self.tick).collect()
    }

    fn deliver(&mut self) {
        let mut due = self.take_due();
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
            replies.extend(self.world.step(|cluster, now| hear_all(cluster, batch, &self.cores, now)));
        }
        self.world.step(|_, _| ());
        self.check_views_at_times();
        replies.into_iter().for_each(|reply| self.receive(reply));
    }

    fn check_views_at_times(&self) {
        if self.tick.is_multiple_of(8) {
            self.world.check_views();
        }
    }
}

fn node_of(cluster: &Cluster, id: ContainerId) -> usize {
    cluster.container(id).unwrap().node.as_str()[1..].parse().unwrap()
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
