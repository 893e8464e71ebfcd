//! Nodes: joining, heartbeats and loss.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{
    AppId, ContainerId, Exit, ExitCause, NodeName, NodeReport, Pin, Platform, Resources, Role, Span,
};

use super::scheduling::{Constraint, Listing};
use super::{Cluster, Container, Death, Refusal, Taint, Tenancy, Time, Timer};

/// How long a lost node stays listed.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// A node, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub identity: String,
    pub host: String,
    pub manager_host: Option<String>,
    pub agent_url: String,
    pub keeper_port: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeper_key: Option<Pin>,
    pub platform: Platform,
    pub capacity: Resources,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub limits_enforced: bool,
    #[serde(default)]
    pub short_of_disk: bool,
    pub lost: bool,
    pub draining: bool,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub record: NodeRecord,
    /// On Kubernetes, where it counts as not ready until the watches have said otherwise.
    pub tenancy: Option<Tenancy>,
    pub booked: Resources,
    /// The part of that which has notice or is stopping.
    pub(super) leaving: Resources,
    /// Room that is kept for applications that wait for it.
    pub(super) held: Resources,
    pub residents: BTreeSet<ContainerId>,
    /// How many reservations each application has here.
    reservations: BTreeMap<AppId, u32>,
    pub(super) listing: Listing,
    pub last_heard: Time,
}

/// Why a node will not have a container, however much room it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objection<'a> {
    Silent,
    NotReady,
    Cordoned,
    Draining,
    ShortOfDisk,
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
            Self::Draining => write!(f, "is draining"),
            Self::ShortOfDisk => write!(f, "is short of disk"),
            Self::Platform(platform) => write!(f, "runs {platform}"),
            Self::Label(name, value) => write!(f, "lacks the label {name}={value}"),
            Self::Taint(taint) => write!(f, "has the taint {taint}"),
        }
    }
}

impl Node {
    pub(super) fn new(record: NodeRecord, tenancy: Option<Tenancy>, now: Time) -> Self {
        let (booked, leaving, held, residents, reservations, listing) = Default::default();
        Self { record, tenancy, booked, leaving, held, residents, reservations, listing, last_heard: now }
    }

    /// What applications can have.
    pub fn capacity(&self) -> Resources {
        self.tenancy.as_ref().map_or_else(|| self.record.capacity.clone(), |own| &own.allocatable - &own.others)
    }

    pub fn free(&self) -> Resources {
        let is_full = self.tenancy.as_ref().is_some_and(|tenancy| self.residents.len() >= tenancy.pod_slots as usize);
        if is_full { Resources::default() } else { self.capacity() - &self.booked - &self.held }
    }

    /// Why it takes no container at all.
    pub fn closure(&self) -> Option<Objection<'_>> {
        match &self.tenancy {
            Some(Tenancy { ready: false, .. }) => Some(Objection::NotReady),
            _ if self.record.lost => Some(Objection::Silent),
            _ if self.record.draining => Some(Objection::Draining),
            _ if self.record.short_of_disk => Some(Objection::ShortOfDisk),
            Some(Tenancy { cordoned: true, .. }) => Some(Objection::Cordoned),
            _ => None,
        }
    }

    pub fn objection<'a>(&'a self, wishes: &'a Constraint) -> Option<Objection<'a>> {
        self.closure().or_else(|| self.mismatch(wishes))
    }

    /// Whether it is closed for upkeep, which may include a reboot, and would suit once it opens. Such nodes are
    /// tainted too.
    pub fn would_suit_later(&self, wishes: &Constraint, size: &Resources) -> bool {
        let is_cordoned = self.tenancy.as_ref().is_some_and(|tenancy| tenancy.cordoned);
        (self.record.draining || self.record.short_of_disk || is_cordoned)
            && matches!(self.mismatch(wishes), None | Some(Objection::Taint(_)))
            && self.capacity().holds(size)
    }

    fn mismatch<'a>(&'a self, wishes: &'a Constraint) -> Option<Objection<'a>> {
        // There the pod itself carries the wishes.
        if self.is_whole_namespace() {
            return None;
        }
        let labels = self.tenancy.as_ref().map_or(&self.record.labels, |tenancy| &tenancy.labels);
        let foreign = wishes.platform.as_ref().is_some_and(|own| *own != self.record.platform);
        let lacking = wishes.selector.iter().find(|(name, value)| labels.get(*name) != Some(value));
        let mut taints = self.tenancy.iter().flat_map(|tenancy| &tenancy.taints);
        let taint = taints.find(|taint| !wishes.tolerations.iter().any(|toleration| taint.yields_to(toleration)));
        foreign
            .then_some(Objection::Platform(&self.record.platform))
            .or(lacking.map(|(name, value)| Objection::Label(name, value)))
            .or(taint.map(Objection::Taint))
    }

    pub(super) fn enter(&mut self, container: &Container) {
        self.booked += &container.resources;
        if container.is_leaving() {
            self.leaving += &container.resources;
        }
        self.residents.insert(container.id);
    }

    pub(super) fn leave(&mut self, container: &Container) {
        self.booked -= &container.resources;
        if container.is_leaving() {
            self.leaving -= &container.resources;
        }
        self.residents.remove(&container.id);
    }

    pub(super) fn reserve(&mut self, app: AppId, size: &Resources) {
        self.booked += size;
        *self.reservations.entry(app).or_default() += 1;
    }

    pub(super) fn unreserve(&mut self, app: AppId, size: &Resources) {
        self.booked -= size;
        if let Some(count @ 2..) = self.reservations.remove(&app) {
            self.reservations.insert(app, count - 1);
        }
    }
}

impl Cluster {
    /// An agent's registration or heartbeat.
    pub fn report_node(&mut self, name: &NodeName, report: NodeReport, now: Time) -> Result<(), Refusal> {
        let known = self.nodes.get(name);
        let record = NodeRecord {
            identity: report.identity,
            host: report.host,
            manager_host: report.manager_host,
            agent_url: report.agent_url,
            keeper_port: report.keeper_port,
            keeper_key: report.keeper_key,
            platform: report.platform,
            capacity: report.capacity,
            labels: report.labels,
            limits_enforced: report.limits_enforced,
            short_of_disk: report.short_of_disk,
            lost: false,
            draining: known.is_some_and(|node| node.record.draining),
        };
        if let Some(holder) = known.filter(|node| node.record.identity != record.identity)
            && (!holder.record.lost || !holder.residents.is_empty())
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
            self.node_changed(name);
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
        let Some(node) = self.nodes.get_mut(name) else { return };
        self.effects.nodes.insert(name.clone());
        // Kubernetes says when its own nodes are gone.
        if std::mem::replace(&mut node.record.lost, true) && node.residents.is_empty() && node.tenancy.is_none() {
            return drop(self.nodes.remove(name));
        }
        self.timers.set(Timer::NodeSilent(name.clone()), now + FORGOTTEN_AFTER);
        self.node_changed(name);
        self.move_unclaimed(name, now);
    }

    /// Follows a change in a node's capacity or in whom it will have, and gives up the reservations that it can no
    /// longer honour. Kubernetes knows nothing of those.
    pub(super) fn node_changed(&mut self, name: &NodeName) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        self.pools.relist(name, node);
        let holders: Vec<_> = node.reservations.keys().rev().copied().collect();
        self.reconsider();
        for id in holders {
            let node = &self.nodes[name];
            if !node.listing.is_in(self.apps[&id].pool(Role::Executor)) || !node.capacity().holds(&node.booked) {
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
        self.nodes.get(name).iter().flat_map(|node| &node.residents).copied().collect()
    }
}
