//! How the event loop acts on the world.

use jiff::Timestamp;

use crate::blocks::{BlockLocation, Keeper};
use crate::ids::{ExecutorId, NodeId, ShuffleId, TaskId};
use crate::ledger::Ledger;
use crate::variables::Variable;

/// What the driver wants of the cluster.
#[derive(Debug, PartialEq)]
pub enum Request {
    Release(ExecutorId),
    AvoidNodes(Vec<NodeId>),
    DeleteKept(Keeper, ShuffleId),
}

/// What the runtime or the simulation does for the loop. No method may block.
pub trait Environment {
    fn request(&self, request: Request);

    /// Says how many tasks are running or pending, to whoever asks for executors.
    fn set_backlog(&self, tasks: usize);

    /// It is answered by [`Event::ResultFetched`](super::Event::ResultFetched).
    fn fetch_result(&self, task: TaskId, location: BlockLocation);

    /// The executor has gone for good, so fetches from it should fail at once.
    fn write_off(&self, executor: ExecutorId);

    /// Arranges for [`Event::VariableDropped`](super::Event::VariableDropped).
    fn watch_variable(&self, variable: &Variable);

    /// Changes the ledger that reports are made from, at the time of day.
    fn record(&self, change: impl FnOnce(&mut Ledger, Timestamp));

    /// Results are about to go to the user's program, which may print them.
    fn clear_terminal(&self);
}
