//! What runs a job: the driver's thread, executors, blocks, memory and the network. It moves bytes, and knows nothing
//! of record types or closures.
//!
//! An [`Engine`] gives the bytes their meaning. On the driver it describes its work as a lineage, and runs [`Jobs`] on
//! that. On an executor it is called once for each task, with a [`TaskHandle`]. `tests/bytes.rs` is a small engine.
//!
//! This crate is a part of `stokehold`, and its Rust API may change in any release.

mod backend;
mod block;
mod driver;
mod events;
mod executable;
mod executor;
mod failure;
mod memory;
mod net;
mod report;
mod settings;
mod task;

pub use block::{Chunk, Framer, Spool, SpoolWriter, Verifier};
pub use driver::{Driver, JobWaiter, Jobs, confirm_attempt};
pub use executable::{code_address, code_offset};
pub use failure::{TaskResult, catch_panic};
pub use memory::{Reservation, SpillFile};
pub use report::Progress;
pub use settings::chosen_budget;
pub use task::{Broadcasts, CacheWriter, CachedPartition, ChunkReader, Engine, Selection, TASK_STACK, TaskHandle};
