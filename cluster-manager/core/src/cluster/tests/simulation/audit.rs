//! What must hold of the store, whichever manager wrote to it.

use super::*;

#[derive(Default)]
pub struct Audit {
    /// The key of the submission that each id was given to.
    acknowledged: BTreeMap<AppId, Option<String>>,
    /// What the store counted as lost at the last check.
    lost_nodes: BTreeSet<NodeName>,
    lost_containers: usize,
}

impl Audit {
    pub fn acknowledge(&mut self, id: AppId, key: Option<String>) {
        assert!(self.acknowledged.insert(id, key).is_none(), "{id} was acknowledged for two submissions");
    }

    /// `led_since` is when the leader's term began, if there is a leader. Call this before each change of that.
    pub fn check(&mut self, world: &World, led_since: Option<Time>) {
        let store = &world.store;
        for (id, key) in &self.acknowledged {
            let is_stored = store.apps.get(id).is_some_and(|(submission, ..)| submission.idempotency_key == *key);
            assert!(is_stored, "{id} was acknowledged, but the store does not have that submission");
        }

        for (name, node) in &store.nodes {
            let mut booked = Resources::default();
            let live = store.containers().filter(|container| container.exit.is_none() && container.node == *name);
            live.for_each(|container| booked += &container.resources);
            assert!(node.capacity.holds(&booked), "{name} is overbooked");
        }

        let nodes: BTreeSet<_> = store.nodes.iter().filter(|(_, it)| it.lost).map(|(name, _)| name.clone()).collect();
        let exits = store.containers().filter_map(|container| container.exit.as_ref());
        let containers = exits.filter(|exit| exit.cause == ExitCause::Lost).count();
        let has_listened = led_since.is_some_and(|began| world.now.since(began) >= world.rules.heartbeat);
        let has_lost_more = !nodes.is_subset(&self.lost_nodes) || containers > self.lost_containers;
        assert!(has_listened || !has_lost_more, "somebody was counted as lost before a leader had listened in full");
        (self.lost_nodes, self.lost_containers) = (nodes, containers);
    }
}
