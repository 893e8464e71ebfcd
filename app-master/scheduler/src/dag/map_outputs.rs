//! Which map outputs exist, and where.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::portions::Division;
use crate::blocks::{Keeper, OutputId};
use crate::ids::{Epoch, ExecutorId, ShuffleId};
use crate::lineage::Node;
use crate::map_status::MapStatus;
use crate::plan::ShuffleInput;

#[derive(Default)]
pub struct MapOutputTracker {
    shuffles: BTreeMap<ShuffleId, ShuffleOutputs>,
    epoch: Epoch,
    /// The last epoch in which each executor's outputs were dropped.
    lost_in: HashMap<ExecutorId, Epoch>,
    /// Executors that have gone, and who has their remaining outputs now.
    keepers: HashMap<ExecutorId, Keeper>,
    /// Lets the simulation show that it notices a broken epoch check.
    #[cfg(test)]
    pub ignores_epochs: bool,
}

struct ShuffleOutputs {
    /// Until its stage has started, there is no division, and a missing output for each partition.
    division: Option<Arc<Division>>,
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
            division: None,
            maps: vec![MapOutput::default(); maps],
            missing: maps,
            map_side: Arc::downgrade(map_side),
        });
    }

    pub(super) fn division(&self, id: ShuffleId) -> Option<&Arc<Division>> {
        self.shuffles[&id].division.as_ref()
    }

    pub(super) fn divide(&mut self, id: ShuffleId, division: Arc<Division>) {
        let outputs = self.shuffles.get_mut(&id).expect("a shuffle is added before its stage");
        outputs.missing = division.portions.len();
        (outputs.maps, outputs.division) = (vec![MapOutput::default(); outputs.missing], Some(division));
    }

    /// False if no job ever used it.
    pub fn remove_shuffle(&mut self, id: ShuffleId) -> bool {
        self.shuffles.remove(&id).is_some()
    }

    pub fn has_shuffle(&self, id: ShuffleId) -> bool {
        self.shuffles.contains_key(&id)
    }

    pub fn is_complete(&self, id: ShuffleId) -> bool {
        self.shuffles.get(&id).is_some_and(|shuffle| shuffle.missing == 0)
    }

    pub fn missing(&self, id: ShuffleId) -> Vec<usize> {
        let maps = self.shuffles[&id].maps.iter().enumerate();
        maps.filter(|(_, output)| output.status.is_none()).map(|(map, _)| map).collect()
    }

    pub fn statuses(&self, id: ShuffleId) -> impl Iterator<Item = &Arc<MapStatus>> {
        self.shuffles[&id].maps.iter().filter_map(|output| output.status.as_ref())
    }

    /// Records the output of a task that was planned in `epoch`.
    pub(super) fn register(&mut self, id: ShuffleId, map: usize, status: MapStatus, epoch: Epoch) -> Registration {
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

    pub fn outputs_of(&self, executor: ExecutorId) -> impl Iterator<Item = OutputId> {
        self.shuffles.keys().flat_map(move |&shuffle| {
            let own = self.statuses(shuffle).filter(move |status| status.location.executor == executor);
            own.map(move |status| OutputId { shuffle, task: status.task })
        })
    }

    /// Drops all but the `kept` outputs of an executor that has gone. From now on its id stands for `keeper`.
    pub fn keep(&mut self, executor: ExecutorId, keeper: Keeper, kept: &BTreeSet<OutputId>) {
        self.keepers.insert(executor, keeper);
        if self.drop_outputs(|holder, output| holder == executor && !kept.contains(&output)) {
            self.end_epoch([executor]);
        }
    }

    pub fn lose_executor(&mut self, executor: ExecutorId) {
        if !self.keepers.contains_key(&executor) {
            self.fetch_failed(executor, self.epoch);
        }
    }

    /// Drops the executor's outputs, or all that its keeper has, on the word of a task planned in `epoch`. False if
    /// that news is old.
    pub fn fetch_failed(&mut self, source: ExecutorId, epoch: Epoch) -> bool {
        if self.lost_since(source, epoch) {
            return false;
        }
        let mut lost = HashSet::from([source]);
        if let Some(failed) = self.keepers.remove(&source) {
            lost.extend(self.keepers.extract_if(|_, keeper| *keeper == failed).map(|(executor, _)| executor));
        }
        self.drop_outputs(|holder, _| lost.contains(&holder));
        self.end_epoch(lost);
        true
    }

    /// True if there were any.
    fn drop_outputs(&mut self, is_lost: impl Fn(ExecutorId, OutputId) -> bool) -> bool {
        let mut any = false;
        for (&shuffle, outputs) in &mut self.shuffles {
            for MapOutput { status, .. } in &mut outputs.maps {
                if status.take_if(|it| is_lost(it.location.executor, OutputId { shuffle, task: it.task })).is_some() {
                    outputs.missing += 1;
                    any = true;
                }
            }
        }
        any
    }

    fn end_epoch(&mut self, lost: impl IntoIterator<Item = ExecutorId>) {
        self.lost_in.extend(lost.into_iter().map(|executor| (executor, self.epoch)));
        self.epoch.0 += 1;
    }

    fn lost_since(&self, executor: ExecutorId, epoch: Epoch) -> bool {
        #[cfg(test)]
        if self.ignores_epochs {
            return false;
        }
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
        for status in self.statuses(id).filter(|status| status.rank_of(reducer).is_some()) {
            *shares.entry(status.location.executor).or_default() += status.size;
        }
        let total: u64 = shares.values().sum();
        shares.into_iter().find(|&(_, share)| share > total / 2).map(|(executor, _)| executor)
    }
}
