//! Pools: for each distinct constraint in use, an index of the nodes that meet it.

use std::collections::{BTreeMap, BTreeSet};

use stokehold_protocol::{NodeName, Resources};

use super::constraint::Constraint;
use super::index::Index;
use super::{Node, Register};
use crate::rules::Placement;

/// Which room a question is about.
#[derive(Clone, Copy)]
pub enum Room {
    /// What is free now, and not held for anybody.
    Free,
    /// What would be free if no application ran.
    Whole,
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
    pub pools: BTreeSet<PoolId>,
    /// One for each [`Room`].
    rooms: [Resources; 2],
}

#[derive(Default)]
pub struct Pools {
    pools: BTreeMap<PoolId, Pool>,
    last_number: u64,
    /// The capacity of all the nodes that take containers.
    pub capacity: Resources,
    pub placement: Placement,
}

impl Pools {
    pub fn constraint(&self, pool: PoolId) -> &Constraint {
        &self.pools[&pool].constraint
    }

    /// The nodes of a pool that have room for `size`, best first.
    pub fn fitting<'a>(
        &'a self,
        id: PoolId,
        size: &Resources,
        room: Room,
    ) -> impl Iterator<Item = &'a NodeName> + use<'a> {
        self.pools[&id].indexes[room as usize].fitting(size, self.placement)
    }

    /// All the nodes of a pool, those with the most free CPU first.
    pub fn roomiest(&self, id: PoolId) -> impl Iterator<Item = &NodeName> {
        self.pools[&id].indexes[Room::Free as usize].fitting(&Resources::default(), Placement::Spread)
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
            if before.pools.contains(id) {
                pool.indexes.iter_mut().zip(&before.rooms).for_each(|(index, room)| index.remove(number, room));
            }
            enrol(*id, pool, name, node);
        }
    }

    pub fn find(&self, constraint: &Constraint) -> Option<PoolId> {
        self.pools.iter().find(|(_, pool)| pool.constraint == *constraint).map(|(id, _)| *id)
    }

    pub fn ensure(&mut self, constraint: Constraint, nodes: &mut Register<NodeName, Node>) -> PoolId {
        self.find(&constraint).unwrap_or_else(|| {
            let (id, mut pool) = (PoolId(self.next_number()), Pool { constraint, indexes: Default::default() });
            nodes.edit_all(|name, node| enrol(id, &mut pool, name, node));
            self.pools.insert(id, pool);
            id
        })
    }

    pub fn retain(&mut self, used: &BTreeSet<PoolId>, nodes: &mut Register<NodeName, Node>) {
        self.pools.retain(|id, _| used.contains(id));
        nodes.edit_all(|_, node| node.listing.pools.retain(|id| used.contains(id)));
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
