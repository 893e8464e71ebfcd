//! One driver or executor.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{
    ContainerId, ContainerState, ExecutorGroup, Exit, ExitCause, Memory, NodeName, NoticeCause, Resources, Role, Span,
};

use super::Meter;
use crate::time::Time;

/// A container, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: ContainerId,
    /// Where its room is booked.
    pub node: NodeName,
    /// Where its pod is, if that is no node that the manager keeps books on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_to: Option<NodeName>,
    #[serde(skip)]
    pub leeway: Leeway,
    /// Whether it is a driver outside the cluster, whose `node` is none of the cluster's.
    pub external: bool,
    /// What is booked for it.
    pub resources: Resources,
    /// The part of that which its program does not get.
    #[serde(default, skip_serializing_if = "Resources::is_zero")]
    pub padding: Resources,
    /// For an executor, its group as it was wished for at placement.
    pub group: Option<ExecutorGroup>,
    pub placed_at: Time,
    /// The nonce of the one supervisor that may run it.
    pub claim: Option<String>,
    pub pid: Option<u32>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Heartbeats raise it without a write.
    pub peak_memory: Option<Memory>,
    /// What its program has used, if its supervisor tells. Heartbeats raise this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used: Option<Meter>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connect_port: Option<u16>,
    #[serde(skip)]
    pub hindrance: Option<Hindrance>,
    pub notice: Option<NoticeRecord>,
    /// For a driver whose pod a drain is removing, what Kubernetes says of that. It may go on for a while.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evicted: Option<String>,
    /// Why it was told to stop.
    pub stop: Option<String>,
    pub exit: Option<Exit>,
}

/// A container's notice, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NoticeRecord {
    pub cause: NoticeCause,
    /// Worded to follow "because".
    pub why: String,
    pub grace: Span,
    pub deadline: Time,
}

/// What a launcher knows of why a container has not started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hindrance {
    pub outlook: Outlook,
    /// What is in the way, as a clause: "its image is being pulled".
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outlook {
    /// It should pass by itself.
    Slow,
    /// Somebody must mend something, and no other node would help.
    Blocked,
    /// Its node will not have it; another might.
    Misplaced,
    /// No node has the room now. It waits as long as a start may take, and is then placed anew.
    Crowded,
    /// A ResourceQuota has no room for its pod.
    OverQuota,
}

/// Where a container's pod may go.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Leeway {
    /// Only to the node on which it is booked.
    #[default]
    None,
    /// To any node but these, and best to that one.
    AnyBut(Vec<NodeName>),
    OneOf(Vec<NodeName>),
}

impl Container {
    pub fn new(id: ContainerId, node: NodeName, resources: Resources, group: Option<ExecutorGroup>, now: Time) -> Self {
        let (external, claim, pid, started_at, ended_at, peak_memory, hindrance, notice, stop, exit) =
            Default::default();
        let (bound_to, leeway, padding, evicted, used, connect_port) = Default::default();
        Self {
            id,
            node,
            bound_to,
            leeway,
            padding,
            evicted,
            external,
            resources,
            group,
            placed_at: now,
            claim,
            pid,
            started_at,
            ended_at,
            peak_memory,
            used,
            connect_port,
            hindrance,
            notice,
            stop,
            exit,
        }
    }

    /// The node on which it runs.
    pub fn place(&self) -> &NodeName {
        self.bound_to.as_ref().unwrap_or(&self.node)
    }

    pub fn program_size(&self) -> Resources {
        &self.resources - &self.padding
    }

    pub fn outlook(&self) -> Option<Outlook> {
        self.hindrance.as_ref().map(|hindrance| hindrance.outlook)
    }

    /// Whether its room will be free soon.
    pub fn is_leaving(&self) -> bool {
        self.notice.is_some() || self.stop.is_some()
    }

    pub fn role(&self) -> Role {
        if self.group.is_some() { Role::Executor } else { Role::Driver }
    }

    pub fn group_name(&self) -> &str {
        self.group.as_ref().map_or("", |group| &group.name)
    }

    pub fn is_claimed(&self) -> bool {
        self.claim.is_some()
    }

    /// Whether it ended before its program could run, for a cause that another node may not have.
    pub fn was_failed_by_its_node(&self) -> bool {
        let cause = self.exit.as_ref().map(|exit| exit.cause);
        cause == Some(ExitCause::NodeFailed) || cause == Some(ExitCause::Lost) && !self.is_claimed()
    }

    pub fn state(&self) -> ContainerState {
        match self {
            Self { exit: Some(_), .. } => ContainerState::Ended,
            Self { stop: Some(_), .. } => ContainerState::Stopping,
            Self { pid: Some(_), .. } => ContainerState::Running,
            _ => ContainerState::Starting,
        }
    }

    pub fn has_run_for(&self, duration: Duration, now: Time) -> bool {
        self.started_at.is_some_and(|start| now.since(start) >= duration)
    }
}
