//! What one task computes: a partition, several small ones, or a share of a large one.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::ids::RddId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Portion {
    pub partitions: Range<usize>,
    pub share: Option<Box<JoinShare>>,
}

impl Portion {
    pub fn whole(partitions: Range<usize>) -> Self {
        Self { partitions, share: None }
    }
}

/// A run of the rows of one partition of a join. The rows are in the order of their keys' hashes, so the shares of a
/// partition give, one after another, exactly what one task would.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinShare {
    pub join: RddId,
    /// Its place among the shares of its partition.
    pub number: usize,
    pub hashes: RangeInclusive<u64>,
    /// Set if `hashes` is one hot key, which other shares have too.
    pub cut: Option<Cut>,
}

/// Which of a hot key's records a share joins with all those of the other input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// The join's input that is cut: 0 or 1.
    pub input: usize,
    pub maps: Range<usize>,
    /// That input has at least so many records with the key, in all its map outputs.
    pub records: u64,
}

/// Whether shipped code may be given a share in place of a partition.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sharing {
    /// It could tell the difference.
    #[default]
    Never,
    /// What it makes of the shares, one after another, is what it makes of their partition.
    Blind,
    /// It is a join, which makes the shares. It can cut each input whose unmatched partners it drops.
    Join { can_cut: [bool; 2] },
}
