//! Booking and freeing room on nodes: for containers, reservations, holds and promises.

use stokehold_protocol::{AppId, ContainerId, Memory, NodeName, Resources, Role};

use super::{Books, Container, Load, Need, Node, NoticeRecord, QueueId, STILL_KNOWN};
use crate::time::Time;

/// Room that is being freed for an application, and that nobody else may take.
#[derive(Debug, Clone)]
pub struct Promise {
    pub slots: Vec<(NodeName, Resources)>,
    pub until: Time,
}

impl Books {
    pub fn add_container(&mut self, container: Container) {
        let id = container.id;
        let record = self.record_mut(id.app);
        if container.role() == Role::Driver {
            record.driver = Some(id.index);
        }
        self.changed.containers.push(id);
        self.enter_on_node(&container);
        self.app_mut(id.app).add(container);
    }

    /// Changes a live container in any way, and has it stored.
    pub fn edit_container(&mut self, id: ContainerId, change: impl FnOnce(&mut Container)) {
        self.rebook_container(id, change);
        self.changed.apps.insert(id.app);
        self.changed.containers.push(id);
        self.needs_pass |= self.live_container(id).map_or(true, Container::is_leaving);
    }

    /// Gives an executor notice, or takes that back, only to see what would come of it. Nothing is stored.
    pub fn try_notice(&mut self, id: ContainerId, notice: Option<NoticeRecord>) {
        self.rebook_container(id, |container| container.notice = notice);
    }

    /// Raises what a live container has used, which is not worth a write.
    pub fn note_use(&mut self, id: ContainerId, peak: Option<Memory>, cpu_milliseconds: Option<u64>, now: Time) {
        self.app_mut(id.app).note_use(id, peak, cpu_milliseconds, now);
    }

    pub fn reserve(&mut self, id: AppId, name: NodeName) {
        let size = self[id].size(Role::Executor);
        self.rebook(&name, |node| node.reserve(id, &size));
        self.record_mut(id).reserved.push(name);
    }

    /// Gives up one reservation on a node.
    pub fn unreserve(&mut self, id: AppId, name: &NodeName) {
        if let Some(at) = self[id].reserved().iter().rposition(|reserved| reserved == name) {
            self.record_mut(id).reserved.remove(at);
            let size = self[id].size(Role::Executor);
            self.rebook(name, |node| node.unreserve(id, &size));
        }
    }

    pub fn release_reservations(&mut self, id: AppId, which: impl Fn(&NodeName) -> bool) {
        for name in self[id].record.reserved.clone().iter().rev().filter(|name| which(name)) {
            self.unreserve(id, name);
        }
        self.needs_pass = true;
    }

    /// Looks at the books as they would be if `size` of a node's booked room were free.
    pub fn as_if_free<T>(&mut self, name: &NodeName, size: &Resources, look: impl FnOnce(&Self) -> T) -> T {
        self.rebook(name, |node| node.booked -= size);
        let seen = look(self);
        self.rebook(name, |node| node.booked += size);
        seen
    }

    pub fn hold_on_node(&mut self, name: &NodeName, size: &Resources) {
        self.rebook(name, |node| node.held += size);
    }

    pub fn release_on_node(&mut self, name: &NodeName, size: &Resources) {
        self.rebook(name, |node| node.held -= size);
    }

    pub fn hold_in_queue(&mut self, id: QueueId, size: &Load) {
        self.queues[id].held += size;
    }

    pub fn release_in_queue(&mut self, id: QueueId, size: &Load) {
        self.queues[id].held -= size;
    }

    /// Adds to what an application is promised. A promise that it already has keeps its own deadline.
    pub fn promise(&mut self, id: AppId, Promise { slots, until }: Promise, now: Time) {
        for (name, size) in slots {
            self.hold_on_node(&name, &size);
            self.app_mut(id).promise.get_or_insert(Promise { slots: Vec::new(), until }).slots.push((name, size));
            self.lists.promised.insert(id);
        }
        self.post(id, now);
    }

    pub fn withdraw_promise(&mut self, id: AppId, now: Time) -> Option<Promise> {
        let promise = self.app_mut(id).promise.take()?;
        promise.slots.iter().for_each(|(name, size)| self.release_on_node(name, size));
        self.lists.promised.remove(&id);
        self.post(id, now);
        Some(promise)
    }

    /// After a trial that was undone, an application has waited as long as it had `before`, if its need is the same.
    pub fn resume_wait(&mut self, id: AppId, before: Option<(Need, Time)>) {
        let waiting = &mut self.app_mut(id).waiting;
        if waiting.zip(before).is_some_and(|(now, before)| now.0 == before.0) {
            *waiting = before;
        }
    }

    /// Takes a container off every sum, changes it, and puts it back.
    fn rebook_container(&mut self, id: ContainerId, change: impl FnOnce(&mut Container)) {
        self.stale.insert(id.app);
        let Self { apps, nodes, .. } = self;
        let app = apps.get_mut(&id.app).expect(STILL_KNOWN);
        let names = app.edit(id, |container| {
            let from = container.node.clone();
            nodes.get_mut(&from).into_iter().for_each(|node| node.leave(container));
            change(container);
            nodes.get_mut(&container.node).into_iter().for_each(|node| node.enter(container));
            [Some(from).filter(|from| *from != container.node), Some(container.node.clone())]
        });
        // The pools hear of it only now, since most changes leave the node's free room as it was.
        names.iter().flatten().for_each(|name| self.rebook(name, |_| ()));
    }

    pub(super) fn enter_on_node(&mut self, container: &Container) {
        self.rebook(&container.node, |node| node.enter(container));
    }

    /// Changes a node's sums.
    pub(super) fn rebook(&mut self, name: &NodeName, change: impl FnOnce(&mut Node)) {
        // A promise may outlive its node.
        let Some(node) = self.nodes.get_mut(name) else { return };
        change(node);
        let vacating = &mut self.lists.vacating;
        if node.leaving.is_zero() {
            vacating.remove(name)
        } else {
            vacating.insert(name.clone())
        };
        self.pools.update(name, node);
    }
}
