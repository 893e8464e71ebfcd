//! Pods whose node kube-scheduler chooses, because it knows of rules that the manager does not.

use stokehold_protocol::{ContainerId, NodeName};

use super::Events;
use crate::books::{App, Hindrance, Leeway, Objection, Outlook};

/// Why an application's pods are no longer pinned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unpinned {
    /// kube-scheduler refused one on the manager's node, as for its claim's zone.
    Refused,
    /// One of its claims can be attached to only one node at a time.
    ByClaim,
}

impl Events<'_> {
    /// For an application's next pod.
    pub(super) fn leeway(&self, app: &App) -> Leeway {
        let Some(&unpinned) = self.own.unpinned.get(&app.id) else { return Leeway::None };
        let holders = if unpinned == Unpinned::ByClaim { self.claim_holders(app) } else { Vec::new() };
        if !holders.is_empty() {
            return Leeway::OneOf(holders);
        }
        // What kube-scheduler cannot see: nodes that lack an agent, or that were drained here.
        let closed = self
            .books
            .nodes()
            .iter()
            .filter(|(_, node)| matches!(node.closure(), Some(Objection::Silent | Objection::Draining)));
        Leeway::AnyBut(closed.map(|(name, _)| name).chain(self.own.awaiting_agents.keys()).cloned().collect())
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
            let sharers =
                self.books.apps().values().filter(|other| claims(other).iter().any(|claim| wanted.contains(claim)));
            holders.extend(sharers.flat_map(nodes));
        }
        holders.sort_unstable();
        holders.dedup();
        holders
    }

    /// A container's volume is attached to another node. If a pod of ours has it there, the container must go there
    /// too. Otherwise it is probably being detached.
    pub fn volume_is_elsewhere(&mut self, id: ContainerId, message: String) {
        let Ok(container) = self.books.live_container(id) else { return };
        let holders = self.claim_holders(&self.books[id.app]);
        let must_move = !holders.is_empty() && !holders.contains(container.place());
        if must_move {
            self.own.unpinned.insert(id.app, Unpinned::ByClaim);
        }
        let outlook = if must_move { Outlook::Misplaced } else { Outlook::Slow };
        self.hinder(id, Some(Hindrance { outlook, message }));
    }

    /// Takes note of the node that a container's pod is on, and books it there.
    pub fn bind(&mut self, id: ContainerId, name: &NodeName) {
        let Some(container) = self.books.live_container(id).ok().filter(|container| container.place() != name) else {
            return;
        };
        if self.books.nodes().contains_key(name) && !self.books[&container.node].is_whole_namespace() {
            self.books.edit_container(id, |container| container.node = name.clone());
            // The pod may have taken room that was reserved there.
            self.books.edit_node(name, |_, _| ());
        } else {
            self.books.edit_container(id, |container| container.bound_to = Some(name.clone()));
        }
    }
}
