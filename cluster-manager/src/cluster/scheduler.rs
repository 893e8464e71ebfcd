//! The scheduling pass: refill guarantees, admit in order, then hand out what is left.

use stokehold_protocol::{AppId, ExecutorGroup, NodeName, Resources};

use super::application::{Phase, Rank};
use super::placement::{Gang, Room};
use super::{Action, App, Cluster, Container, Time, Timer};

impl Cluster {
    pub(super) fn schedule(&mut self, now: Time) {
        let active: Vec<AppId> =
            self.admitted.iter().map(|rank| rank.1).filter(|id| self.apps[id].is_active()).collect();
        for &id in &active {
            self.refill(id);
            self.start_executors(id, Source::Reservations, now);
        }
        if self.first_owed().is_none() {
            self.admit_in_order(now);
        }
        for &id in &active {
            self.start_executors(id, Source::FreeRoom, now);
        }
    }

    /// An admitted application that lacks guaranteed room which others could give back. Nobody new passes it.
    pub(super) fn first_owed(&self) -> Option<&App> {
        let mut admitted = self.admitted.iter().map(|rank| &self.apps[&rank.1]);
        admitted.find(|app| app.shortfall() > 0 && self.place_gang(app, Room::Whole).is_some())
    }

    fn refill(&mut self, id: AppId) {
        let size = self.apps[&id].spec().executor_resources();
        for _ in 0..self.apps[&id].shortfall() {
            let Some(node) = self.place(&self.apps[&id], size, &[]) else { return };
            self.reserve(id, node);
        }
    }

    /// Stops at the first application that must wait for room. One that even an idle cluster could not hold is
    /// parked: it holds nothing and blocks nobody.
    fn admit_in_order(&mut self, now: Time) {
        let mut next = self.queued.first().copied();
        while let Some(rank) = next {
            next = self.queued.range(rank..).nth(1).copied();
            let app = &self.apps[&rank.1];
            if self.timers.is_set(&Timer::LaunchBackoff(app.id)) {
                continue;
            }
            match self.place_gang(app, Room::Free) {
                Some(gang) => self.admit(rank, gang, now),
                None if self.place_gang(app, Room::Whole).is_some() => return,
                None => {}
            }
        }
    }

    fn admit(&mut self, rank: Rank, gang: Gang, now: Time) {
        let id = rank.1;
        self.queued.remove(&rank);
        self.admitted.insert(rank);
        let app = self.app_mut(id);
        app.record.phase = Phase::Admitted;
        app.record.started_at.get_or_insert(now);
        app.record.driver = Some(app.next_container_id().index);
        let (size, deadline) = (app.spec().driver_resources(), app.deadline());
        if let Some(deadline) = deadline {
            self.timers.set(Timer::AppTimeout(id), deadline);
        }
        self.start_container(id, gang.driver, size, None, now);
        gang.executors.into_iter().for_each(|node| self.reserve(id, node));
    }

    fn start_executors(&mut self, id: AppId, source: Source, now: Time) {
        if self.timers.is_set(&Timer::LaunchBackoff(id)) {
            return;
        }
        for at in 0..self.apps[&id].record.groups.len() {
            let app = &self.apps[&id];
            let group = &app.record.groups[at];
            let (missing, size) = (app.missing(group), app.size_of(group));
            for _ in 0..missing {
                let node = match source {
                    Source::Reservations => self.trade_reservation(id, at, size),
                    Source::FreeRoom => {
                        let app = &self.apps[&id];
                        self.place(app, size, &app.record.groups[at].preferred_nodes)
                    }
                };
                let Some(node) = node else { break };
                let group = self.apps[&id].record.groups[at].clone();
                self.start_container(id, node, size, Some(group), now);
            }
        }
    }

    /// Gives up one reservation for a node that holds `size`, or keeps it if there is none.
    fn trade_reservation(&mut self, id: AppId, group: usize, size: Resources) -> Option<NodeName> {
        let app = &self.apps[&id];
        let (reserved, reserved_size) = (app.record.reserved.last()?.clone(), app.spec().executor_resources());
        self.node_mut(&reserved).release(reserved_size, 0);
        let app = &self.apps[&id];
        let node = match app.record.groups[group].preferred_nodes.as_slice() {
            [] => self.place(app, size, std::slice::from_ref(&reserved)),
            preferred => self.place(app, size, preferred),
        };
        match node {
            Some(_) => drop(self.app_mut(id).record.reserved.pop()),
            None => self.node_mut(&reserved).book(reserved_size, 0),
        }
        node
    }

    fn start_container(
        &mut self,
        app: AppId,
        node: NodeName,
        size: Resources,
        group: Option<ExecutorGroup>,
        now: Time,
    ) {
        self.node_mut(&node).book(size, 1);
        let app = self.app_mut(app);
        let id = app.next_container_id();
        app.add(Container {
            id,
            node,
            resources: size,
            group,
            placed_at: now,
            claim: None,
            pid: None,
            started_at: None,
            hindrance: None,
            stop: None,
            exit: None,
        });
        self.effects.containers.insert(id);
        self.effects.actions.push(Action::Launch(id));
        self.timers.set(Timer::ContainerSilent(id), now + self.rules.start);
    }

    fn reserve(&mut self, id: AppId, node: NodeName) {
        let size = self.apps[&id].spec().executor_resources();
        self.node_mut(&node).book(size, 0);
        self.app_mut(id).record.reserved.push(node);
    }

    pub(super) fn release_reservations(&mut self, id: AppId, mut which: impl FnMut(&NodeName) -> bool) {
        let app = self.app_mut(id);
        let size = app.spec().executor_resources();
        for node in app.record.reserved.extract_if(.., |node| which(node)).collect::<Vec<_>>() {
            self.node_mut(&node).release(size, 0);
        }
        self.needs_pass = true;
    }
}

/// Where an executor's room comes from.
#[derive(Clone, Copy)]
enum Source {
    Reservations,
    FreeRoom,
}
