//! Choosing nodes: filter to those that can run the application, then rank them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stokehold_protocol::{NodeName, Resources};

use super::{App, Cluster, Node};

/// Which room a question is about.
#[derive(Clone, Copy)]
pub enum Room {
    /// What is free now.
    Free,
    /// What would be free if nothing ran.
    Whole,
}

impl Room {
    fn of(self, node: &Node) -> Resources {
        match self {
            Self::Free => node.free(),
            Self::Whole => node.record.capacity,
        }
    }
}

/// The nodes of a driver and of its minimum executors.
pub struct Gang {
    pub driver: NodeName,
    pub executors: Vec<NodeName>,
}

impl Cluster {
    /// The nodes that could run `app`, with their room.
    pub(super) fn candidates(&self, app: &App, room: Room) -> impl Iterator<Item = (&NodeName, Resources)> {
        let platform = app.submission.platform.as_ref();
        let suits = move |node: &Node| !node.record.lost && platform.is_none_or(|own| *own == node.record.platform);
        self.nodes.iter().filter(move |(_, node)| suits(node)).map(move |(name, node)| (name, room.of(node)))
    }

    /// A node for one executor: a preferred one if it fits, else the one with the most room.
    pub(super) fn place(&self, app: &App, size: Resources, preferred: &[NodeName]) -> Option<NodeName> {
        let fitting = self.candidates(app, Room::Free).filter(|(_, room)| room.holds(size));
        let best = fitting.min_by_key(|(name, room)| Reverse((preferred.contains(name), room.count_of(size))));
        best.map(|(name, _)| name.clone())
    }

    /// Nodes for a driver and all its minimum executors, or nothing.
    ///
    /// The driver goes where it displaces the fewest executors, so a gang that can fit at all is found.
    pub(super) fn place_gang(&self, app: &App, room: Room) -> Option<Gang> {
        let (driver_size, size) = (app.spec().driver_resources(), app.spec().executor_resources());
        let fitting = self.candidates(app, room).filter(|(_, room)| room.holds(driver_size));
        let (driver, _) = fitting.min_by_key(|(_, room)| {
            (room.count_of(size) - (*room - driver_size).count_of(size), Reverse(room.count_of(driver_size)))
        })?;

        let left = |name: &NodeName, room: Resources| if name == driver { room - driver_size } else { room };
        let mut vacancies: BinaryHeap<_> =
            self.candidates(app, room).map(|(name, room)| (left(name, room).count_of(size), Reverse(name))).collect();
        let mut executors = Vec::new();
        for _ in 0..app.spec().executors.reserved() {
            let mut roomiest = vacancies.peek_mut().filter(|top| top.0 > 0)?;
            roomiest.0 -= 1;
            executors.push(roomiest.1.0.clone());
        }
        Some(Gang { driver: driver.clone(), executors })
    }

    /// Whether some node could hold a container of this size if it ran nothing else.
    pub(super) fn could_ever_hold(&self, app: &App, size: Resources) -> bool {
        self.candidates(app, Room::Whole).any(|(_, room)| room.holds(size))
    }
}
