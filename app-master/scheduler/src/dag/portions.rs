//! Divides a stage's partitions among tasks, going by the size of their input.
//!
//! A stage is divided once, for its first attempt. So a task that runs again computes the same portion, and its digest
//! can be compared.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use super::map_outputs::MapOutputTracker;
use crate::ids::{RddId, ShuffleId};
use crate::lineage::{Shipped, Split};
use crate::plan::{Pipeline, SharedJoin};
use crate::portion::{Cut, JoinShare, Portion};
use crate::settings::Limits;

/// Small input may still take long to compute, so each slot keeps this many tasks to even out.
const TASKS_PER_SLOT: usize = 16;
/// What an application with no maximum is taken to have.
const UNLIMITED_SLOTS: usize = 64;

#[derive(Clone, Copy)]
pub struct Sizing {
    /// Partitions are not bundled into fewer tasks.
    pub least_tasks: usize,
    /// The most input that a bundle gets.
    pub bundle_bytes: u64,
    /// A hot key is not cut finer.
    pub least_share_records: u64,
}

impl Default for Sizing {
    fn default() -> Self {
        Self { least_tasks: TASKS_PER_SLOT * UNLIMITED_SLOTS, bundle_bytes: 1 << 20, least_share_records: 8192 }
    }
}

impl Sizing {
    pub fn within(limits: Limits) -> Self {
        let slots = limits.max.unwrap_or(limits.min) as usize * limits.slots_per_executor;
        let slots = slots.max(if limits.max.is_some() { 4 } else { UNLIMITED_SLOTS });
        Self { least_tasks: TASKS_PER_SLOT * slots, ..Self::default() }
    }
}

pub(super) struct Division {
    /// In the order of their records.
    pub portions: Vec<Portion>,
    /// The join, if some portions are shares of it.
    pub shared: Option<RddId>,
}

impl Division {
    pub fn of(
        partitions: Range<usize>,
        pipeline: &Pipeline,
        consumer: &Shipped,
        outputs: &MapOutputTracker,
        sizing: Sizing,
    ) -> Self {
        let join = pipeline.shared_join(consumer);
        let mut cuts = join.as_ref().map(|join| cuts_of(join, outputs, sizing)).unwrap_or_default();
        let shared = join.filter(|_| !cuts.is_empty()).map(|join| join.rdd);
        let longest = partitions.len() / sizing.least_tasks;
        let mut sizes = Sizes { pipeline, outputs, sizing, shuffles: HashMap::new() };
        // What the last portion has room for, if it is a bundle.
        let (mut portions, mut room) = (Vec::<Portion>::new(), None::<u64>);
        for partition in partitions {
            if let Some((join, keys)) = shared.zip(cuts.remove(&partition)) {
                portions.extend(shares(join, partition, keys));
                room = None;
                continue;
            }
            let size = if longest > 1 { sizes.of(partition) } else { None };
            room = room.zip(size).and_then(|(room, size)| room.checked_sub(size));
            match portions.last_mut().filter(|last| room.is_some() && last.partitions.len() < longest) {
                Some(bundle) => bundle.partitions.end += 1,
                None => {
                    portions.push(Portion::whole(partition..partition + 1));
                    room = size.and_then(|size| sizing.bundle_bytes.checked_sub(size));
                }
            }
        }
        Self { portions, shared }
    }
}

/// Estimates the bytes that a partition reads.
struct Sizes<'a> {
    pipeline: &'a Pipeline,
    outputs: &'a MapOutputTracker,
    sizing: Sizing,
    /// By reducer, or `None` for a shuffle that is too large to be worth a closer look.
    shuffles: HashMap<ShuffleId, Option<Vec<u64>>>,
}

impl Sizes<'_> {
    /// `None` if some of its input has no known size.
    fn of(&mut self, partition: usize) -> Option<u64> {
        let mut total = 0;
        for read in self.pipeline.reads(partition) {
            if read.is_source() {
                total += read.split().and_then(|Split { size, .. }| *size)?;
            }
            for shuffle in read.shuffles() {
                let by_reducer = || by_reducer(self.outputs, shuffle, read.partitions(), self.sizing);
                total += self.shuffles.entry(shuffle).or_insert_with(by_reducer).as_ref()?[read.place.partition];
            }
        }
        Some(total)
    }
}

/// Takes the sections of one map output to be equally large.
fn by_reducer(outputs: &MapOutputTracker, shuffle: ShuffleId, reducers: usize, sizing: Sizing) -> Option<Vec<u64>> {
    if outputs.statuses(shuffle).map(|map| map.size).sum::<u64>() / reducers as u64 > sizing.bundle_bytes / 2 {
        return None;
    }
    let mut sizes = vec![0; reducers];
    for map in outputs.statuses(shuffle) {
        let each = map.size / map.sections().count().max(1) as u64;
        map.sections().take_while(|&section| section < reducers).for_each(|reducer| sizes[reducer] += each);
        map.hot_keys.iter().for_each(|key| sizes[key.reducer] += key.records * map.size.div_ceil(map.records));
    }
    Some(sizes)
}

/// The cuts of each key that is worth several tasks, by its partition and its hash.
fn cuts_of(join: &SharedJoin, outputs: &MapOutputTracker, sizing: Sizing) -> BTreeMap<usize, BTreeMap<u64, Vec<Cut>>> {
    let all = join.shuffles.iter().flatten().flat_map(|&shuffle| outputs.statuses(shuffle));
    let half_a_partition = all.map(|map| map.records).sum::<u64>() / (2 * join.partitions as u64);
    let share = half_a_partition.max(sizing.least_share_records);
    let mut found = BTreeMap::<usize, BTreeMap<u64, Vec<Cut>>>::new();
    for input in (0..2).filter(|&input| join.can_cut[input]) {
        let Some(shuffle) = join.shuffles[input] else { continue };
        let mut keys = BTreeMap::<_, Vec<(usize, u64)>>::new();
        for (map, status) in outputs.statuses(shuffle).enumerate() {
            status
                .hot_keys
                .iter()
                .for_each(|key| keys.entry((key.reducer, key.hash)).or_default().push((map, key.records)));
        }
        for ((reducer, hash), by_map) in keys {
            let cuts = cut(input, &by_map, share);
            if cuts.len() > 1 {
                let known = found.entry(reducer).or_default().entry(hash).or_default();
                if known.first().is_none_or(|other| other.records < cuts[0].records) {
                    *known = cuts;
                }
            }
        }
    }
    found
}

/// Ranges that cover all the maps, each with about `share` of the records.
fn cut(input: usize, by_map: &[(usize, u64)], share: u64) -> Vec<Cut> {
    let records: u64 = by_map.iter().map(|(_, records)| records).sum();
    let count = (records + share / 2) / share;
    let (mut starts, mut before) = (vec![0], 0);
    for &(map, own) in by_map {
        if before > 0 && (before + own / 2) * count / records >= starts.len() as u64 {
            starts.push(map);
        }
        before += own;
    }
    starts.push(usize::MAX);
    starts.array_windows().map(|&[start, end]| Cut { input, maps: start..end, records }).collect()
}

/// Each hot key's cuts, with a share for the hashes before, between and after the keys.
fn shares(join: RddId, partition: usize, keys: BTreeMap<u64, Vec<Cut>>) -> impl Iterator<Item = Portion> {
    let (mut shares, mut next) = (Vec::<(RangeInclusive<u64>, _)>::new(), Some(0));
    for (hash, cuts) in keys {
        shares.extend(next.filter(|&next| next < hash).map(|next| (next..=hash - 1, None)));
        shares.extend(cuts.into_iter().map(|cut| (hash..=hash, Some(cut))));
        next = hash.checked_add(1);
    }
    shares.extend(next.map(|next| (next..=u64::MAX, None)));
    shares.into_iter().enumerate().map(move |(number, (hashes, cut))| Portion {
        partitions: partition..partition + 1,
        share: Some(JoinShare { join, number, hashes, cut }.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_are_even_and_cover_every_map() {
        let starts = |records: &[u64], share| {
            let cuts = cut(0, &Vec::from_iter((1..).zip(records.iter().copied())), share);
            assert!(cuts.array_windows().all(|[a, b]| a.maps.end == b.maps.start));
            assert_eq!(cuts.last().unwrap().maps.end, usize::MAX);
            Vec::from_iter(cuts.iter().map(|cut| cut.maps.start))
        };
        assert_eq!(starts(&[10; 6], 20), [0, 3, 5]);
        assert_eq!(starts(&[10; 3], 1), [0, 2, 3]);
        assert_eq!(starts(&[10; 4], 30), [0]);
        assert_eq!(starts(&[1000], 10), [0]);
    }

    #[test]
    fn shares_cover_every_hash_in_order() {
        let one = || vec![Cut { input: 0, maps: 0..usize::MAX, records: 1 }];
        let hashes = |keys: &[u64]| {
            let shares = shares(RddId(0), 0, keys.iter().map(|&hash| (hash, one())).collect());
            Vec::from_iter(shares.map(|portion| portion.share.unwrap().hashes))
        };
        assert_eq!(hashes(&[5, 6, 9]), [0..=4, 5..=5, 6..=6, 7..=8, 9..=9, 10..=u64::MAX]);
        assert_eq!(hashes(&[0, u64::MAX]), [0..=0, 1..=u64::MAX - 1, u64::MAX..=u64::MAX]);
    }
}
