//! The driver: from a submitted job to its results.
//!
//! The `DagScheduler` and the `TaskScheduler` decide, and touch no socket, clock, lock or file. The event loop feeds
//! them and carries out what they ask for.

mod cached_blocks;
mod dag;
mod departures;
mod driver;
mod event_loop;
mod exclusion;
mod job;
mod job_group;
mod job_waiter;
mod map_outputs;
mod pace;
mod result_getter;
mod stage;
mod task;
mod task_scheduler;
mod task_set_manager;
#[cfg(test)]
mod tests;

pub(crate) use departures::Standing;
pub(crate) use driver::Driver;
pub(crate) use event_loop::{Event, Events};
pub(crate) use exclusion::Host;
pub use job_group::JobGroup;
pub(crate) use job_waiter::{JobWaiter, Jobs};
pub(crate) use task::{
    Delivery, ResultTask, ShuffleMapTask, StatusUpdate, TaskDescription, TaskFailure, TaskKind, TaskOutput, TaskResult,
};
pub(crate) use task_scheduler::{ExecutorLoss, Launch, WorkerOffer};
