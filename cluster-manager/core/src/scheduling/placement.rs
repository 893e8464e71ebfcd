//! Choosing nodes, from the first few that a pool's index offers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stokehold_protocol::{ExecutorGroup, NodeName, Resources, Role};

use super::{Placement, PoolId};
use crate::cluster::{App, Cluster};

/// Which room a question is about.
#[derive(Clone, Copy)]
pub enum Room {
    /// What is free now, and not held for anybody.
    Free,
    /// What would be free if no application ran.
    Whole,
}

/// The nodes of a driver and of its minimum executors.
pub struct Gang {
    /// None for a driver outside the cluster.
    pub driver: Option<NodeName>,
    pub executors: Vec<NodeName>,
}

impl Cluster {
    pub(in crate::cluster) fn room_on(&self, name: &NodeName, room: Room) -> Resources {
        match room {
            Room::Free => self.nodes[name].free(),
            Room::Whole => self.nodes[name].capacity(),
        }
    }

    /// The nodes of a pool that have room for `size`, best first.
    pub(in crate::cluster) fn fitting<'a>(
        &'a self,
        pool: PoolId,
        size: &Resources,
        room: Room,
    ) -> impl Iterator<Item = &'a NodeName> + use<'a> {
        self.pools.fitting(pool, size, room, self.rules.placement)
    }

    pub(super) fn has_room(&self, name: &NodeName, pool: PoolId, size: &Resources) -> bool {
        self.nodes.get(name).is_some_and(|node| node.listing.is_in(pool) && node.free().holds(size))
    }

    /// A node for one executor: a preferred one, else the best that nothing speaks against, else any.
    pub(super) fn place(
        &self,
        app: &App,
        pool: PoolId,
        size: &Resources,
        group: Option<&ExecutorGroup>,
    ) -> Option<NodeName> {
        let mut preferred = group.iter().flat_map(|group| &group.preferred_nodes);
        let found = preferred.find(|name| !app.shuns(name, group) && self.has_room(name, pool, size));
        let found = found.or_else(|| self.fitting(pool, size, Room::Free).find(|name| !app.shuns(name, group)));
        found.or_else(|| self.fitting(pool, size, Room::Free).next()).cloned()
    }

    /// Nodes for a driver and all its minimum executors, or nothing.
    ///
    /// A gang that can fit at all is found: one node more than it has executors leaves room wherever the driver goes,
    /// and among as many for the driver, one displaces none.
    pub(in crate::cluster) fn place_gang(&self, app: &App, room: Room) -> Option<Gang> {
        let (driver_size, size) = (app.size(Role::Driver), app.size(Role::Executor));
        let (wanted, pool) = (u64::from(app.spec().executors.reserved()), app.pool(Role::Executor));
        let enough = wanted as usize + 1 + app.shunned.len();
        let hosts: Vec<_> = self.fitting(pool, &size, room).take(enough).collect();
        let vacancies = hosts.iter().map(|name| self.room_on(name, room).count_of(&size)).fold(0, u64::saturating_add);
        let spare = vacancies.checked_sub(wanted)?;
        let displaced = |name: &NodeName| {
            let (room, is_host) = (self.room_on(name, room), self.nodes[name].listing.is_in(pool));
            if is_host { room.count_of(&size) - (&room - &driver_size).count_of(&size) } else { 0 }
        };
        let drivers = self.fitting(app.pool(Role::Driver), &driver_size, room).take(enough + 1);
        let driver = drivers
            .filter(|name| hosts.len() == enough || displaced(name) <= spare)
            .min_by_key(|name| (app.shuns(name, None), displaced(name)))
            .filter(|_| !app.is_external());
        if driver.is_none() && !app.is_external() {
            return None;
        }

        // A higher rank goes first: with `Spread` the most vacancies, with `Pack` the index's own order.
        let rank = |at: usize, left: u64| {
            let roominess = if self.rules.placement == Placement::Spread { left } else { 0 };
            (left > 0, !app.shuns(hosts[at], None), roominess, Reverse(at), left)
        };
        let vacancies = |name: &NodeName| match self.room_on(name, room) {
            room if Some(name) == driver => (room - &driver_size).count_of(&size),
            room => room.count_of(&size),
        };
        let mut ranked: BinaryHeap<_> = hosts.iter().enumerate().map(|(at, name)| rank(at, vacancies(name))).collect();
        let mut executors = Vec::new();
        for _ in 0..wanted {
            let mut best = ranked.peek_mut()?;
            let (.., Reverse(at), left) = *best;
            *best = rank(at, left.checked_sub(1)?);
            executors.push(hosts[at].clone());
        }
        Some(Gang { driver: driver.cloned(), executors })
    }

    /// Whether a queued application would be admitted to an idle cluster.
    pub(in crate::cluster) fn could_ever_admit(&self, app: &App) -> bool {
        self.queues.capped(app.seat.queue, |_| app.minimum()).is_none() && self.place_gang(app, Room::Whole).is_some()
    }
}
