//! Where a driver's executors come from: its own threads, or containers that the manager starts.

pub mod cluster;
mod line;
pub mod local;

use std::sync::Arc;

use stokehold_scheduler::{ClusterSettings, Limits, Request};
use tokio::sync::watch;

use crate::block::BlockClient;

/// What the driver has of either.
pub struct Backend {
    pub blocks: Arc<BlockClient>,
    pub limits: Limits,
    pub settings: ClusterSettings,
    /// Running and pending tasks, for whoever asks for executors.
    pub backlog: watch::Sender<usize>,
    pub request: Box<dyn Fn(Request) + Send>,
}
