//! Pools: for each distinct constraint in use, an index of the nodes that meet it.

use std::collections::{BTreeMap, BTreeSet};

use stokehold_protocol::{AppId, Cpu, Memory, NodeName, Platform, Resources, Role, Toleration};

use super::index::Index;
use super::{Placement, Room};
use crate::cluster::{App, Cluster, Node};

/// What a container asks of its node, beside CPU and memory.
#[derive(Debug, Clone, PartialEq)]
pub struct Constraint {
    pub platform: Option<Platform>,
    pub selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    /// All of a container's size that the index does not know of.
    pub extras: Resources,
}

impl Constraint {
    fn of(app: &App, role: Role, size: Resources) -> Self {
        let (wishes, platform) = (app.spec().of(role), app.submission.platform.clone());
        let (selector, tolerations) = (wishes.node_selector.clone(), wishes.tolerations.clone());
        Self { platform, selector, tolerations, extras: Resources { cpu: Cpu(0), memory: Memory(0), ..size } }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(u64);

struct Pool {
    constraint: Constraint,
    /// One for each [`Room`]. A node is in it only while that room has the disk and the extended resources.
    indexes: [Index; 2],
}

impl Pool {
    fn list(&mut self, name: &NodeName, listing: &Listing, room: usize) {
        let room_left = &listing.rooms[room];
        if room_left.holds(&self.constraint.extras) {
            self.indexes[room].insert(listing.number, name, room_left);
        }
    }
}

/// How a node stands in the indexes.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    number: u64,
    pools: BTreeSet<PoolId>,
    /// One for each [`Room`].
    rooms: [Resources; 2],
}

impl Listing {
    pub fn is_in(&self, pool: PoolId) -> bool {
        self.pools.contains(&pool)
    }
}

#[derive(Default)]
pub struct Pools {
    pools: BTreeMap<PoolId, Pool>,
    last_number: u64,
    /// The capacity of all the nodes that take containers.
    pub capacity: Resources,
}

impl Pools {
    pub fn constraint(&self, pool: PoolId) -> &Constraint {
        &self.pools[&pool].constraint
    }

    pub fn fitting<'a>(
        &'a self,
        pool: PoolId,
        size: &Resources,
        room: Room,
        order: Placement,
    ) -> impl Iterator<Item = &'a NodeName> + use<'a> {
        self.pools[&pool].indexes[room as usize].fitting(size, order)
    }

    /// Follows a change in a node's free room.
    pub fn update(&mut self, name: &NodeName, node: &mut Node) {
        let (free, listing) = (node.free(), &mut node.listing);
        let before = std::mem::replace(&mut listing.rooms[Room::Free as usize], free);
        if before != listing.rooms[Room::Free as usize] {
            for pool in &listing.pools {
                let pool = self.pools.get_mut(pool).expect("a pool leaves its nodes when it goes");
                pool.indexes[Room::Free as usize].remove(listing.number, &before);
                pool.list(name, listing, Room::Free as usize);
            }
        }
    }

    /// Follows any other change in a node.
    pub fn relist(&mut self, name: &NodeName, node: &mut Node) {
        let before = std::mem::take(&mut node.listing);
        let number = if before.number == 0 { self.next_number() } else { before.number };
        let capacity = if node.closure().is_none() { node.capacity() } else { Resources::default() };
        self.capacity = &self.capacity - &before.rooms[Room::Whole as usize] + &capacity;
        node.listing = Listing { number, pools: BTreeSet::new(), rooms: [node.free(), capacity] };
        for (id, pool) in &mut self.pools {
            if before.is_in(*id) {
                pool.indexes.iter_mut().zip(&before.rooms).for_each(|(index, room)| index.remove(number, room));
            }
            enrol(*id, pool, name, node);
        }
    }

    fn find(&self, constraint: &Constraint) -> Option<PoolId> {
        self.pools.iter().find(|(_, pool)| pool.constraint == *constraint).map(|(id, _)| *id)
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

fn enrol(id: PoolId, pool: &mut Pool, name: &NodeName, node: &mut Node) {
    if node.objection(&pool.constraint).is_none() {
        node.listing.pools.insert(id);
        (0..pool.indexes.len()).for_each(|room| pool.list(name, &node.listing, room));
    }
}

impl Cluster {
    /// Gives an application a pool for its driver, for its executors and for each of its groups.
    pub(in crate::cluster) fn assign_pools(&mut self, id: AppId) {
        let app = &self.apps[&id];
        let own = [Role::Driver, Role::Executor].map(|role| Constraint::of(app, role, app.size(role)));
        let groups = app.record.groups.iter().map(|group| Constraint::of(app, Role::Executor, app.size_of(group)));
        let constraints: Vec<_> = own.into_iter().chain(groups).collect();
        if constraints.iter().any(|constraint| self.pools.find(constraint).is_none()) {
            self.drop_unused_pools();
        }
        let mut pools: Vec<_> = constraints.into_iter().map(|constraint| self.pool_for(constraint)).collect();
        let seat = self.seat_mut(id);
        (seat.group_pools, seat.driver_pool, seat.executor_pool) = (pools.split_off(2), pools[0], pools[1]);
    }

    fn pool_for(&mut self, constraint: Constraint) -> PoolId {
        self.pools.find(&constraint).unwrap_or_else(|| {
            let (id, mut pool) = (PoolId(self.pools.next_number()), Pool { constraint, indexes: Default::default() });
            self.nodes.iter_mut().for_each(|(name, node)| enrol(id, &mut pool, name, node));
            self.pools.pools.insert(id, pool);
            id
        })
    }

    fn drop_unused_pools(&mut self) {
        let seats = self.apps.values().map(|app| &app.seat);
        let used: BTreeSet<_> =
            seats.flat_map(|seat| seat.group_pools.iter().chain([&seat.driver_pool, &seat.executor_pool])).collect();
        self.pools.pools.retain(|id, _| used.contains(id));
        self.nodes.values_mut().for_each(|node| node.listing.pools.retain(|id| used.contains(id)));
    }
}
