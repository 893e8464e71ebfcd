//! What a node's agent and the manager say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AppId, ContainerId, Exit, Pin, Platform, Resources};

/// The name of the one node that stands for all, where the manager has rights only in a Kubernetes namespace.
pub const WHOLE_NAMESPACE: &str = "namespace";

/// An agent's whole state, which is its registration and its heartbeat at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    /// Kept in the agent's data folder, so that a restart is told from a second agent with the same name.
    pub identity: String,
    /// Where other nodes reach this one.
    pub host: String,
    /// The manager's address, as this node reaches it.
    pub manager_host: Option<String>,
    pub agent_url: String,
    /// The port on `host` where it keeps shuffle files.
    pub keeper_port: Option<u16>,
    /// The key with which it serves TLS on that port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeper_key: Option<Pin>,
    /// The applications whose shuffle files it keeps.
    #[serde(default)]
    pub kept: Vec<AppId>,
    pub platform: Platform,
    pub capacity: Resources,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub limits_enforced: bool,
    /// Whether its disk is so full that it should get nothing new.
    #[serde(default)]
    pub short_of_disk: bool,
    /// The containers that it has started and has not been told to remove.
    pub containers: Vec<ContainerId>,
    /// Those among them whose supervisor has ended, and whose processes are gone.
    pub ended: Vec<SupervisorEnd>,
    /// Whether the agent is stopping, so that its node should get nothing new.
    #[serde(default)]
    pub leaving: bool,
    /// Whether to hold the reply until there is something to do, or for some seconds.
    pub wait: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct SupervisorEnd {
    pub id: ContainerId,
    pub exit: Exit,
}

/// Every container that should exist on a node. The agent starts the new ones and removes the rest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct NodeOrders {
    pub containers: Vec<LaunchOrder>,
    /// Those of the reported `kept` that have ended.
    #[serde(default)]
    pub forget: Vec<AppId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct LaunchOrder {
    pub id: ContainerId,
    pub resources: Resources,
    /// Good for this container's claim and nothing else.
    pub bootstrap_token: String,
}
