//! Moving records from map tasks to reducers, and sorting and combining them within the memory budget. A map task's
//! output is one block with a section per reducer.

mod by_hash;
mod combiner;
mod map_side;
mod merge;
mod order;
mod run;
mod shelves;
mod sorter;
mod table;

pub(crate) use by_hash::{SortedByHash, find_key, least_hash, too_large};
pub(crate) use combiner::{Table, combine, merging_table, table};
pub(crate) use map_side::{KeyRule, MapSide, deal, scatter, write_shuffle};
pub(crate) use order::{ByComparator, ByHash, Natural, SortOrder, fixed_hash, partition_by_hash};
pub(crate) use shelves::{Shelves, new_shelves, small_shelves};
pub(crate) use sorter::{sort, sorted};
