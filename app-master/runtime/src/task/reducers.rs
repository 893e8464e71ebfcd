//! Finds a reducer's sections in the map outputs, at a cost that follows those that have records.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use stokehold_scheduler::{BlockId, BlockLocation, MapStatus, ShuffleId};

use crate::block::SectionId;

/// Narrows the reading of a reducer's records.
#[derive(Clone)]
pub struct Selection {
    pub maps: Range<usize>,
    /// Hot keys with other hashes are left out. The reducer's own sections may still hold any hash.
    pub hashes: RangeInclusive<u64>,
}

impl Selection {
    pub const ALL: Self = Self { maps: 0..usize::MAX, hashes: 0..=u64::MAX };
}

/// Which map outputs of one shuffle to ask for each reducer.
pub(super) struct ReducerIndex {
    /// Those to ask for every reducer.
    dense: Vec<u32>,
    /// The reducers of the others, each with its map, in order.
    sparse: Vec<(u32, u32)>,
    reducers: usize,
}

impl ReducerIndex {
    pub fn new(maps: &[Arc<MapStatus>], reducers: usize) -> Self {
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for (map, status) in (0..).zip(maps) {
            if status.is_sparse() {
                let hot = status.hot_keys.iter().map(|key| key.reducer);
                sparse.extend(status.sections().chain(hot).map(|reducer| (reducer as u32, map)));
            } else if status.sections().next().is_some() {
                dense.push(map);
            }
        }
        sparse.sort_unstable();
        sparse.dedup();
        Self { dense, sparse, reducers }
    }

    /// In the order of the maps, so that each key's records keep their order.
    pub fn sections<'a>(
        &self,
        shuffle: ShuffleId,
        maps: &'a [Arc<MapStatus>],
        reducer: usize,
        selection: &Selection,
    ) -> Vec<(&'a BlockLocation, SectionId)> {
        let listed = &self.sparse[self.sparse.partition_point(|entry| (entry.0 as usize) < reducer)..];
        let listed = listed.iter().take_while(|entry| entry.0 as usize == reducer).map(|entry| &entry.1);
        let mut asked = Vec::from_iter(self.dense.iter().chain(listed).map(|&map| map as usize));
        asked.sort();
        let mut sections = Vec::new();
        for status in asked.into_iter().filter(|map| selection.maps.contains(map)).map(|map| &maps[map]) {
            let hot = (self.reducers..).zip(&status.hot_keys);
            let hot = hot.filter(|(_, key)| key.reducer == reducer && selection.hashes.contains(&key.hash));
            for number in std::iter::once(reducer).chain(hot.map(|(number, _)| number)) {
                let block = BlockId::MapOutput(shuffle, status.task);
                sections
                    .extend(status.rank_of(number).map(|rank| (&status.location, SectionId { block, number, rank })));
            }
        }
        sections
    }
}
