//! One budget per executor, which running tasks and the cache share, and what lets operators stay within it.

mod budget;
mod footprint;
mod gauge;
mod reservation;
mod setting;
mod spill;
mod write_behind;

pub(crate) use budget::{CacheLease, MemoryBudget};
pub(crate) use footprint::{heap_size, heap_size_up_to, prefetch_heap};
pub(crate) use reservation::{Reservation, TaskMemory};
pub(crate) use setting::chosen_budget;
pub(crate) use spill::SpillFile;
pub(crate) use write_behind::WriteBehind;
