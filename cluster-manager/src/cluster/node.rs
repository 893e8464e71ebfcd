//! Nodes: joining, heartbeats and loss.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{ContainerId, Exit, ExitCause, NodeName, NodeReport, Platform, Resources, Role, Span};

use super::{App, Cluster, Death, Refusal, Taint, Tenancy, Time, Timer};

/// A node, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub identity: String,
    pub host: String,
    pub manager_host: Option<String>,
    pub agent_url: String,
    pub platform: Platform,
    pub capacity: Resources,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub limits_enforced: bool,
    pub lost: bool,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub record: NodeRecord,
    /// On Kubernetes, where it counts as not ready until the watches have said otherwise.
    pub tenancy: Option<Tenancy>,
    pub booked: Resources,
    pub containers: u32,
    pub last_heard: Time,
}

/// Why a node will not have a container, however much room it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objection<'a> {
    Silent,
    NotReady,
    Cordoned,
    Platform(&'a Platform),
    Label(&'a str, &'a str),
    Taint(&'a Taint),
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Silent => write!(f, "has a silent agent"),
            Self::NotReady => write!(f, "is not ready"),
            Self::Cordoned => write!(f, "is cordoned"),
            Self::Platform(platform) => write!(f, "runs {platform}"),
            Self::Label(name, value) => write!(f, "lacks the label {name}={value}"),
            Self::Taint(taint) => write!(f, "has the taint {taint}"),
        }
    }
}

impl Node {
    pub(super) fn new(record: NodeRecord, tenancy: Option<Tenancy>, now: Time) -> Self {
        Self { record, tenancy, booked: Resources::default(), containers: 0, last_heard: now }
    }

    /// What applications can have.
    pub fn capacity(&self) -> Resources {
        self.tenancy.as_ref().map_or(self.record.capacity, |tenancy| tenancy.allocatable - tenancy.others)
    }

    pub fn free(&self) -> Resources {
        let is_full = self.tenancy.as_ref().is_some_and(|tenancy| self.containers >= tenancy.pod_slots);
        if is_full { Resources::default() } else { self.capacity() - self.booked }
    }

    /// Why it takes no container at all.
    pub fn closure(&self) -> Option<Objection<'_>> {
        match &self.tenancy {
            Some(Tenancy { ready: false, .. }) => Some(Objection::NotReady),
            _ if self.record.lost => Some(Objection::Silent),
            Some(Tenancy { cordoned: true, .. }) => Some(Objection::Cordoned),
            _ => None,
        }
    }

    pub fn objection<'a>(&'a self, app: &'a App, role: Role) -> Option<Objection<'a>> {
        let wishes = app.spec().of(role);
        let labels = self.tenancy.as_ref().map_or(&self.record.labels, |tenancy| &tenancy.labels);
        let foreign = app.submission.platform.as_ref().is_some_and(|own| *own != self.record.platform);
        let lacking = wishes.node_selector.iter().find(|(name, value)| labels.get(*name) != Some(value));
        let mut taints = self.tenancy.iter().flat_map(|tenancy| &tenancy.taints);
        let taint = taints.find(|taint| !wishes.tolerations.iter().any(|toleration| taint.yields_to(toleration)));
        self.closure()
            .or(foreign.then_some(Objection::Platform(&self.record.platform)))
            .or(lacking.map(|(name, value)| Objection::Label(name, value)))
            .or(taint.map(Objection::Taint))
    }

    pub(super) fn book(&mut self, size: Resources, containers: u32) {
        self.booked += size;
        self.containers += containers;
    }

    pub(super) fn release(&mut self, size: Resources, containers: u32) {
        self.booked -= size;
        self.containers -= containers;
    }
}

impl Cluster {
    /// An agent's registration or heartbeat.
    pub fn report_node(&mut self, name: &NodeName, report: NodeReport, now: Time) -> Result<(), Refusal> {
        let NodeReport { identity, host, manager_host, agent_url, platform, capacity, labels, limits_enforced, .. } =
            report;
        let record = NodeRecord {
            identity,
            host,
            manager_host,
            agent_url,
            platform,
            capacity,
            labels,
            limits_enforced,
            lost: false,
        };
        let known = self.nodes.get(name);
        if let Some(holder) = known.filter(|node| node.record.identity != record.identity)
            && (!holder.record.lost || holder.containers > 0)
        {
            return Err(Refusal::Conflict(format!(
                "the name {name} belongs to another agent, at {}; give this one its own --name, \
                 or wait until that one has been silent for {}",
                holder.record.host,
                Span(self.rules.heartbeat)
            )));
        }
        let changed = known.is_none_or(|node| node.record != record);
        let node = self.nodes.entry(name.clone()).or_insert_with(|| {
            let tenancy = self.rules.pod_prefix.as_ref().map(|_| self.awaiting_agents.remove(name).unwrap_or_default());
            Node::new(record.clone(), tenancy, now)
        });
        (node.record, node.last_heard) = (record, now);
        if changed {
            self.effects.nodes.insert(name.clone());
            self.needs_pass = true;
            self.withdraw_from(name);
        }
        let patience = if report.leaving { Duration::ZERO } else { self.rules.heartbeat };
        self.timers.set(Timer::NodeSilent(name.clone()), now + patience);

        for end in report.ended {
            if self.live_container(end.id).is_ok_and(|container| container.node == *name) {
                self.end_container(end.id, end.exit, Death::Confirmed, now);
            }
        }
        Ok(())
    }

    /// Moves away what has not started there. Running containers have their own heartbeats and outlive their agent.
    pub(super) fn lose_node(&mut self, name: &NodeName, now: Time) {
        self.node_mut(name).record.lost = true;
        self.effects.nodes.insert(name.clone());
        self.needs_pass = true;
        self.withdraw_from(name);
        self.move_unclaimed(name, now);
    }

    /// Gives up the reservations that a node can no longer honour. Kubernetes knows nothing of them.
    pub(super) fn withdraw_from(&mut self, name: &NodeName) {
        let holders = self.apps.values().rev().filter(|app| app.record.reserved.contains(name));
        for id in holders.map(|app| app.id).collect::<Vec<_>>() {
            let node = &self.nodes[name];
            if node.objection(&self.apps[&id], Role::Executor).is_some() || !node.capacity().holds(node.booked) {
                self.release_reservations(id, |node| node == name);
            }
        }
    }

    pub(super) fn move_unclaimed(&mut self, name: &NodeName, now: Time) {
        for id in self.containers_on(name) {
            if self.live_container(id).is_ok_and(|container| !container.is_claimed()) {
                let exit = Exit::new(ExitCause::Lost, format!("never started, because node {name} was lost"));
                self.end_container(id, exit, Death::Confirmed, now);
            }
        }
    }

    pub(super) fn containers_on(&self, name: &NodeName) -> Vec<ContainerId> {
        self.apps.values().flat_map(App::live).filter(|container| container.node == *name).map(|c| c.id).collect()
    }
}
