//! Containers as processes: each node's agent long-polls for the set that should exist.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use stokehold_protocol::{ContainerId, LaunchOrder, NodeName, NodeOrders};
use tokio::sync::watch;

use super::Launcher;
use crate::tokens::Tokens;
use stokehold_manager_core::{App, Container};

type Wanted = watch::Sender<BTreeMap<ContainerId, LaunchOrder>>;

pub struct AgentLauncher {
    tokens: Tokens,
    nodes: Mutex<HashMap<NodeName, Wanted>>,
}

impl AgentLauncher {
    pub fn new(tokens: Tokens) -> Self {
        Self { tokens, nodes: Mutex::default() }
    }

    /// What should exist on a node, as soon as that differs from what does, or else after `hold`.
    pub async fn orders(&self, node: &NodeName, existing: BTreeSet<ContainerId>, hold: Duration) -> NodeOrders {
        let mut wanted = self.wanted(node).subscribe();
        drop(tokio::time::timeout(hold, wanted.wait_for(|wanted| !wanted.keys().eq(&existing))).await);
        let containers = wanted.borrow().values().cloned().collect();
        NodeOrders { containers, forget: Vec::new() }
    }

    fn wanted(&self, node: &NodeName) -> Wanted {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner).entry(node.clone()).or_default().clone()
    }
}

impl Launcher for AgentLauncher {
    fn launch(&self, _: &App, container: &Container) {
        let (id, resources) = (container.id, container.resources.clone());
        let order = LaunchOrder { id, resources, bootstrap_token: self.tokens.bootstrap(id) };
        self.wanted(&container.node).send_modify(|wanted| drop(wanted.insert(id, order)));
    }

    fn remove(&self, id: ContainerId, node: &NodeName) {
        self.wanted(node).send_modify(|wanted| drop(wanted.remove(&id)));
    }
}
