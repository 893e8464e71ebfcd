//! Nodes: joining, heartbeats, draining and loss.

use std::time::Duration;

use stokehold_protocol::{ContainerId, Exit, ExitCause, NodeName, NodeReport, NoticeCause, Span};

use super::{Death, Events, Timer};
use crate::books::{Node, NodeRecord, Refusal, Tenancy};

/// How long a lost node stays listed.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(7 * 86_400);

impl Events<'_> {
    /// An agent's registration or heartbeat.
    pub fn report_node(&mut self, name: &NodeName, report: NodeReport) -> Result<(), Refusal> {
        let known = self.books.nodes().get(name);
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
            silent_since: None,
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
        match known.map(|node| node.record == record) {
            Some(true) => {}
            Some(false) => self.books.edit_node(name, |old, _| *old = record),
            None => {
                let tenancy =
                    self.rules.pod_prefix.as_ref().map(|_| self.own.awaiting_agents.remove(name).unwrap_or_default());
                self.books.add_node(name, Node::new(record, tenancy, self.now), true);
            }
        }
        self.books.hear_from(name, self.now);
        let patience = if report.leaving { Duration::ZERO } else { self.rules.heartbeat };
        self.own.timers.set(Timer::NodeSilent(name.clone()), self.now + patience);

        for end in report.ended {
            if self.books.live_container(end.id).is_ok_and(|container| container.node == *name) {
                self.end_container(end.id, end.exit, Death::Confirmed);
            }
        }
        Ok(())
    }

    /// Moves away what has not started there. Running containers have their own heartbeats and outlive their agent.
    pub(super) fn lose_node(&mut self, name: &NodeName) {
        let Some(node) = self.books.nodes().get(name) else { return };
        // Kubernetes says when its own nodes are gone.
        if node.record.lost && node.residents.is_empty() && node.tenancy.is_none() {
            return self.books.remove_node(name);
        }
        let since = node.record.silent_since.unwrap_or(node.last_heard);
        self.own.timers.set(Timer::NodeSilent(name.clone()), self.now + FORGOTTEN_AFTER);
        self.books.edit_node(name, |record, _| (record.lost, record.silent_since) = (true, Some(since)));
        self.move_unclaimed(name);
    }

    /// Takes Kubernetes' word on a node, which is used once its agent has joined too.
    pub fn observe_node(&mut self, name: &NodeName, tenancy: Tenancy) {
        if !self.books.nodes().contains_key(name) {
            return drop(self.own.awaiting_agents.insert(name.clone(), tenancy));
        }
        let ready = tenancy.ready;
        self.books.edit_node(name, |_, old| *old = Some(tenancy));
        if !ready {
            self.move_unclaimed(name);
        }
    }

    /// Forgets every node that Kubernetes no longer has. What ran there may still run.
    pub fn retain_nodes(&mut self, exists: impl Fn(&NodeName) -> bool) {
        self.own.awaiting_agents.retain(|name, _| exists(name));
        let gone: Vec<_> = self.books.nodes().keys().filter(|name| !exists(name)).cloned().collect();
        for name in gone {
            // It is left from an install that saw no nodes. It stays, closed, while anything runs there.
            if self.books[&name].is_whole_namespace() && !self.books[&name].residents.is_empty() {
                self.books.edit_node(&name, |_, _| ());
                continue;
            }
            self.lose_node(&name);
            for id in self.containers_on(&name) {
                let exit = Exit::new(ExitCause::Lost, format!("was lost: its node {name} was removed"));
                self.end_container(id, exit, Death::Presumed);
            }
            self.own.timers.cancel(&Timer::NodeSilent(name.clone()));
            self.books.remove_node(&name);
        }
    }

    /// Closes a node and moves its executors away, or opens it again. Its drivers run to their end.
    pub fn drain(&mut self, name: &NodeName, draining: bool) {
        self.books.edit_node(name, |record, _| record.draining = draining);
        for id in self.containers_on(name).into_iter().filter(|_| draining) {
            self.give_notice(id, NoticeCause::Drained, &format!("its node {name} was drained"));
        }
    }

    fn move_unclaimed(&mut self, name: &NodeName) {
        for id in self.containers_on(name) {
            if self.books.live_container(id).is_ok_and(|container| !container.is_claimed()) {
                let exit = Exit::new(ExitCause::Lost, format!("never started, because node {name} was lost"));
                self.end_container(id, exit, Death::Confirmed);
            }
        }
    }

    fn containers_on(&self, name: &NodeName) -> Vec<ContainerId> {
        self.books.nodes().get(name).iter().flat_map(|node| &node.residents).copied().collect()
    }
}
