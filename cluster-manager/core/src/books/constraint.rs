//! Nodes that belong to Kubernetes: what others hold there, and whom a node refuses.

use std::collections::BTreeMap;
use std::fmt;

use stokehold_protocol::{Exit, ExitCause, NodeName, Resources, TaintEffect, Toleration, TolerationOperator};

use super::{Cluster, Death, Time, Timer};

/// What Kubernetes says of a node. It is never stored, since the watches bring it anew after a restart.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tenancy {
    pub allocatable: Resources,
    /// The requests of every pod that is not booked here.
    pub others: Resources,
    /// How many pods the others leave room for.
    pub pod_slots: u32,
    pub ready: bool,
    pub cordoned: bool,
    pub labels: BTreeMap<String, String>,
    /// Only those that keep pods away.
    pub taints: Vec<Taint>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: TaintEffect,
}

impl Taint {
    pub fn yields_to(&self, toleration: &Toleration) -> bool {
        let matches = match toleration.operator {
            TolerationOperator::Exists => toleration.key.is_empty() || toleration.key == self.key,
            TolerationOperator::Equal => toleration.key == self.key && toleration.value == self.value,
        };
        matches && toleration.effect.is_none_or(|effect| effect == self.effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

impl Cluster {
    /// Takes Kubernetes' word on a node, which is used once its agent has joined too.
    pub fn observe_node(&mut self, name: &NodeName, tenancy: Tenancy, now: Time) {
        let Some(node) = self.nodes.get_mut(name) else {
            self.awaiting_agents.insert(name.clone(), tenancy);
            return;
        };
        let ready = tenancy.ready;
        node.tenancy = Some(tenancy);
        self.node_changed(name);
        if !ready {
            self.move_unclaimed(name, now);
        }
    }

    /// Forgets every node that Kubernetes no longer has. What ran there may still run.
    pub fn retain_nodes(&mut self, exists: impl Fn(&NodeName) -> bool, now: Time) {
        self.awaiting_agents.retain(|name, _| exists(name));
        let gone: Vec<_> = self.nodes.keys().filter(|name| !exists(name)).cloned().collect();
        for name in gone {
            // It is left from an install that saw no nodes. It stays, closed, while anything runs there.
            if self.nodes[&name].is_whole_namespace() && !self.nodes[&name].residents.is_empty() {
                self.node_changed(&name);
                continue;
            }
            self.lose_node(&name, now);
            for id in self.containers_on(&name) {
                let exit = Exit::new(ExitCause::Lost, format!("was lost: its node {name} was removed"));
                self.end_container(id, exit, Death::Presumed, now);
            }
            self.timers.cancel(&Timer::NodeSilent(name.clone()));
            self.nodes.remove(&name);
        }
    }
}
