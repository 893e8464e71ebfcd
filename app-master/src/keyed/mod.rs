//! The operators that shuffle, and those that keep a shuffle's partitioning. A family per file.

mod bounds;
mod broadcast_join;
mod combine;
mod count_distinct;
mod group;
mod join;
mod join_inputs;
mod merge_join;
mod pairs;
mod partitioner;
mod repartition;
mod sets;
mod sort;
mod target;

pub use partitioner::{HashPartitioner, Partitioner, RangePartitioner};
