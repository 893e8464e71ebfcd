//! What the driver knows of a map task's output. Its size follows the sections that hold records, not the reducers.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::blocks::BlockLocation;
use crate::ids::TaskId;

#[derive(Default)]
pub struct BlockSummary {
    pub size: u64,
    pub records: u64,
    /// Equal for two blocks with the same records in the same places, whichever tasks wrote them.
    pub digest: u64,
    /// The sections that have records, in order.
    pub occupied: Vec<u32>,
}

/// A common key whose records a map task has set apart, in a section that follows those of the reducers. The reducer's
/// own section has the ones that came before the task noticed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HotKey {
    pub reducer: usize,
    pub hash: u64,
    pub records: u64,
}

/// Where one map task's output is, and what is in it.
#[derive(Debug, Serialize, Deserialize)]
pub struct MapStatus {
    pub location: BlockLocation,
    pub task: TaskId,
    pub size: u64,
    pub records: u64,
    /// Covers which records went to which reducer, in which order.
    pub digest: u64,
    /// In the order of their sections.
    pub hot_keys: Vec<HotKey>,
    occupied: Occupied,
}

/// The sections that have records, in whichever form is smaller.
#[derive(Debug, Serialize, Deserialize)]
enum Occupied {
    Listed(Vec<u32>),
    Bits(Bytes),
}

impl MapStatus {
    pub fn new(location: BlockLocation, task: TaskId, block: BlockSummary, hot_keys: Vec<HotKey>) -> Self {
        let BlockSummary { size, records, digest, occupied } = block;
        let bytes = occupied.last().map_or(0, |last| *last as usize / 8 + 1);
        let occupied = if size_of_val(&*occupied) < bytes {
            Occupied::Listed(occupied)
        } else {
            let mut bits = vec![0; bytes];
            occupied.iter().for_each(|section| bits[*section as usize / 8] |= 1 << (section % 8));
            Occupied::Bits(bits.into())
        };
        Self { location, task, size, records, digest, hot_keys, occupied }
    }

    /// How many sections with records come before this one, or `None` if it has none itself.
    pub fn rank_of(&self, section: usize) -> Option<usize> {
        match &self.occupied {
            Occupied::Listed(sections) => sections.binary_search(&(section as u32)).ok(),
            Occupied::Bits(bits) => {
                let (own, bit) = (bits.get(section / 8)?, 1 << (section % 8));
                (own & bit != 0).then(|| ones(&bits[..section / 8]) + ones(&[own & (bit - 1)]))
            }
        }
    }

    /// The sections that have records, in order.
    pub fn sections(&self) -> impl Iterator<Item = usize> {
        let (listed, bits): (&[u32], &[u8]) = match &self.occupied {
            Occupied::Listed(sections) => (sections, &[]),
            Occupied::Bits(bits) => (&[], bits),
        };
        let set = (0..8 * bits.len()).filter(|section| bits[section / 8] >> (section % 8) & 1 == 1);
        listed.iter().map(|&section| section as usize).chain(set)
    }

    /// Whether most reducers have nothing here, so that asking for each would be a waste.
    pub fn is_sparse(&self) -> bool {
        matches!(self.occupied, Occupied::Listed(_))
    }
}

fn ones(bits: &[u8]) -> usize {
    let (words, rest) = bits.as_chunks();
    let words = words.iter().map(|&word| u64::from_ne_bytes(word).count_ones());
    words.chain(rest.iter().map(|byte| byte.count_ones())).sum::<u32>() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_know_each_sections_rank() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (one_in, is_sparse) in [(1, false), (3, false), (200, true)] {
            let occupied = Vec::from_iter((0..3000).filter(|_| rng.u32(..one_in) == 0));
            let location = BlockLocation { executor: Default::default(), address: None };
            let block = BlockSummary { occupied: occupied.clone(), ..BlockSummary::default() };
            let status = MapStatus::new(location, TaskId(0), block, Vec::new());
            assert_eq!(status.is_sparse(), is_sparse);
            assert!(status.sections().eq(occupied.iter().map(|&section| section as usize)));
            assert!((0..3100).all(|section| status.rank_of(section) == occupied.binary_search(&(section as u32)).ok()));
        }
    }
}
