//! The driver's decisions: which stages a job needs, which task runs where, and how many executors to ask for.
//!
//! Everything here is a state machine that is handed the time, and touches no socket, clock, thread or file. The
//! [`EventLoop`] joins them, and acts through an [`Environment`]. The code in a plan is only bytes to it.
//!
//! This crate is a part of `stokehold`, and its Rust API may change in any release.

mod allocation;
mod blocks;
mod contributions;
mod dag;
mod departures;
mod error;
mod event_loop;
mod executors;
mod ids;
mod ledger;
mod lineage;
mod listener;
mod map_status;
mod messages;
mod plan;
mod portion;
mod sequencer;
mod settings;
mod task;
mod tasks;
#[cfg(test)]
mod tests;
mod variables;

pub use allocation::{Allocation, Verdict, executor_id};
pub use blocks::{BlockId, BlockLocation, CacheNews, Keeper, OutputId, StorageLevel, authority};
pub use contributions::{Contribution, Contributions, Origin};
pub use dag::{JobSubmitted, Round};
pub use error::{Error, Result};
pub use event_loop::{Environment, Event, EventLoop, Request};
pub use executors::ExecutorLink;
pub use ids::{CacheId, ExecutorId, JobId, NodeId, RddId, ShuffleId, StageId, TaskId, TaskSetId, VariableId};
pub use ledger::Ledger;
pub use lineage::{CallSite, Dependency, Node, Partitions, Shipped, Shuffle, Split};
pub use listener::{JobListener, Update};
pub use map_status::{BlockSummary, HotKey, MapStatus};
pub use messages::{HandOverNews, Register, ToDriver, ToExecutor};
pub use plan::{Input, MAX_PAYLOAD, Persistence, Place, Plan, PlanNode};
pub use portion::{Cut, JoinShare, Portion, Sharing};
pub use sequencer::{Envelope, Sequencer};
pub use settings::{ClusterSettings, Limits, MISSED_HEARTBEATS};
pub use task::{
    Culprit, Delivery, EncodedResult, ResultTask, ShuffleMapTask, StatusUpdate, TaskDescription, TaskFailure, TaskKind,
    TaskOutput,
};
pub use variables::{Variable, VariableKind};
