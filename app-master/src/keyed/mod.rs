//! The operators that shuffle, and those that keep a shuffle's partitioning. A family per file.

mod bounds;
mod combine;
mod group;
mod join;
mod merge_join;
mod pairs;
mod partitioner;
mod repartition;
mod sets;
mod sort;
mod target;

pub use partitioner::{HashPartitioner, Partitioner, RangePartitioner};
