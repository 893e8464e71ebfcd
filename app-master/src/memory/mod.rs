//! One budget per executor, which running tasks and the cache share, and what lets operators stay within it.

mod budget;
mod footprint;
mod gauge;
mod reservation;
mod setting;

pub(crate) use budget::{CacheLease, MemoryBudget};
pub(crate) use footprint::heap_size;
pub(crate) use reservation::TaskMemory;
pub(crate) use setting::chosen_budget;
