//! The state machine on a virtual clock. After every step its books are checked, and what it asked to have stored is
//! kept, so that a restart at any point is one call.

mod failures;
mod pods;
mod scheduling;
mod simulation;

use std::ops::Deref;

use stokehold_protocol::{
    AppState, Cpu, ExecutorGroup, Exit, ExitCause, Memory, NodeReport, Platform, Resources, Spec, Wish,
};

use super::*;

const RULES: Rules = Rules {
    heartbeat: Duration::from_secs(30),
    start: Duration::from_secs(300),
    blocked: Duration::from_secs(60),
    pod_prefix: None,
};

struct World {
    cluster: Cluster,
    now: Time,
    stored_apps: BTreeMap<AppId, (Submission, AppRecord, BTreeMap<ContainerId, Container>)>,
    stored_nodes: BTreeMap<NodeName, NodeRecord>,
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
        platform: Platform::current(),
        capacity: Resources { cpu: Cpu::cores(cores), memory: Memory::mebibytes(1 << 20) },
        labels: BTreeMap::new(),
        limits_enforced: true,
        containers: Vec::new(),
        ended: Vec::new(),
        leaving: false,
        wait: false,
    }
}

impl World {
    /// Nodes `n0`, `n1`, … with these many cores, and memory to spare.
    fn of(nodes: &[u64]) -> Self {
        let cluster = Cluster::restore(RULES, Snapshot::default(), Time(0));
        let mut world =
            Self { cluster, now: Time(0), stored_apps: BTreeMap::new(), stored_nodes: BTreeMap::new(), wishes: 0 };
        nodes.iter().enumerate().for_each(|(number, cores)| world.report(number, *cores));
        world
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Cluster, Time) -> T) -> T {
        let outcome = event(&mut self.cluster, self.now);
        let effects = self.cluster.advance(self.now);
        for app in effects.apps.iter().map(|id| &self.cluster.apps[id]) {
            let new = || ((*app.submission).clone(), AppRecord::default(), BTreeMap::new());
            self.stored_apps.entry(app.id).or_insert_with(new).1 = app.record.clone();
        }
        for id in effects.containers {
            self.stored_apps.get_mut(&id.app).unwrap().2.insert(id, self.cluster.container(id).unwrap().clone());
        }
        for name in effects.nodes {
            match self.cluster.node(&name) {
                Some(node) => self.stored_nodes.insert(name, node.record.clone()),
                None => self.stored_nodes.remove(&name),
            };
        }
        self.check_books();
        outcome
    }

    fn check_books(&self) {
        for (name, node) in self.nodes() {
            let live = || self.apps().flat_map(App::live).filter(|container| container.node == *name);
            let reserved = |app: &App| {
                app.spec().executor_resources().times(app.record.reserved.iter().filter(|n| *n == name).count() as u64)
            };
            let held = live().map(|container| container.resources).chain(self.apps().map(reserved)).sum();
            assert_eq!((node.booked, node.containers as usize), (held, live().count()), "{name}");
            assert!(node.tenancy.is_some() || node.capacity().holds(node.booked), "{name} is overbooked");
            assert_eq!(self.stored_nodes[name], node.record);
        }
        for app in self.apps() {
            let (_, record, containers) = &self.stored_apps[&app.id];
            assert!(*record == app.record && app.containers().eq(containers.values()), "{} is not stored", app.id);
            if app.is_queued() || app.state().is_final() {
                assert_eq!(app.booked(), Resources::default(), "{}", app.id);
            }
            assert!(!app.is_queued() || self.show_app(app).reason.is_some(), "{} waits in silence", app.id);
        }
    }

    fn restart(&mut self) {
        let apps = self.stored_apps.clone().into_iter();
        let (ended, apps): (Vec<_>, _) = apps
            .map(|(id, (submission, record, all))| App::new(id, submission, record, all.into_values().collect()))
            .partition(|app| app.state().is_final());
        let nodes = self.stored_nodes.clone().into_iter().collect();
        self.cluster =
            Cluster::restore(self.rules.clone(), Snapshot { last_app: self.last_app, apps, nodes }, self.now);
        self.cluster.apps.extend(ended.into_iter().map(|app| (app.id, app)));
        self.step(|_, _| ());
    }

    /// Lets time pass, in which only the nodes that `speak` and their claimed containers are heard.
    fn wait_hearing(&mut self, seconds: u64, speaks: impl Fn(&NodeName) -> bool) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.step(|cluster, now| {
                let nodes = cluster.nodes().filter(|(name, _)| speaks(name));
                for (name, cores) in
                    nodes.map(|(name, n)| (name.clone(), n.record.capacity.cpu.slots())).collect::<Vec<_>>()
                {
                    cluster.report_node(&name, report_of(&name, cores), now).unwrap();
                }
                let heard = cluster.apps().flat_map(App::live).filter(|c| c.is_claimed() && speaks(&c.node));
                for id in heard.map(|container| container.id).collect::<Vec<_>>() {
                    cluster.heartbeat(id, None, now).unwrap();
                }
            });
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.wait_hearing(seconds, |_| true);
    }

    fn report(&mut self, number: usize, cores: u64) {
        self.step(|cluster, now| cluster.report_node(&node(number), report_of(&node(number), cores), now)).unwrap();
    }

    /// Submits a driver of one core, and whatever else `fields` say.
    fn submit(&mut self, fields: &str) -> AppId {
        let mut spec = Spec::from_json(format!("{{{fields}}}").as_bytes()).unwrap();
        spec.driver.cpu.get_or_insert(Cpu::cores(1));
        self.step(|cluster, now| cluster.submit(Submission { spec, platform: None, idempotency_key: None }, now))
            .unwrap()
    }

    fn start(&mut self, id: ContainerId) {
        self.step(|cluster, now| {
            cluster.claim(id, "nonce".into(), now).and_then(|()| cluster.heartbeat(id, Some(1), now))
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
        self.step(|cluster, now| cluster.wish(driver, wish, now)).unwrap();
    }

    fn end(&mut self, id: ContainerId, code: i32) {
        self.step(|cluster, now| cluster.end_container(id, exited(code), Death::Confirmed, now));
    }

    /// The driver exits with 0, and its executors do as they are told.
    fn finish(&mut self, id: AppId) {
        self.end(self.driver(id), 0);
        self.executors(id).into_iter().for_each(|executor| self.end(executor, 143));
    }

    fn driver(&self, id: AppId) -> ContainerId {
        self.apps[&id].driver().unwrap().id
    }

    fn executors(&self, id: AppId) -> Vec<ContainerId> {
        self.apps[&id].live_executors().map(|executor| executor.id).collect()
    }

    fn state(&self, id: AppId) -> AppState {
        self.apps[&id].state()
    }

    #[track_caller]
    fn assert_is(&self, id: AppId, state: AppState, reason: &str) {
        let shown = self.show_app(&self.apps[&id]);
        assert!(shown.state == state && shown.reason.as_deref().unwrap_or_default().contains(reason), "{shown:#?}");
    }
}
