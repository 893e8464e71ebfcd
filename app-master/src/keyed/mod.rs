//! The operators that shuffle, and those that keep a shuffle's partitioning. A family per file.

mod bounds;
mod combine;
mod group;
mod input;
mod join;
mod merge_join;
mod pairs;
mod partitioner;
mod partitioning;
mod repartition;
mod route;
mod sets;
mod sort;

use partitioner::{HashPartitioner, Partitioner};
pub(crate) use partitioning::Partitioning;

/// What the crate exports from here.
pub(crate) mod api {
    pub use super::partitioner::{HashPartitioner, Partitioner, RangePartitioner};
}
