//! The state as the API shows it.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Bound;

use serde::Serialize;
use stokehold_protocol::{self as wire, Exit, NodeName, NodeState};

use super::node::Objection;
use super::{App, Cluster, Container, Node, Queue, Time};

/// A version that follows from the content, so that it needs no counter and survives a restart.
pub(super) fn version_of(content: &impl Serialize) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(content).expect("wire types have string keys"));
    format!("{:016x}", hasher.finish())
}

impl Cluster {
    /// Shows an application of this cluster, or an ended one from the store.
    pub fn show_app(&self, app: &App, now: Time) -> wire::Application {
        let (record, state) = (&app.record, app.state());
        let exit = app.driver().and_then(|driver| driver.exit.as_ref()).filter(|_| state.is_final());
        let shown = wire::Application {
            id: app.id,
            name: app.name().to_owned(),
            queue: app.queue_name().to_owned(),
            owner: app.submission.owner.clone(),
            state,
            reason: self.app_reason(app),
            exit_code: exit.and_then(Exit::shell_code),
            signal: exit.and_then(|exit| exit.signal),
            attempt: record.attempt,
            booked: app.booked().size,
            submitted_at: record.submitted_at.timestamp(),
            started_at: record.started_at.map(Time::timestamp),
            ended_at: record.ended_at.map(Time::timestamp),
            containers: app.containers().map(|container| self.show_container(container)).collect(),
            unlisted_containers: app.unlisted(),
            version: String::new(),
            usage: wire::Usage::default(),
        };
        wire::Application { version: version_of(&shown), usage: record.meter.read(&shown.booked, now), ..shown }
    }

    fn show_container(&self, container: &Container) -> wire::Container {
        wire::Container {
            id: container.id,
            role: container.role(),
            node: container.place().clone(),
            state: container.state(),
            reason: self.container_reason(container),
            resources: container.program_size(),
            pid: container.pid,
            pod: self
                .rules
                .pod_prefix
                .as_ref()
                .filter(|_| !container.external)
                .map(|prefix| format!("{prefix}-{}", container.id)),
            exit_code: container.exit.as_ref().and_then(Exit::shell_code),
            signal: container.exit.as_ref().and_then(|exit| exit.signal),
            cause: container.exit.as_ref().map(|exit| exit.cause),
            peak_memory: container.peak_memory,
            placed_at: container.placed_at.timestamp(),
            started_at: container.started_at.map(Time::timestamp),
            ended_at: container.ended_at.map(Time::timestamp),
        }
    }

    /// The nodes in the order of their names.
    pub fn show_nodes(&self, after: Option<NodeName>, now: Time) -> impl Iterator<Item = wire::Node> {
        let nodes = self.nodes.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        nodes.map(move |(name, node)| self.show_node(name, node, now))
    }

    pub fn show_node(&self, name: &NodeName, node: &Node, now: Time) -> wire::Node {
        wire::Node {
            name: name.clone(),
            state: match node.closure() {
                None => NodeState::Ready,
                Some(Objection::Cordoned | Objection::ShortOfDisk) => NodeState::Cordoned,
                Some(Objection::Draining) => NodeState::Draining,
                Some(_) => NodeState::Lost,
            },
            reason: self.node_reason(node),
            address: node.record.host.clone(),
            platform: node.record.platform.clone(),
            capacity: node.capacity(),
            booked: node.booked.clone(),
            containers: node.residents.len() as u32,
            limits_enforced: node.record.limits_enforced,
            heartbeat_age_ms: if node.is_whole_namespace() { 0 } else { now.since(node.last_heard).as_millis() as u64 },
        }
    }

    pub fn show_queues(&self, now: Time) -> Vec<wire::Queue> {
        let exists = |queue: &&Queue| queue.configured || queue.account.queued + queue.account.running > 0;
        let show = |Queue { name, parent, policy, account, meter, .. }: &Queue| wire::Queue {
            name: name.clone(),
            parent: parent.map(|id| self.queues[id].name.clone()).filter(|name| !name.is_empty()),
            open: policy.open,
            guarantee: policy.guarantee.clone(),
            cap: policy.cap.clone(),
            weight: policy.weight,
            max_running: policy.max_running,
            order: policy.order,
            queued: account.queued,
            running: account.running,
            booked: account.used.size.clone(),
            share: account.used.size.dominant_share(&self.pools.capacity).min(1.0),
            usage: meter.read(&account.used.size, now),
        };
        self.queues.named().filter(exists).map(show).collect()
    }
}
