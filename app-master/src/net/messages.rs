//! What a driver and its executors say to each other. Both run the same executable, so these need no versions.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::block::BlockId;
use crate::ids::{ShuffleId, TaskId, TaskSetId};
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
    /// Comes before the first task of its set.
    Plan(TaskSetId, Bytes),
    Launch(TaskDescription),
    Kill(TaskId),
    DropPlan(TaskSetId),
    DropBlock(BlockId),
    DropShuffle(ShuffleId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToDriver {
    Status(StatusUpdate),
    Heartbeat,
}
