//! The state machine on a virtual clock. After every step its books are checked, and what it asked to have stored is
//! kept, so that a restart at any point is one call.

mod books;
mod external;
mod failures;
mod pods;
mod preemption;
mod queues;
mod quotas;
mod scheduling;
mod simulation;
mod store;
mod timetable;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::time::Duration;

use stokehold_protocol::{
    AppState, Cpu, ExecutorGroup, Exit, ExitCause, Memory, NodeReport, Platform, Resources, Spec, Wish,
};

use super::*;
use crate::books::AppRecord;
use crate::*;
use store::Store;

/// The manager's defaults, and what `settings` say in the words of its settings file.
fn rules(settings: &str) -> Rules {
    let settings: serde_json::Value = serde_json::from_str(&format!("{{{settings}}}")).unwrap();
    let seconds = |value: &serde_json::Value, default| Duration::from_secs(value.as_u64().unwrap_or(default));
    let queues = settings.get("queues").cloned().unwrap_or(serde_json::json!({"default": {}}));
    let root = QueueConfig { queues: serde_json::from_value(queues).unwrap(), ..QueueConfig::default() };
    let preemption = &settings["preemption"];
    Rules {
        heartbeat: Duration::from_secs(30),
        start: seconds(&settings["startTimeout"], 300),
        blocked: Duration::from_secs(60),
        pod_prefix: None,
        namespace_only: false,
        queues: root.policies().unwrap(),
        teams: serde_json::from_value(settings["teams"].clone()).unwrap_or_default(),
        max_queued: settings["maxQueued"].as_u64().unwrap_or(10_000) as u32,
        placement: serde_json::from_value(settings["placement"].clone()).unwrap_or_default(),
        preempt_after: (preemption["enabled"] != false).then(|| seconds(&preemption["after"], 5)),
        notice: Duration::from_secs(10),
        stall: seconds(&settings["stallTimeout"], 120),
        placeholders: 0,
    }
}

/// The fields that make [`World::submit`] take a driver for one outside the cluster.
const OUTSIDE: &str = r#""driver": {"cpu": 0, "memory": 0}"#;

struct World {
    cluster: Cluster,
    now: Time,
    store: Store,
    /// The epoch under which `cluster` was restored.
    epoch: u64,
    /// What the launcher has been told since somebody last looked.
    actions: Vec<Action>,
    demand: Option<Vec<Placeholder>>,
    wishes: u64,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn node(number: usize) -> NodeName {
    format!("n{number}").parse().unwrap()
}

fn exited(code: i32) -> Exit {
    Exit { code: Some(code), ..Exit::new(ExitCause::Exited, format!("exited with code {code}")) }
}

fn report_of(name: &NodeName, cores: u64) -> NodeReport {
    NodeReport {
        identity: name.to_string(),
        host: name.to_string(),
        manager_host: None,
        agent_url: String::new(),
        keeper_port: Some(1),
        keeper_key: None,
        kept: Vec::new(),
        platform: Platform::current(),
        capacity: Resources::new(Cpu::cores(cores), Memory::mebibytes(1 << 20)),
        labels: BTreeMap::new(),
        limits_enforced: true,
        short_of_disk: false,
        containers: Vec::new(),
        ended: Vec::new(),
        leaving: false,
        wait: false,
    }
}

fn submission(fields: &str) -> Submission {
    let mut spec = Spec::from_json(format!("{{{fields}}}").as_bytes()).unwrap();
    spec.driver.cpu.get_or_insert(Cpu::cores(1));
    let external = spec.driver_resources().is_zero();
    Submission { spec, external, ..Submission::default() }
}

impl World {
    /// Nodes `n0`, `n1`, … with these many cores, and memory to spare.
    fn of(nodes: &[u64]) -> Self {
        Self::with(nodes, "")
    }

    fn with(nodes: &[u64], settings: &str) -> Self {
        let cluster = Cluster::restore(rules(settings), Snapshot::default(), Time(0));
        let (store, actions, demand) = Default::default();
        let mut world = Self { cluster, now: Time(0), store, epoch: 0, actions, demand, wishes: 0 };
        nodes.iter().enumerate().for_each(|(number, cores)| world.report(number, *cores));
        world
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Cluster, Time) -> T) -> T {
        let before: Vec<_> = self.books.queues().named().map(|queue| queue.account.used.size.clone()).collect();
        let outcome = event(&mut self.cluster, self.now);
        let effects = self.cluster.advance(self.now);
        self.store.commit(self.epoch, &self.cluster, effects.changed).unwrap();
        self.actions.extend(effects.actions);
        self.demand = effects.demand.or(self.demand.take());
        self.check_stored();
        self.check_books(&before);
        outcome
    }

    /// A new leader takes the lease and reads the store. Returns the cluster that the last one had in memory.
    fn take_over(&mut self) -> Cluster {
        self.store.epoch += 1;
        self.epoch = self.store.epoch;
        let restored = self.store.restore(self.rules.clone(), self.now);
        let stale = std::mem::replace(&mut self.cluster, restored);
        self.step(|_, _| ());
        stale
    }

    fn restart(&mut self) {
        self.take_over();
    }

    /// Lets time pass, in which only the nodes that `speak` and their claimed containers are heard.
    fn wait_hearing(&mut self, seconds: u64, speaks: impl Fn(&NodeName) -> bool) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.step(|cluster, now| {
                let speaking = cluster.nodes().filter(|(name, _)| speaks(name));
                for (name, node) in Vec::from_iter(speaking.map(|(name, node)| (name.clone(), node.clone()))) {
                    let NodeRecord { capacity, labels, .. } = node.record;
                    cluster.at(now).report_node(&name, NodeReport { capacity, labels, ..report_of(&name, 0) }).unwrap();
                }
                let heard = cluster.apps().flat_map(App::live).filter(|c| c.is_claimed() && speaks(&c.node));
                for id in heard.map(|container| container.id).collect::<Vec<_>>() {
                    cluster.at(now).heartbeat(id, None).unwrap();
                }
            });
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.wait_hearing(seconds, |_| true);
    }

    fn report(&mut self, number: usize, cores: u64) {
        self.step(|cluster, now| cluster.at(now).report_node(&node(number), report_of(&node(number), cores))).unwrap();
    }

    /// Submits a driver of one core, and whatever else `fields` say.
    fn submit(&mut self, fields: &str) -> AppId {
        self.try_submit(fields).unwrap()
    }

    fn try_submit(&mut self, fields: &str) -> Result<AppId, Refusal> {
        self.step(|cluster, now| cluster.at(now).submit(submission(fields)))
    }

    fn start(&mut self, id: ContainerId) {
        self.step(|cluster, now| {
            cluster.at(now).claim(id, "nonce".into()).and_then(|()| cluster.at(now).heartbeat(id, Some(1)))
        })
        .unwrap();
    }

    /// Submits an application whose driver starts and asks for executors, which start as far as they are granted.
    fn run(&mut self, fields: &str, executors: u32) -> AppId {
        let id = self.submit(fields);
        self.start(self.driver(id));
        self.want(id, executors);
        self.executors(id).into_iter().for_each(|executor| self.start(executor));
        id
    }

    fn want(&mut self, id: AppId, count: u32) {
        self.send(id, Wish { groups: vec![ExecutorGroup { count, ..ExecutorGroup::default() }], ..Wish::default() });
    }

    fn send(&mut self, id: AppId, wish: Wish) {
        self.wishes += 1;
        let (driver, wish) = (self.driver(id), Wish { sequence: self.wishes, ..wish });
        self.step(|cluster, now| cluster.at(now).wish(driver, wish)).unwrap();
    }

    fn end(&mut self, id: ContainerId, code: i32) {
        self.step(|cluster, now| cluster.at(now).end_container(id, exited(code), Death::Confirmed));
    }

    /// The driver exits with 0, and its executors do as they are told.
    fn finish(&mut self, id: AppId) {
        self.end(self.driver(id), 0);
        self.executors(id).into_iter().for_each(|executor| self.end(executor, 143));
    }

    /// Lets time pass, in which every container starts, and every driver gives back at once what has notice.
    fn cooperate(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.wait(1);
            let live: Vec<_> =
                self.apps().flat_map(App::live).map(|c| (c.id, c.is_leaving(), c.is_claimed())).collect();
            for (id, is_leaving, is_claimed) in live {
                match () {
                    () if is_leaving => self.end(id, 0),
                    () if !is_claimed && self.live_container(id).is_ok() => self.start(id),
                    () => {}
                }
            }
        }
    }

    fn preempted(&self) -> usize {
        self.apps().flat_map(App::containers).filter(|container| container.notice.is_some()).count()
    }

    fn cores(&self, id: AppId) -> u64 {
        self.books[id].booked().size.cpu.0 / 1000
    }

    fn driver(&self, id: AppId) -> ContainerId {
        self.books[id].driver().unwrap().id
    }

    fn executors(&self, id: AppId) -> Vec<ContainerId> {
        self.books[id].live_executors().map(|executor| executor.id).collect()
    }

    fn state(&self, id: AppId) -> AppState {
        self.books[id].state()
    }

    #[track_caller]
    fn assert_is(&self, id: AppId, state: AppState, reason: &str) {
        self.check_views();
        let shown = self.show_app(&self.books[id], self.now);
        assert!(shown.state == state && shown.reason.as_deref().unwrap_or_default().contains(reason), "{shown:#?}");
    }
}
