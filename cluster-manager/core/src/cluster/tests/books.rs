//! What must hold after every step, worked out afresh from the containers.

use stokehold_protocol::Role;

use super::*;
use crate::books::{Account, Room};

impl World {
    /// The store has what the leader has. Without the check on writes that says nothing of harm, so it is not demanded.
    pub(super) fn check_stored(&self) {
        if self.store.lets_any_epoch_write {
            return;
        }
        for app in self.apps() {
            let (_, record, containers) = &self.store.apps[&app.id];
            // What heartbeats raise is not worth a write.
            let lasting = |it: &Container| Container { peak_memory: None, used: None, ..it.clone() };
            let are_stored = app.containers().map(lasting).eq(containers.values().map(lasting));
            assert!(*record == app.record && are_stored, "{} is not stored", app.id);
        }
        self.nodes().for_each(|(name, node)| assert_eq!(self.store.nodes[name], node.record));
    }

    /// `before` is what each queue used before the step, since a cap that was lowered may stay passed for a while.
    pub(super) fn check_books(&self, before: &[Resources]) {
        let mut on_nodes: BTreeMap<&NodeName, (Resources, Resources, Resources, usize)> = BTreeMap::new();
        let mut in_queues: BTreeMap<QueueId, Account> = BTreeMap::new();
        for app in self.apps() {
            let mut booked = Resources::default();
            for container in app.live() {
                let (on_node, leaving, _, residents) = on_nodes.entry(&container.node).or_default();
                *on_node += &container.resources;
                *leaving += container.resources.times(container.is_leaving().into());
                *residents += 1;
                booked += &container.resources;
            }
            for name in app.reserved() {
                on_nodes.entry(name).or_default().0 += app.size(Role::Executor);
                booked += app.size(Role::Executor);
            }
            for (name, size) in app.promise.iter().flat_map(|promise| &promise.slots) {
                on_nodes.entry(name).or_default().2 += size;
            }
            assert_eq!(app.booked().size, booked, "{}", app.id);
            assert!(booked.is_zero() || !app.is_queued() && !app.state().is_final(), "{} holds room", app.id);
            assert!(app.spec().executors.max.is_none_or(|max| app.live_executors().count() <= max as usize));
            if !app.state().is_final() {
                let account = Account::of(app);
                for queue in self.books.queues().path(app.queue) {
                    in_queues.entry(queue).or_default().replace(&Account::default(), &account);
                }
            }
        }
        for (name, node) in self.nodes() {
            let books = (node.booked.clone(), node.leaving.clone(), node.held.clone(), node.residents.len());
            assert_eq!(books, on_nodes.remove(name).unwrap_or_default(), "{name}");
            assert!(node.tenancy.is_some() || node.capacity().holds(&node.booked), "{name} is overbooked");
        }
        for (at, queue) in self.books.queues().named().enumerate() {
            let account = in_queues.remove(&self.books.queues().find(&queue.name).unwrap()).unwrap_or_default();
            assert_eq!(queue.account, account, "{}", queue.name);
            let has_grown = before.get(at).is_some_and(|before| !before.holds(&account.used.size));
            assert!(!has_grown || queue.policy.cap.holds(&account.used.size), "{} passed its cap", queue.name);
            assert!(queue.policy.max_running.is_none_or(|most| account.running <= most), "{}", queue.name);
        }
    }

    /// Too slow for every step: the indexes agree with the nodes, and every wait has a reason.
    pub(super) fn check_views(&self) {
        for app in self.apps().filter(|app| !app.state().is_final()) {
            assert!(app.need().is_none() || self.reasons().of_app(app).is_some(), "{} waits in silence", app.id);
            let (pool, size) = (app.pool(Role::Executor), app.size(Role::Executor));
            let willing =
                self.nodes().filter(|(_, node)| node.objection(self.books.pools().constraint(pool)).is_none());
            let fitting: BTreeSet<_> =
                willing.filter(|(_, node)| node.free().holds(&size)).map(|(name, _)| name).collect();
            assert_eq!(self.books.pools().fitting(pool, &size, Room::Free).collect::<BTreeSet<_>>(), fitting);
        }
    }
}
