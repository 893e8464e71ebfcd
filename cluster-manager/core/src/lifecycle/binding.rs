//! Pods whose node kube-scheduler chooses, because it knows of rules that the manager does not.

use stokehold_protocol::{ContainerId, NodeName};

use super::node::Objection;
use super::{App, Cluster, Hindrance, Outlook, Time};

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

/// Why an application's pods are no longer pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unpinned {
    /// kube-scheduler refused one on the manager's node, as for its claim's zone.
    Refused,
    /// One of its claims can be attached to only one node at a time.
    ByClaim,
}

impl Cluster {
    /// For an application's next pod.
    pub(super) fn leeway(&self, app: &App) -> Leeway {
        let Some(unpinned) = app.unpinned else { return Leeway::None };
        let holders = if unpinned == Unpinned::ByClaim { self.claim_holders(app) } else { Vec::new() };
        if !holders.is_empty() {
            return Leeway::OneOf(holders);
        }
        // What kube-scheduler cannot see: nodes that lack an agent, or that were drained here.
        let closed = self
            .nodes
            .iter()
            .filter(|(_, node)| matches!(node.closure(), Some(Objection::Silent | Objection::Draining)));
        Leeway::AnyBut(closed.map(|(name, _)| name).chain(self.awaiting_agents.keys()).cloned().collect())
    }

    /// The nodes on which an application's claims are mounted: by its own pods, or else by other applications'.
    fn claim_holders(&self, app: &App) -> Vec<NodeName> {
        let claims =
            |app: &App| app.spec().volumes.iter().filter_map(|volume| volume.claim.clone()).collect::<Vec<_>>();
        let nodes = |app: &App| {
            let mounted = app.live().filter(|container| container.is_claimed() && !container.external);
            mounted.map(|container| container.place().clone()).collect::<Vec<_>>()
        };
        let (wanted, mut holders) = (claims(app), nodes(app));
        if holders.is_empty() {
            let sharers = self.apps.values().filter(|other| claims(other).iter().any(|claim| wanted.contains(claim)));
            holders.extend(sharers.flat_map(nodes));
        }
        holders.sort_unstable();
        holders.dedup();
        holders
    }

    /// A container's volume is attached to another node. If a pod of ours has it there, the container must go there too.
    /// Otherwise it is probably being detached.
    pub fn volume_is_elsewhere(&mut self, id: ContainerId, message: String, now: Time) {
        let Ok(container) = self.live_container(id) else { return };
        let holders = self.claim_holders(&self.apps[&id.app]);
        let must_move = !holders.is_empty() && !holders.contains(container.place());
        if must_move {
            self.app_mut(id.app).unpinned = Some(Unpinned::ByClaim);
        }
        self.hinder(
            id,
            Some(Hindrance { outlook: if must_move { Outlook::Misplaced } else { Outlook::Slow }, message }),
            now,
        );
    }

    /// Takes note of the node that a container's pod is on, and books it there.
    pub fn bind(&mut self, id: ContainerId, name: &NodeName) {
        let Some(container) = self.live_container(id).ok().filter(|container| container.place() != name) else {
            return;
        };
        if self.nodes.contains_key(name) && !self.nodes[&container.node].is_whole_namespace() {
            self.relocate(id, name);
            self.node_changed(name);
        } else {
            self.container_mut(id).bound_to = Some(name.clone());
        }
    }
}
