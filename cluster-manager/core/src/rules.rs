//! The part of the manager's settings that the state machine goes by.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use stokehold_protocol::{Bound, QueueOrder};

/// The queue of an application that names none, and the only one unless the settings have others.
pub const DEFAULT_QUEUE: &str = "default";

#[derive(Debug, Clone)]
pub struct Rules {
    /// How long a node or a claimed container may be silent.
    pub heartbeat: Duration,
    /// How long a container may take from placement to its claim.
    pub start: Duration,
    /// How long a container's start may be blocked.
    pub blocked: Duration,
    /// On Kubernetes, what the names of pods start with.
    pub pod_prefix: Option<String>,
    /// Whether the manager sees no nodes, so that kube-scheduler places the pods.
    pub namespace_only: bool,
    /// By their full names.
    pub queues: BTreeMap<String, Policy>,
    /// The namespaces other than the manager's, each with the queue whose pods run there.
    pub teams: BTreeMap<String, String>,
    pub max_queued: u32,
    pub placement: Placement,
    /// How long an application waits before room is taken back for it, if that is ever done.
    pub preempt_after: Option<Duration>,
    /// How long an executor has between its notice and its stop.
    pub notice: Duration,
    /// How long applications may wait for each other before one is ended.
    pub stall: Duration,
    /// The most placeholders at a time.
    pub placeholders: usize,
}

/// Which of the nodes that fit is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    /// The one with the most free CPU.
    #[default]
    Spread,
    /// The one with the least.
    Pack,
}

/// What the settings say about a queue's share.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub guarantee: Bound,
    pub cap: Bound,
    pub weight: f64,
    pub max_running: Option<u32>,
    pub order: QueueOrder,
    /// Whether it takes new applications.
    pub open: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let (guarantee, cap) = Default::default();
        Self { guarantee, cap, weight: 1.0, max_running: None, order: QueueOrder::Fair, open: false }
    }
}
