//! The driver: from a submitted job to its results.
//!
//! The `DagScheduler` and the `TaskScheduler` decide, and touch no socket, clock, lock or file. The event loop feeds
//! them and carries out what they ask for.

mod dag;
mod event_loop;
mod job_waiter;
mod map_outputs;
mod result_getter;
mod stage;
mod task;
mod task_scheduler;
#[cfg(test)]
mod tests;

pub(crate) use dag::JobSubmitted;
pub(crate) use event_loop::{Driver, Event, Events};
pub(crate) use job_waiter::JobWaiter;
pub(crate) use task::{
    ResultTask, ShuffleMapTask, StatusUpdate, TaskDescription, TaskFailure, TaskKind, TaskOutput, TaskResult,
};
pub(crate) use task_scheduler::{ExecutorLoss, Launch, WorkerOffer};
