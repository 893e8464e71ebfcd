//! What a driver and its executors say to each other. Both run the same executable, so these need no versions.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::block::BlockId;
use crate::ids::{CacheId, ShuffleId, TaskId, TaskSetId, VariableId};
use crate::scheduler::{StatusUpdate, TaskDescription};

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// An executor's first frame.
#[derive(Serialize, Deserialize)]
pub(crate) struct Register {
    pub container: String,
    pub slots: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToExecutor {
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
    DropPlan(TaskSetId),
    DropBlock(BlockId),
    DropShuffle(ShuffleId),
    DropCache(CacheId),
    DropBroadcast(VariableId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToDriver {
    Status(StatusUpdate),
    Heartbeat,
}
