//! How a driver asks for executors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ContainerId, ContainerState, Exit, NodeName, OsText, Pin, Resources, Span};

/// Everything that a driver wants, whole. Repeating it is harmless. The driver's token names its attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Wish {
    /// Rises with every change. A wish with a lower number than one already heard changes nothing.
    pub sequence: u64,
    pub groups: Vec<ExecutorGroup>,
    /// Executors to stop. They are replaced unless their group's count falls too.
    pub release: Vec<ContainerId>,
    /// Exits that the driver has dealt with, which later grants leave out.
    pub acknowledge: Vec<ContainerId>,
    /// The version of the last grant. If given, the reply waits some seconds for a different one.
    pub seen: Option<String>,
}

/// Executors of one kind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ExecutorGroup {
    pub name: String,
    /// How many should be alive. Lowering it stops none. An executor that fails is replaced at once; one that exits
    /// with 0 is replaced only after its exit is acknowledged.
    pub count: u32,
    /// The spec's executor size by default.
    pub resources: Option<Resources>,
    /// A program and its arguments; by default the driver's own.
    pub command: Option<Vec<OsText>>,
    /// Variables on top of the spec's.
    pub env: BTreeMap<String, OsText>,
    /// Tried first.
    pub preferred_nodes: Vec<NodeName>,
    /// Used only if no other node has room.
    pub avoided_nodes: Vec<NodeName>,
}

/// What a driver has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// Changes whenever the rest does.
    pub version: String,
    pub executors: Vec<GrantedExecutor>,
    /// Executors that have ended, until they are acknowledged.
    pub exits: Vec<ExecutorExit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct GrantedExecutor {
    pub id: ContainerId,
    pub group: String,
    pub node: NodeName,
    pub resources: Resources,
    pub state: ContainerState,
    /// Set once the cluster wants it back. Give it no more tasks, save what it holds, and release it.
    pub notice: Option<Notice>,
    /// The agents that can keep its shuffle files, best first.
    #[serde(default)]
    pub keepers: Vec<KeeperAddress>,
}

/// A warning that an executor will be stopped. From then on it does not count towards its group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Notice {
    pub cause: NoticeCause,
    /// How long it was given, from when the notice first showed.
    pub grace: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum NoticeCause {
    /// Another application gets its room.
    Preempted,
    /// Its node is being drained.
    Drained,
    /// Kubernetes is removing its pod.
    Evicted,
    /// A cause that is newer than this build.
    #[serde(other)]
    Unknown,
}

/// Where a node's agent keeps shuffle files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct KeeperAddress {
    pub node: NodeName,
    pub host: String,
    pub port: u16,
    /// The key with which it serves TLS on that port. An agent of the first release has none, and speaks plain HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ExecutorExit {
    pub id: ContainerId,
    pub group: String,
    pub node: NodeName,
    pub exit: Exit,
}
