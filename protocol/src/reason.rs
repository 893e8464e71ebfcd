//! Why an application, a container or a node is as it is: a code with fields for programs, and the sentence that is
//! made from them for people.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{AppId, Bound, ContainerId, NodeName, Resources, Role, Span};

/// A code with its own fields, and what may be said beside any code. It is displayed as the API's `reason`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    #[serde(flatten)]
    pub code: ReasonCode,
    /// The application's driver, if the code is about that container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<ContainerId>,
    /// The same for one of its executors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<ContainerId>,
    /// The applications that hold most of the room that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<Holder>,
    /// How many others hold some of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_holders: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<PlaceInQueue>,
    /// Rights that the manager lacks on Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_rights: Option<String>,
    /// The latest failure that is being retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<String>,
}

/// What kind of reason it is. Later versions may add codes and fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(tag = "code", rename_all = "camelCase")]
pub enum ReasonCode {
    // An application that ends, or tries again.
    #[error("{message}")]
    Ended { message: String },
    #[error("stopping: {message}")]
    Ending { message: String },
    #[error("stopping its executors before the next try")]
    Retrying,
    #[error("pausing before the next try")]
    Pausing,
    /// Nothing is in its way now, but it has had this failure.
    #[error("{message}")]
    Recovered { message: String },

    // An application that waits until somebody changes the cluster.
    #[error("waiting for an administrator: {message}")]
    MissingRights { message: String },
    #[error("waiting for a higher cap: {0}")]
    CapTooLow(OverCap),
    #[error("waiting for a higher quota: {0}")]
    QuotaTooLow(OverQuota),
    #[error("waiting for a higher capacity: it needs {needs}, and the namespace's capacity is {capacity}")]
    CapacityTooLow { needs: Needs, capacity: Bound },
    #[error(
        "waiting for a higher capacity: it needs {needs}, and neither a ResourceQuota nor the chart's capacity \
             names {resource}"
    )]
    NoSuchResource { needs: Needs, resource: String },
    #[error("waiting for a node: no agent has joined")]
    NoNodes,
    #[error("waiting for more nodes: it needs {needs}, which cannot be placed even on the idle cluster of {capacity}")]
    TooFewNodes { needs: Needs, capacity: Resources },
    #[error("waiting for a node that will have {}: {}", role.one(), objections.join("; "))]
    NoSuitableNode { role: Role, objections: Vec<String> },
    /// `others` is what other pods hold on the largest node. `closed` names a node that would do if it were open.
    #[error("waiting for a larger node: {} needs {size}, and the largest node has {largest}{}{}", role.one(),
        each(others, |others| format!(" beside other pods' {others}")),
        each(closed, |closed| format!("; {closed}")))]
    NodesTooSmall { role: Role, size: Resources, largest: Resources, others: Option<Resources>, closed: Option<String> },

    // An application that waits for other applications.
    #[error("waiting for a turn: queue {queue} may run {most} at a time")]
    RunningLimit { queue: String, most: u32 },
    #[error("waiting behind {ahead}, which needs the free room first")]
    Behind { ahead: AppId },
    #[error("waiting for its turn")]
    NotItsTurn,
    #[error("waiting for preempted executors to leave: it needs {needs}")]
    Preempting { needs: Needs },
    #[error("waiting for quota: {0}")]
    QuotaFull(OverQuota),
    #[error("waiting for room in queue {queue}, which holds {booked} of its cap of {cap}: it needs {needs}")]
    QueueFull { needs: Needs, queue: String, booked: Resources, cap: Bound },
    /// `absent` are the extended resources of which none is free.
    #[error("waiting for room: it needs {needs}, and the nodes have {free} free in all{}",
        each(absent, |name| format!(", and no {name}")))]
    NodesFull { needs: Needs, free: Resources, absent: Vec<String> },
    /// `free` leaves out what nothing bounds.
    #[error("waiting for room: it needs {needs}, and the namespace has {} free in all{}",
        if free.is_empty() { "CPU and memory".to_owned() } else { free.to_string() },
        each(absent, |name| format!(", and no {name}")))]
    NamespaceFull { needs: Needs, free: Bound, absent: Vec<String> },

    // A container. One that has ended has the code `ended`.
    #[error("stopping because {why}")]
    Stopping { why: String },
    #[error("leaving because {why}")]
    Leaving { why: String },
    #[error("being drained, and starts again elsewhere unless it ends in time: {why}")]
    BeingDrained { why: String },
    #[error("held up: {message}")]
    HeldUp { message: String },
    #[error("on {node}, which is not ready")]
    NodeNotReady { node: NodeName },
    #[error("waiting for its files, because the agent of {node} is silent")]
    AwaitingFiles { node: NodeName },
    #[error("fetching its files")]
    Fetching,
    #[error("waiting for its pod to start")]
    AwaitingPod,
    #[error("waiting for {node} to start it")]
    AwaitingNode { node: NodeName },

    // A node.
    #[error("its agent has stopped, or been silent for {timeout}")]
    AgentSilent { timeout: Span },
    #[error("it {why}")]
    Closed { why: String },
    #[error("it stands for all nodes, where kube-scheduler places the pods")]
    WholeNamespace,
    #[error("tainted {}", taints.join(", tainted "))]
    Tainted { taints: Vec<String> },

    /// A code that is newer than this build.
    #[default]
    #[error("a reason that this version does not know")]
    #[serde(other)]
    Unknown,
}

/// The containers for which an application lacks room.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Needs {
    /// Only before its admission. It is zero for a driver outside the cluster.
    pub driver: Option<Resources>,
    /// The size of each executor.
    pub executor: Resources,
    /// How many of its minimum it lacks. Null if it has its minimum, and wants more.
    pub executors: Option<u64>,
    /// Whether these sizes are above the spec's, by what Kubernetes adds to pods.
    pub padded: bool,
}

/// What would not fit under a queue's cap even alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[error("it needs {needs}, which is {total}, and the cap of queue {queue} is {cap}")]
pub struct OverCap {
    pub needs: Needs,
    pub total: Resources,
    pub queue: String,
    pub cap: Bound,
}

/// What does not fit in one item of a ResourceQuota. The amounts are quantities in that item's unit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[error("it needs {needs}, which counts as {cost} of {item}, and the ResourceQuota {quota} has {left} of {hard} left")]
pub struct OverQuota {
    pub needs: Needs,
    pub quota: String,
    pub item: String,
    pub cost: String,
    pub left: String,
    pub hard: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Holder {
    pub id: AppId,
    pub queue: String,
    pub booked: Resources,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct PlaceInQueue {
    pub queue: String,
    /// The first in line is 1.
    pub number: usize,
}

impl From<ReasonCode> for Reason {
    fn from(code: ReasonCode) -> Self {
        Self { code, ..Self::default() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.driver, self.executor) {
            (Some(_), _) => write!(f, "the driver is {}", self.code)?,
            (_, Some(id)) => write!(f, "executor {id} is {}", self.code)?,
            _ => self.code.fmt(f)?,
        }
        for (at, Holder { id, queue, booked }) in self.holders.iter().enumerate() {
            write!(f, "{} {id} of queue {queue} ({booked})", if at == 0 { "; room is held by" } else { "," })?;
        }
        self.more_holders.iter().try_for_each(|more| write!(f, ", and {more} more"))?;
        self.place
            .iter()
            .try_for_each(|place| write!(f, "; it is number {} in queue {}", place.number, place.queue))?;
        self.missing_rights.iter().try_for_each(|rights| write!(f, "; also, {rights}"))?;
        self.setback.iter().try_for_each(|setback| write!(f, "; earlier, {setback}"))
    }
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let executor = &self.executor;
        match (&self.driver, self.executors) {
            (_, None) => write!(f, "more executors of {executor} each"),
            (None, Some(count)) => write!(f, "{count} of its minimum executors back, of {executor} each"),
            (Some(driver), Some(1)) if driver.is_zero() => write!(f, "an executor of {executor}"),
            (Some(driver), Some(count)) if driver.is_zero() => write!(f, "{count} executors of {executor} each"),
            (Some(driver), Some(0)) => write!(f, "a driver of {driver}"),
            (Some(driver), Some(1)) => write!(f, "a driver of {driver} and an executor of {executor}"),
            (Some(driver), Some(count)) => write!(f, "a driver of {driver} and {count} executors of {executor} each"),
        }?;
        f.write_str(if self.padded { " (with what Kubernetes adds to pods)" } else { "" })
    }
}

/// The words for each of some items, or for an option, run together.
fn each<T>(items: impl IntoIterator<Item = T>, words: impl Fn(T) -> String) -> String {
    items.into_iter().map(words).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_code_from_a_later_version_is_read_with_what_stands_beside_it() {
        let later = json!({"code": "outOfLuck", "dice": [1, 1], "place": {"queue": "a", "number": 2}});
        let reason: Reason = serde_json::from_value(later).unwrap();
        assert_eq!((reason.code, reason.place.unwrap().number), (ReasonCode::Unknown, 2));
    }
}
