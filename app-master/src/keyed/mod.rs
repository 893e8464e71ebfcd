//! The operators that shuffle, and those that keep a shuffle's partitioning. A family per file.

mod combine;
mod partitioning;

pub(crate) use partitioning::Partitioning;

/// What the crate exports from here.
pub(crate) mod api {}
