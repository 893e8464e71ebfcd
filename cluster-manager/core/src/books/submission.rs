//! What was asked for, which never changes.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stokehold_protocol::{AppId, ContainerId, Platform, Role, Spec};

use super::Padding;
use crate::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub spec: Spec,
    /// The only platform that can run the program, if it is a binary.
    pub platform: Option<Platform>,
    /// The name of the token that submitted it.
    pub owner: String,
    pub idempotency_key: Option<String>,
    /// Whether its driver runs outside the cluster.
    pub external: bool,
    #[serde(default)]
    pub origin: Origin,
    /// Where its pods run, if not beside the manager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<Box<PodTemplates>>,
}

/// What had it submitted, if not a person.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub schedule: Option<String>,
    pub scheduled_at: Option<Time>,
    pub rerun_of: Option<AppId>,
    /// Who asked for the rerun, which keeps its owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun_by: Option<String>,
    pub object: Option<Declaration>,
    /// Whether the gateway started it, as its owner's Spark Connect server.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_connect_server: bool,
}

/// An object in Kubernetes, as it was when it declared an application or a schedule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub kind: String,
    pub namespace: String,
    pub uid: String,
    /// A hash of its spec.
    pub revision: String,
    /// Which run of that spec this is, from 1.
    pub attempt: u32,
}

/// What its pods have beyond what a spec can say. Each is a PodSpec whose first container is the program's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PodTemplates {
    pub driver: Value,
    pub executor: Value,
    /// What their sidecars take.
    pub padding: Padding,
    /// The name of the driver's pod, if others look for it by one.
    pub driver_name: Option<String>,
}

impl PodTemplates {
    pub fn of(&self, role: Role) -> &Value {
        if role == Role::Driver { &self.driver } else { &self.executor }
    }
}

impl Submission {
    /// `prefix` is what the manager's own names for pods start with.
    pub fn pod_name(&self, prefix: &str, id: ContainerId, role: Role) -> String {
        let given = self.pods.as_ref().and_then(|pods| pods.driver_name.clone()).filter(|_| role == Role::Driver);
        given.unwrap_or_else(|| format!("{prefix}-{id}"))
    }
}
