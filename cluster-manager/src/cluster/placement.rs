//! Choosing nodes: filter to those that will have the container, then rank them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stokehold_protocol::{NodeName, Resources, Role};

use super::{App, Cluster, Node};

/// Which room a question is about.
#[derive(Clone, Copy)]
pub enum Room {
    /// What is free now.
    Free,
    /// What would be free if no application ran.
    Whole,
}

impl Room {
    fn of(self, node: &Node) -> Resources {
        match self {
            Self::Free => node.free(),
            Self::Whole => node.capacity(),
        }
    }
}

/// The nodes of a driver and of its minimum executors.
pub struct Gang {
    pub driver: NodeName,
    pub executors: Vec<NodeName>,
}

impl Cluster {
    /// The nodes that would have such a container of `app`, with their room.
    pub(super) fn candidates(&self, app: &App, role: Role, room: Room) -> impl Iterator<Item = (&NodeName, Resources)> {
        let willing = self.nodes.iter().filter(move |(_, node)| node.objection(app, role).is_none());
        willing.map(move |(name, node)| (name, room.of(node)))
    }

    /// A node for one executor: a preferred one if it fits, else the one with the most room.
    pub(super) fn place(&self, app: &App, size: Resources, preferred: &[NodeName]) -> Option<NodeName> {
        let fitting = self.candidates(app, Role::Executor, Room::Free).filter(|(_, room)| room.holds(size));
        let best = fitting
            .min_by_key(|(name, room)| (app.shuns(name), Reverse((preferred.contains(name), room.count_of(size)))));
        best.map(|(name, _)| name.clone())
    }

    /// Nodes for a driver and all its minimum executors, or nothing.
    ///
    /// The driver goes where it displaces the fewest executors, so a gang that can fit at all is found.
    pub(super) fn place_gang(&self, app: &App, room: Room) -> Option<Gang> {
        let (driver_size, size) = (app.spec().driver_resources(), app.spec().executor_resources());
        let wanted = app.spec().executors.reserved();
        let vacancies: u64 = self.candidates(app, Role::Executor, room).map(|(_, room)| room.count_of(size)).sum();
        let spare = vacancies.checked_sub(wanted.into())?;
        let displaced = |name: &NodeName, room: Resources| match self.nodes[name].objection(app, Role::Executor) {
            None => room.count_of(size) - (room - driver_size).count_of(size),
            Some(_) => 0,
        };
        let (driver, _) = self
            .candidates(app, Role::Driver, room)
            .filter(|(name, room)| room.holds(driver_size) && displaced(name, *room) <= spare)
            .min_by_key(|(name, room)| {
                (app.shuns(name), displaced(name, *room), Reverse(room.count_of(driver_size)))
            })?;

        let left = |name: &NodeName, room: Resources| if name == driver { room - driver_size } else { room };
        let vacancies = self.candidates(app, Role::Executor, room).map(|(name, room)| (left(name, room), name));
        let mut vacancies: BinaryHeap<_> = vacancies.map(|(room, name)| (room.count_of(size), Reverse(name))).collect();
        let mut executors = Vec::new();
        for _ in 0..wanted {
            let mut roomiest = vacancies.peek_mut()?;
            roomiest.0 -= 1;
            executors.push(roomiest.1.0.clone());
        }
        Some(Gang { driver: driver.clone(), executors })
    }

    /// Whether some node could hold a container of this size if it ran no other.
    pub(super) fn could_ever_hold(&self, app: &App, role: Role, size: Resources) -> bool {
        self.candidates(app, role, Room::Whole).any(|(_, room)| room.holds(size))
    }
}
