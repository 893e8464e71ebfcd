//! Nodes: joining, heartbeats and loss.

use serde::{Deserialize, Serialize};
use stokehold_protocol::{Exit, ExitCause, NodeName, NodeReport, Platform, Resources, Span};

use super::{App, Cluster, Death, Refusal, Time, Timer};

/// A node, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub identity: String,
    pub host: String,
    pub manager_host: Option<String>,
    pub agent_url: String,
    pub platform: Platform,
    pub capacity: Resources,
    pub limits_enforced: bool,
    pub lost: bool,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub record: NodeRecord,
    pub booked: Resources,
    pub containers: u32,
    pub last_heard: Time,
}

impl Node {
    pub(super) fn new(record: NodeRecord, now: Time) -> Self {
        Self { record, booked: Resources::default(), containers: 0, last_heard: now }
    }

    pub fn free(&self) -> Resources {
        self.record.capacity - self.booked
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
        let NodeReport { identity, host, manager_host, agent_url, platform, capacity, limits_enforced, .. } = report;
        let record =
            NodeRecord { identity, host, manager_host, agent_url, platform, capacity, limits_enforced, lost: false };
        let known = self.nodes.get(name);
        if let Some(holder) = known.filter(|node| node.record.identity != record.identity)
            && (!holder.record.lost || holder.containers > 0)
        {
            return Err(Refusal::Conflict(format!(
                "the name {name} belongs to another agent, at {}; give this one its own --name, \
                 or wait until that one has been silent for {}",
                holder.record.host,
                Span(self.timeouts.heartbeat)
            )));
        }
        if known.is_none_or(|node| node.record != record) {
            self.effects.nodes.insert(name.clone());
            self.needs_pass = true;
        }
        let node = self.nodes.entry(name.clone()).or_insert_with(|| Node::new(record.clone(), now));
        (node.record, node.last_heard) = (record, now);
        self.timers.set(Timer::NodeSilent(name.clone()), now + self.timeouts.heartbeat);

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

        let holders = self.apps.values().filter(|app| app.record.reserved.contains(name));
        for id in holders.map(|app| app.id).collect::<Vec<_>>() {
            self.release_reservations(id, |node| node == name);
        }
        let unclaimed = self.apps.values().flat_map(App::live).filter(|c| c.node == *name && !c.is_claimed());
        for id in unclaimed.map(|container| container.id).collect::<Vec<_>>() {
            let exit = Exit::new(ExitCause::Lost, format!("never started, because node {name} was lost"));
            self.end_container(id, exit, Death::Confirmed, now);
        }
    }
}
