//! Which map outputs exist, and where.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use crate::ids::{Epoch, ExecutorId, ShuffleId};
use crate::plan::{Node, ShuffleInput};
use crate::shuffle::MapStatus;

#[derive(Default)]
pub(super) struct MapOutputTracker {
    shuffles: HashMap<ShuffleId, ShuffleOutputs>,
    epoch: Epoch,
    /// The last epoch in which each executor's outputs were dropped.
    lost_in: HashMap<ExecutorId, Epoch>,
}

struct ShuffleOutputs {
    maps: Vec<MapOutput>,
    missing: usize,
    map_side: Weak<Node>,
}

#[derive(Clone, Default)]
struct MapOutput {
    status: Option<Arc<MapStatus>>,
    /// Outlives the output, so that a rerun can be compared with it.
    digest: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Registration {
    Ignored,
    Recorded,
    /// Recorded, but unlike the output that it replaces: whatever was computed from that one is void.
    Changed,
}

impl MapOutputTracker {
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn add_shuffle(&mut self, ShuffleInput { shuffle, map_side, .. }: &ShuffleInput) {
        let maps = map_side.partition_count();
        self.shuffles.entry(shuffle.id).or_insert_with(|| ShuffleOutputs {
            maps: vec![MapOutput::default(); maps],
            missing: maps,
            map_side: Arc::downgrade(map_side),
        });
    }

    /// False if no job ever used it.
    pub fn remove_shuffle(&mut self, id: ShuffleId) -> bool {
        self.shuffles.remove(&id).is_some()
    }

    pub fn is_complete(&self, id: ShuffleId) -> bool {
        self.shuffles[&id].missing == 0
    }

    pub fn missing(&self, id: ShuffleId) -> Vec<usize> {
        let maps = self.shuffles[&id].maps.iter().enumerate();
        maps.filter(|(_, output)| output.status.is_none()).map(|(map, _)| map).collect()
    }

    pub fn statuses(&self, id: ShuffleId) -> impl Iterator<Item = &Arc<MapStatus>> {
        self.shuffles[&id].maps.iter().filter_map(|output| output.status.as_ref())
    }

    /// Records the output of a task that was planned in `epoch`.
    pub fn register(&mut self, id: ShuffleId, map: usize, status: MapStatus, epoch: Epoch) -> Registration {
        let stale = self.lost_since(status.location.executor, epoch);
        let Some(outputs) = self.shuffles.get_mut(&id) else { return Registration::Ignored };
        let output = &mut outputs.maps[map];
        if stale || output.status.is_some() {
            return Registration::Ignored;
        }
        let changed = output.digest.replace(status.digest).is_some_and(|digest| digest != status.digest);
        output.status = Some(Arc::new(status));
        outputs.missing -= 1;
        if changed { Registration::Changed } else { Registration::Recorded }
    }

    /// Drops the executor's outputs on the word of a task planned in `epoch`, unless that news is old.
    pub fn lose_executor(&mut self, executor: ExecutorId, epoch: Epoch) {
        if self.lost_since(executor, epoch) {
            return;
        }
        self.lost_in.insert(executor, self.epoch);
        self.epoch.0 += 1;
        for outputs in self.shuffles.values_mut() {
            for output in &mut outputs.maps {
                let lost = output.status.take_if(|status| status.location.executor == executor);
                outputs.missing += usize::from(lost.is_some());
            }
        }
    }

    fn lost_since(&self, executor: ExecutorId, epoch: Epoch) -> bool {
        self.lost_in.get(&executor).is_some_and(|&lost| epoch <= lost)
    }

    pub fn map_sides(&self) -> impl Iterator<Item = Arc<Node>> {
        self.shuffles.values().filter_map(|outputs| outputs.map_side.upgrade())
    }

    /// Forgets the outputs and the digests of each shuffle whose map side is `void`.
    pub fn void(&mut self, void: impl Fn(&Node) -> bool) {
        for outputs in self.shuffles.values_mut().filter(|it| it.map_side.upgrade().is_some_and(|node| void(&node))) {
            outputs.maps.fill(MapOutput::default());
            outputs.missing = outputs.maps.len();
        }
    }

    /// The executor with over half of a reducer's input, going by the size of each map's whole output.
    pub fn preferred_executor(&self, id: ShuffleId, reducer: usize) -> Option<ExecutorId> {
        // With more maps than this, input is spread too evenly to be worth the search.
        const MAX_MAPS: usize = 256;
        if self.shuffles[&id].maps.len() > MAX_MAPS {
            return None;
        }
        let mut shares = BTreeMap::<_, u64>::new();
        for status in self.statuses(id).filter(|status| status.has_records_for(reducer)) {
            *shares.entry(status.location.executor).or_default() += status.size;
        }
        let total: u64 = shares.values().sum();
        shares.into_iter().find(|&(_, share)| share > total / 2).map(|(executor, _)| executor)
    }
}
