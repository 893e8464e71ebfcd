//! One budget per executor, which running tasks and the cache share, and what lets operators stay within it.

mod budget;
mod gauge;
mod reservation;
mod spill;

pub use budget::{CacheLease, MemoryBudget};
pub use reservation::{Reservation, TaskMemory};
pub use spill::SpillFile;
