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

use std::ops::Deref;

use stokehold_protocol::{
    AppState, Cpu, ExecutorGroup, Exit, ExitCause, Memory, NodeReport, Platform, Resources, Spec, Wish,
};

use super::*;

fn rules(settings: &str) -> Rules {
    serde_json::from_str::<crate::Config>(&format!("{{{settings}}}")).unwrap().rules().unwrap()
}

/// The fields that make [`World::submit`] take a driver for one outside the cluster.
const OUTSIDE: &str = r#""driver": {"cpu": 0, "memory": 0}"#;

struct World {
    cluster: Cluster,
    now: Time,
    stored_apps: BTreeMap<AppId, (Submission, AppRecord, BTreeMap<ContainerId, Container>)>,
    stored_nodes: BTreeMap<NodeName, NodeRecord>,
    stored_meters: BTreeMap<String, Meter>,
    /// What the launcher has been told since somebody last looked.
    actions: Vec<Action>,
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

impl World {
    /// Nodes `n0`, `n1`, … with these many cores, and memory to spare.
    fn of(nodes: &[u64]) -> Self {
        Self::with(nodes, "")
    }

    fn with(nodes: &[u64], settings: &str) -> Self {
        let cluster = Cluster::restore(rules(settings), Snapshot::default(), Time(0));
        let (stored_apps, stored_nodes, stored_meters, actions) = Default::default();
        let mut world = Self { cluster, now: Time(0), stored_apps, stored_nodes, stored_meters, actions, wishes: 0 };
        nodes.iter().enumerate().for_each(|(number, cores)| world.report(number, *cores));
        world
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Cluster, Time) -> T) -> T {
        let before: Vec<_> = self.queues.named().map(|queue| queue.account.used.size.clone()).collect();
        let outcome = event(&mut self.cluster, self.now);
        let effects = self.cluster.advance(self.now);
        for app in effects.apps.iter().map(|id| &self.cluster.apps[id]) {
            let new = || ((*app.submission).clone(), AppRecord::default(), BTreeMap::new());
            self.stored_apps.entry(app.id).or_insert_with(new).1 = app.record.clone();
        }
        for id in effects.containers {
            let stored = &mut self.stored_apps.get_mut(&id.app).unwrap().2;
            stored.remove(&id);
            stored.extend(self.cluster.container(id).map(|container| (id, container.clone())));
        }
        for name in effects.nodes {
            match self.cluster.node(&name) {
                Some(node) => self.stored_nodes.insert(name, node.record.clone()),
                None => self.stored_nodes.remove(&name),
            };
        }
        let meters =
            effects.queues.iter().map(|id| (self.cluster.queue(*id).name.clone(), self.cluster.queue(*id).meter));
        self.stored_meters.extend(meters);
        self.actions.extend(effects.actions);
        self.check_books(&before);
        outcome
    }

    fn restart(&mut self) {
        let apps = self.stored_apps.clone().into_iter();
        let (ended, apps): (Vec<_>, _) = apps
            .map(|(id, (submission, record, all))| App::new(id, submission, record, all.into_values().collect()))
            .partition(|app| app.state().is_final());
        let (nodes, meters) =
            (self.stored_nodes.clone().into_iter().collect(), self.stored_meters.clone().into_iter().collect());
        self.cluster =
            Cluster::restore(self.rules.clone(), Snapshot { last_app: self.last_app, apps, nodes, meters }, self.now);
        self.cluster.apps.extend(ended.into_iter().map(|app| (app.id, app)));
        self.step(|_, _| ());
    }

    /// Lets time pass, in which only the nodes that `speak` and their claimed containers are heard.
    fn wait_hearing(&mut self, seconds: u64, speaks: impl Fn(&NodeName) -> bool) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.step(|cluster, now| {
                for (name, node) in cluster.nodes.clone().into_iter().filter(|(name, _)| speaks(name)) {
                    let NodeRecord { capacity, labels, .. } = node.record;
                    cluster.report_node(&name, NodeReport { capacity, labels, ..report_of(&name, 0) }, now).unwrap();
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
        self.try_submit(fields).unwrap()
    }

    fn try_submit(&mut self, fields: &str) -> Result<AppId, Refusal> {
        let mut spec = Spec::from_json(format!("{{{fields}}}").as_bytes()).unwrap();
        spec.driver.cpu.get_or_insert(Cpu::cores(1));
        let external = spec.driver_resources().is_zero();
        let submission = Submission { spec, platform: None, owner: String::new(), idempotency_key: None, external };
        self.step(|cluster, now| cluster.submit(submission, now))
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
        self.apps[&id].booked().size.cpu.0 / 1000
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
        self.check_views();
        let shown = self.show_app(&self.apps[&id], self.now);
        assert!(shown.state == state && shown.reason.as_deref().unwrap_or_default().contains(reason), "{shown:#?}");
    }
}
