//! Names for the things that one driver keeps track of. None is ever reused.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    RddId,
    ShuffleId,
    JobId,
    StageId,
    /// One attempt at one partition: a retry gets a new id.
    TaskId,
    ExecutorId,
    /// A machine, numbered in the order in which executors came from it.
    NodeId,
    /// Rises whenever map outputs are lost, so that news from before a loss can be told from news after it.
    Epoch,
    /// A broadcast or an accumulator.
    VariableId,
}

/// One version of a persisted RDD's blocks. A new version cannot be confused with what late tasks store of the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CacheId {
    pub rdd: RddId,
    pub version: u64,
}

/// One attempt at a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskSetId {
    pub stage: StageId,
    pub attempt: u32,
}
