//! Numbers stages in the order in which they can run.
//!
//! A job is planned from its last stage back to its sources, so a stage exists before its parents do. Their numbers are
//! therefore set aside before it takes its own.

use std::collections::HashMap;
use std::sync::Arc;

use crate::ids::{ShuffleId, StageId};
use crate::lineage::Node;
use crate::plan::ShuffleInput;

#[derive(Default)]
pub(super) struct Numbering {
    next: StageId,
    /// For stages that the current event is about to add.
    set_aside: HashMap<ShuffleId, StageId>,
}

impl Numbering {
    pub fn take_next(&mut self) -> StageId {
        let id = self.next;
        self.next.0 += 1;
        id
    }

    pub fn take_for(&mut self, shuffle: ShuffleId) -> StageId {
        self.set_aside.remove(&shuffle).unwrap_or_else(|| self.take_next())
    }

    /// Sets numbers aside for the stages that write these shuffles, and for their ancestors. `unwritten` gives the
    /// shuffles that need a new stage before a node can be computed.
    pub fn set_aside(&mut self, mut shuffles: Vec<ShuffleInput>, unwritten: impl Fn(&Arc<Node>) -> Vec<ShuffleInput>) {
        let mut found = HashMap::new();
        while let Some(ShuffleInput { shuffle, map_side, .. }) = shuffles.pop() {
            if !self.set_aside.contains_key(&shuffle.id) && !found.contains_key(&shuffle.id) {
                let parents = unwritten(&map_side);
                found.insert(shuffle.id, (map_side.id, Vec::from_iter(parents.iter().map(|parent| parent.shuffle.id))));
                shuffles.extend(parents);
            }
        }
        // An RDD is made after its parents, so in this order each parent's depth is known before it is needed.
        let mut found = Vec::from_iter(found);
        found.sort_unstable_by_key(|(_, (rdd, _))| *rdd);
        let mut depths = HashMap::<ShuffleId, usize>::new();
        for (shuffle, (_, parents)) in found {
            let deepest = parents.iter().filter_map(|parent| depths.get(parent)).max();
            depths.insert(shuffle, deepest.map_or(0, |depth| depth + 1));
        }
        let mut order = Vec::from_iter(depths.into_iter().map(|(shuffle, depth)| (depth, shuffle)));
        order.sort_unstable();
        for (_, shuffle) in order {
            let id = self.take_next();
            self.set_aside.insert(shuffle, id);
        }
    }

    /// Gives up the numbers of stages that were never added, because their job failed as it was planned.
    pub fn forget_unused(&mut self) {
        self.set_aside.clear();
    }
}
