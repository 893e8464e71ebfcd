//! What a container's supervisor and the manager say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::words::word_enum;
use crate::{ContainerId, Digest, FileUrl, Memory, NodeName, OsText, Resources, Role, Runtime, Span};

/// The variable that holds a supervisor's one-time token. It is not a flag, because anybody can read a command line.
pub const BOOTSTRAP_TOKEN: &str = "STOKE_BOOTSTRAP_TOKEN";
/// The variable that is set for a driver that may be replaced while it still runs.
pub const RERUN_IF_LOST: &str = "STOKE_RERUN_IF_LOST";
/// How a log ends that has passed the manager's limit.
pub const LOG_CUT: &[u8] = b"\n[stokehold: the rest of this log was dropped, because it is longer than maxLogSize]\n";

/// Asks for the right to run a container. The first nonce wins, and may ask again.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Claim {
    pub nonce: String,
    /// On Kubernetes, the node that its pod is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
}

/// All that a supervisor needs to start its program.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct LaunchSpec {
    /// The container's credential, good for its own application while the container lives.
    pub token: String,
    /// Shared by the containers of one attempt, which prove it to each other.
    pub secret: String,
    pub role: Role,
    pub node: NodeName,
    /// Where other nodes reach this container.
    pub host: String,
    /// Where the node's agent serves artifacts, or the manager if there are no agents.
    pub agent_url: String,
    pub resources: Resources,
    pub executor_resources: Resources,
    pub min_executors: u32,
    pub max_executors: Option<u32>,
    /// The artifacts to fetch, by their names in the container's folder.
    pub files: BTreeMap<String, Digest>,
    /// The files that the container gets by itself, by their names.
    #[serde(default)]
    pub urls: BTreeMap<String, FileUrl>,
    /// The program and its arguments. Those at the positions `file_args` are names of files.
    pub command: Vec<OsText>,
    pub file_args: Vec<usize>,
    /// For the runtimes `jar` and `spark`, whose command line the supervisor completes.
    pub jvm: Option<Jvm>,
    pub env: BTreeMap<String, OsText>,
    /// The variables that its pod gets from Secrets, as far as the manager knows their names.
    #[serde(default)]
    pub secret_variables: Vec<String>,
    /// How long the program has between SIGTERM and SIGKILL.
    pub grace: Span,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Jvm {
    pub runtime: Runtime,
    pub main_class: Option<String>,
    /// The names of the files on the class path, the program first.
    pub jars: Vec<String>,
    pub conf: BTreeMap<String, String>,
}

/// What a driver outside the cluster gets in the place of a container's environment.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// The driver's id, which starts with the application's.
    pub container: ContainerId,
    pub token: String,
    /// What its executors get as `STOKE_APP_SECRET`.
    pub secret: String,
    pub executor_resources: Resources,
    pub min_executors: u32,
    pub max_executors: Option<u32>,
    /// The spec's, without the settings that were translated into other fields.
    pub conf: BTreeMap<String, String>,
}

/// A sign of life.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Heartbeat {
    /// The program's process id, once it has started.
    pub pid: Option<u32>,
    /// Whether the supervisor is already ending the program.
    pub stopping: bool,
    /// Whether to hold the reply until the container should begin to stop, or for some seconds.
    pub wait: bool,
    /// The most resident memory that the program has used so far.
    pub peak_memory: Option<Memory>,
    /// The CPU time that the program has used so far.
    pub cpu_milliseconds: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Instruction {
    pub stop: bool,
    /// Whether a drain has evicted this driver's pod, in which case SIGTERM need not stop it at once.
    #[serde(default)]
    pub evicted: bool,
}

word_enum! {
    /// One of a program's two outputs.
    Stream { Stdout = "stdout", Stderr = "stderr" }
}

/// How much of a log the manager holds, which is where the next piece must start.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct LogLength {
    pub length: u64,
}
