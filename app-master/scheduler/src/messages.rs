//! What a driver and its executors say to each other. Both run the same executable, so these need no versions.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::blocks::{BlockId, Keeper, OutputId};
use crate::ids::{CacheId, ExecutorId, ShuffleId, TaskId, TaskSetId, VariableId};
use crate::task::{StatusUpdate, TaskDescription};

/// An executor's first frame on each connection.
#[derive(Serialize, Deserialize)]
pub struct Register {
    pub container: String,
    pub node: String,
    pub slots: usize,
}

#[derive(Serialize, Deserialize)]
pub enum ToExecutor {
    /// The next piece of a value of `size` bytes. All come before the first plan that needs it.
    Broadcast {
        id: VariableId,
        size: usize,
        piece: Bytes,
    },
    /// Comes before the first task of its set.
    Plan(TaskSetId, Bytes),
    Launch(TaskDescription),
    Kill(TaskId),
    /// Asks for the tasks that wait for a slot to be given back, and for every update that is being held.
    Recall,
    /// Asks for copies of these outputs at the keeper.
    HandOver(Keeper, Vec<OutputId>),
    /// That executor has gone, and its map outputs are read from the keeper.
    Moved(ExecutorId, Keeper),
    /// Those executors have gone, so a fetch from one is not worth repeating.
    Gone(Vec<ExecutorId>),
    DropPlan(TaskSetId),
    DropBlock(BlockId),
    DropShuffle(ShuffleId),
    DropCache(CacheId),
    DropBroadcast(VariableId),
}

#[derive(Serialize, Deserialize)]
pub enum ToDriver {
    Status(Vec<StatusUpdate>),
    HandOver(Keeper, HandOverNews),
}

#[derive(Serialize, Deserialize)]
pub enum HandOverNews {
    Kept(OutputId),
    /// The last news of one request.
    Ended(Result<(), String>),
}
