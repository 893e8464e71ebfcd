//! What the manager shows of applications, nodes and queues.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AppId, AppState, Bound, ContainerId, ContainerState, Digest, ExitCause, Memory, NodeName, NodeState, Platform,
    QueueOrder, Reason, Resources, Role, Usage,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub id: AppId,
    pub name: String,
    pub queue: String,
    /// The name of the token or the person that submitted it.
    pub owner: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    pub state: AppState,
    /// Why it waits, or how it ended.
    pub reason: Option<String>,
    /// The code and the fields from which `reason` is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_detail: Option<Box<Reason>>,
    /// The driver's exit code, or 128 plus the signal that ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the driver, if one did.
    pub signal: Option<i32>,
    pub attempt: u32,
    /// The CPU and memory that it holds now, reserved room included.
    pub booked: Resources,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub submitted_at: Timestamp,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub started_at: Option<Timestamp>,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
    /// In the order of their placement. Of the executors that have ended, only 500 stay listed.
    pub containers: Vec<Container>,
    /// How many are no longer listed.
    #[serde(default)]
    pub unlisted_containers: u32,
    /// Changes whenever anything above does; give it as `seen` to wait for the next change.
    pub version: String,
    /// What it has held so far.
    pub usage: Usage,
    /// What its programs have made use of: their CPU time, and over time the most memory that each had used by then.
    #[serde(default)]
    pub used: Usage,
    /// A token's or a person's name, or words such as `the schedule nightly`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    /// The schedule that it is a run of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The due time that it runs for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub scheduled_at: Option<Timestamp>,
    /// The application that it repeats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_of: Option<AppId>,
    /// The namespace of its pods, if that is not the manager's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub id: ContainerId,
    pub role: Role,
    pub node: NodeName,
    pub state: ContainerState,
    /// What it waits for, or how it ended.
    pub reason: Option<String>,
    /// The code and the fields from which `reason` is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_detail: Option<Box<Reason>>,
    pub resources: Resources,
    /// The program's process id on its node, or within its pod.
    pub pid: Option<u32>,
    /// Its pod, on Kubernetes.
    pub pod: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Why it ended.
    pub cause: Option<ExitCause>,
    /// The most resident memory that its program was seen to use.
    pub peak_memory: Option<Memory>,
    /// The CPU time that its program has used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// Where its Spark Connect server listens, for the manager's gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connect_port: Option<u16>,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub placed_at: Timestamp,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub started_at: Option<Timestamp>,
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub ended_at: Option<Timestamp>,
}

impl Container {
    /// Whether it has ended, neither by succeeding nor because it was no longer needed.
    pub fn ended_badly(&self) -> bool {
        !matches!(
            (self.cause, self.exit_code),
            (None | Some(ExitCause::Stopped), _) | (Some(ExitCause::Exited), Some(0))
        )
    }
}

/// Something that happened to an application.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    pub container: Option<ContainerId>,
    /// Worded to follow the container's id, if there is one.
    pub message: String,
    pub is_trouble: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: NodeName,
    pub state: NodeState,
    /// Why it takes no containers.
    pub reason: Option<String>,
    /// The code and the fields from which `reason` is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_detail: Option<Box<Reason>>,
    /// Where other nodes reach its containers.
    pub address: String,
    pub platform: Platform,
    /// What applications can have. On Kubernetes that is what other tenants leave.
    pub capacity: Resources,
    /// What containers and reservations hold.
    pub booked: Resources,
    pub containers: u32,
    /// Whether memory limits and CPU shares take effect there.
    pub limits_enforced: bool,
    pub heartbeat_age_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    /// With the queues above it, as in `research.nlp`. The figures of a queue include those below it.
    pub name: String,
    pub parent: Option<String>,
    /// Whether applications can be submitted to it: it has no queues below it, and is still in the settings.
    pub open: bool,
    pub guarantee: Bound,
    pub cap: Bound,
    pub weight: f64,
    pub max_running: Option<u32>,
    pub order: QueueOrder,
    pub queued: u32,
    pub running: u32,
    pub booked: Resources,
    /// The largest fraction that it holds of any of the cluster's resources.
    pub share: f64,
    /// What its applications have held, ever.
    pub usage: Usage,
}

/// One of the managers that share a store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ManagerStatus {
    /// Its host's or its pod's.
    pub name: String,
    /// Where the other managers reach it.
    pub url: String,
    pub version: String,
    /// Null for a standby.
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub leading_since: Option<Timestamp>,
    /// For the leader of a database, a number that rises with each change of leader.
    pub epoch: Option<u64>,
    /// How long ago the database last heard from it.
    pub heartbeat_age_ms: u64,
}

impl ManagerStatus {
    /// Each manager reports to the database once a second.
    const SILENT_MS: u64 = 5000;

    pub fn is_silent(&self) -> bool {
        self.heartbeat_age_ms > Self::SILENT_MS
    }

    pub fn state(&self) -> &'static str {
        match self.leading_since {
            Some(_) => "leader",
            None if self.is_silent() => "silent",
            None => "standby",
        }
    }
}

/// Part of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Give this as `after` for the next page; null on the last.
    pub next: Option<String>,
}

/// A stored file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Artifact {
    pub id: Digest,
    pub size: u64,
}

/// The body of every error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct ErrorBody {
    pub message: String,
    /// The field at fault, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}
