//! The sums on nodes, applications and queues. Whatever books or frees room does it through here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{AppId, ContainerId, ExecutorGroup, NodeName, Resources, Role, Usage};

use super::{Load, Need, Seat};
use crate::cluster::application::Rank;
use crate::cluster::{Action, App, Cluster, Container, Node, Time, Timer};

/// What an application, or a whole queue, holds and has coming.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Account {
    /// Live containers and reservations.
    pub used: Load,
    /// The part of that which has notice or is stopping.
    pub leaving: Load,
    /// Minimum executors that have no room.
    pub owed: Load,
    /// Room that preemption is freeing for it.
    pub promised: Load,
    pub queued: u32,
    pub running: u32,
}

impl Account {
    pub fn of(app: &App) -> Self {
        let promised =
            app.seat.promise.iter().flat_map(|promise| &promise.slots).map(|(_, size)| Load::one(size)).sum();
        Self {
            used: app.booked(),
            leaving: app.leaving().clone(),
            owed: Load::of(&app.size(Role::Executor), app.shortfall() as u64),
            promised,
            queued: app.is_queued().into(),
            running: (!app.is_queued() && !app.state().is_final()).into(),
        }
    }

    /// What it will hold once everything under way has happened.
    pub fn outlook(&self) -> Load {
        &self.used + &self.promised - &self.leaving
    }

    pub fn replace(&mut self, old: &Self, new: &Self) {
        let swap = |sum: &mut Load, old: &Load, new: &Load| {
            if old != new {
                *sum = std::mem::take(sum) - old + new;
            }
        };
        swap(&mut self.used, &old.used, &new.used);
        swap(&mut self.leaving, &old.leaving, &new.leaving);
        swap(&mut self.owed, &old.owed, &new.owed);
        swap(&mut self.promised, &old.promised, &new.promised);
        self.queued = self.queued - old.queued + new.queued;
        self.running = self.running - old.running + new.running;
    }
}

/// Usage up to the last change in what is held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meter {
    core_milliseconds: u64,
    mebibyte_milliseconds: u64,
    until: Time,
}

impl Meter {
    fn tick(&mut self, held: &Resources, now: Time) {
        let over = |amount: u64, unit: u128| (u128::from(amount) * now.since(self.until).as_millis() / unit) as u64;
        *self = Self {
            core_milliseconds: self.core_milliseconds.saturating_add(over(held.cpu.0, 1000)),
            mebibyte_milliseconds: self.mebibyte_milliseconds.saturating_add(over(held.memory.0, 1 << 20)),
            until: now.max(self.until),
        };
    }

    pub fn read(mut self, held: &Resources, now: Time) -> Usage {
        self.tick(held, now);
        let memory_gib_seconds = (self.mebibyte_milliseconds / 1024) as f64 / 1000.0;
        Usage { core_seconds: self.core_milliseconds as f64 / 1000.0, memory_gib_seconds }
    }
}

impl Cluster {
    /// Takes in an application that is new or restored.
    pub(in crate::cluster) fn seat(&mut self, mut app: App, now: Time) {
        app.seat.queue = self.queues.ensure(app.queue_name());
        for container in app.live() {
            self.enter_on_node(container);
        }
        let (id, size) = (app.id, app.size(Role::Executor));
        for name in &app.record.reserved {
            self.rebook(name, |node| node.reserve(id, &size));
        }
        // Its meters already count from when it got this room.
        app.seat.posted.used = app.booked();
        self.queues.along_path(app.seat.queue, |_, queue| queue.account.used += &app.seat.posted.used);
        self.apps.insert(id, app);
        self.assign_pools(id);
        self.post(id, now);
    }

    pub(in crate::cluster) fn note_change(&mut self, id: AppId) {
        self.agenda.stale.insert(id);
    }

    pub(in crate::cluster) fn post_all(&mut self, now: Time) {
        while let Some(id) = self.agenda.stale.first().copied() {
            self.post(id, now);
        }
    }

    /// Brings an application's queues up to date with it, and puts it in the lines in which it belongs.
    pub(super) fn post(&mut self, id: AppId, now: Time) {
        self.agenda.stale.remove(&id);
        let Some(app) = self.apps.get_mut(&id) else { return };
        let (account, need, rank) = (Account::of(app), app.need(), app.rank());
        let old = std::mem::replace(&mut app.seat.posted, account);
        let (new, is_metered) = (&app.seat.posted, old.used != app.seat.posted.used);
        if is_metered {
            app.record.meter.tick(&old.used.size, now);
        }
        self.queues.along_path(app.seat.queue, |id, queue| {
            if is_metered && queue.parent.is_some() {
                queue.meter.tick(&queue.account.used.size, now);
                self.effects.queues.insert(id);
            }
            queue.account.replace(&old, new);
        });
        let list = |line: &mut BTreeSet<Rank>, belongs| if belongs { line.insert(rank) } else { line.remove(&rank) };
        let queue = &mut self.queues[app.seat.queue];
        list(&mut queue.hungry, need == Some(Need::Growth) || app.is_hungry());
        if app.seat.waiting.map(|(need, _)| need) != need {
            app.seat.waiting = need.map(|need| (need, now));
            list(&mut queue.line, need == Some(Need::Admission));
            list(&mut self.agenda.owed, need == Some(Need::Refill));
            self.agenda.parked.remove(&rank);
        }
    }

    /// Has the next pass look again at what was parked.
    pub(in crate::cluster) fn reconsider(&mut self) {
        self.agenda.epoch += 1;
        self.needs_pass = true;
        for rank in std::mem::take(&mut self.agenda.parked) {
            self.queues[self.apps[&rank.1].seat.queue].line.insert(rank);
        }
    }

    /// For changes that are not stored.
    pub(super) fn seat_mut(&mut self, id: AppId) -> &mut Seat {
        &mut self.apps.get_mut(&id).expect("an application is forgotten only after its end").seat
    }

    /// Changes a node's sums.
    pub(super) fn rebook(&mut self, name: &NodeName, change: impl FnOnce(&mut Node)) {
        // A promise may outlive its node.
        let Some(node) = self.nodes.get_mut(name) else { return };
        let was_vacating = !node.leaving.is_zero();
        change(node);
        match (was_vacating, !node.leaving.is_zero()) {
            (false, true) => drop(self.agenda.vacating.insert(name.clone())),
            (true, false) => drop(self.agenda.vacating.remove(name)),
            _ => {}
        }
        self.pools.update(name, node);
    }

    fn enter_on_node(&mut self, container: &Container) {
        if !container.external {
            self.rebook(&container.node, |node| node.enter(container));
        }
    }

    /// Changes a live container in a way that bears on the sums, without having it stored.
    pub(super) fn retally(&mut self, id: ContainerId, change: impl FnOnce(&mut Container)) {
        self.note_change(id.app);
        let app = self.apps.get_mut(&id.app).expect("an application is forgotten only after its end");
        let (size, was_leaving) = app.container(id).map(|c| (c.resources.clone(), c.is_leaving())).unwrap_or_default();
        let container = app.retally(id, change);
        let (name, is_leaving, has_ended) = (container.node.clone(), container.is_leaving(), container.exit.is_some());
        self.rebook(&name, |node| {
            if was_leaving {
                node.leaving -= &size;
            }
            if has_ended {
                node.booked -= size;
                node.residents.remove(&id);
            } else if is_leaving {
                node.leaving += size;
            }
        });
    }

    /// Moves a live container's booking to another node.
    pub(in crate::cluster) fn relocate(&mut self, id: ContainerId, to: &NodeName) {
        let container = self.container_mut(id);
        let from = std::mem::replace(&mut container.node, to.clone());
        let container = container.clone();
        self.rebook(&from, |node| node.leave(&container));
        self.enter_on_node(&container);
    }

    /// Gives a live container notice, stops it or ends it.
    pub(in crate::cluster) fn alter(&mut self, id: ContainerId, change: impl FnOnce(&mut Container)) {
        self.retally(id, change);
        self.container_mut(id);
        self.needs_pass = true;
    }

    pub(super) fn start_container(
        &mut self,
        app: AppId,
        node: NodeName,
        size: Resources,
        group: Option<ExecutorGroup>,
        now: Time,
    ) {
        let own = &self.apps[&app];
        let (padding, leeway) = (&size - own.program_size(group.as_ref()), self.leeway(own));
        let container =
            Container { padding, leeway, ..Container::new(own.next_container_id(), node, size, group, now) };
        let id = container.id;
        self.enter_on_node(&container);
        self.app_mut(app).add(container);
        self.effects.containers.insert(id);
        self.effects.actions.push(Action::Launch(id));
        self.timers.set(Timer::ContainerSilent(id), now + self.rules.start);
    }

    pub(super) fn reserve(&mut self, id: AppId, name: NodeName) {
        let size = self.apps[&id].size(Role::Executor);
        self.rebook(&name, |node| node.reserve(id, &size));
        self.app_mut(id).record.reserved.push(name);
    }

    /// Gives up one reservation on a node.
    pub(super) fn unreserve(&mut self, id: AppId, name: &NodeName) {
        let app = self.app_mut(id);
        if let Some(at) = app.record.reserved.iter().rposition(|reserved| reserved == name) {
            app.record.reserved.remove(at);
            let size = app.size(Role::Executor);
            self.rebook(name, |node| node.unreserve(id, &size));
        }
    }

    pub(in crate::cluster) fn release_reservations(&mut self, id: AppId, which: impl Fn(&NodeName) -> bool) {
        for name in self.apps[&id].record.reserved.clone().iter().rev().filter(|name| which(name)) {
            self.unreserve(id, name);
        }
        self.needs_pass = true;
    }
}
