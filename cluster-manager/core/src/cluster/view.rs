//! The state as the API shows it.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Bound;

use serde::Serialize;
use stokehold_protocol::{
    self as wire, ContainerId, ExecutorExit, Exit, Grant, GrantedExecutor, KeeperAddress, NodeName, NodeState, Notice,
    NoticeCause, Reason,
};

use super::Cluster;
use crate::books::{App, Container, Node, Objection, Queue, Refusal};
use crate::scheduling::Reasons;
use crate::time::Time;
use crate::timetable::Schedule;

/// A version that follows from the content, so that it needs no counter and survives a restart.
fn version_of(content: &impl Serialize) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(content).expect("wire types have string keys"));
    format!("{:016x}", hasher.finish())
}

impl Cluster {
    /// Shows an application of this cluster, or an ended one from the store.
    pub fn show_app(&self, app: &App, now: Time) -> wire::Application {
        let (record, state) = (&app.record, app.state());
        let exit = app.driver().and_then(|driver| driver.exit.as_ref()).filter(|_| state.is_final());
        let (reason, reason_detail) = told(self.reasons().of_app(app));
        let shown = wire::Application {
            id: app.id,
            name: app.name().to_owned(),
            queue: app.queue_name().to_owned(),
            owner: app.submission.owner.clone(),
            labels: app.spec().labels.clone(),
            state,
            reason,
            reason_detail,
            exit_code: exit.and_then(Exit::shell_code),
            signal: exit.and_then(|exit| exit.signal),
            attempt: record.attempt,
            booked: app.booked().size,
            submitted_at: record.submitted_at.timestamp(),
            started_at: record.started_at.map(Time::timestamp),
            ended_at: record.ended_at.map(Time::timestamp),
            containers: app.containers().map(|container| self.show_container(app, container)).collect(),
            unlisted_containers: app.unlisted(),
            version: String::new(),
            usage: wire::Usage::default(),
            used: wire::Usage::default(),
            cancelled_by: record.cancelled_by.clone(),
            schedule: app.submission.origin.schedule.clone(),
            scheduled_at: app.submission.origin.scheduled_at.map(Time::timestamp),
            rerun_of: app.submission.origin.rerun_of,
            namespace: app.submission.namespace.clone(),
        };
        wire::Application {
            version: version_of(&shown),
            usage: app.usage(now).into(),
            used: app.used().into(),
            ..shown
        }
    }

    fn show_container(&self, app: &App, container: &Container) -> wire::Container {
        let (reason, reason_detail) = told(self.reasons().of_container(container));
        let pod_prefix = self.rules.pod_prefix.as_ref().filter(|_| !container.external);
        wire::Container {
            id: container.id,
            role: container.role(),
            node: container.place().clone(),
            state: container.state(),
            reason,
            reason_detail,
            resources: container.program_size(),
            pid: container.pid,
            pod: pod_prefix.map(|prefix| app.submission.pod_name(prefix, container.id, container.role())),
            exit_code: container.exit.as_ref().and_then(Exit::shell_code),
            signal: container.exit.as_ref().and_then(|exit| exit.signal),
            cause: container.exit.as_ref().map(|exit| exit.cause),
            peak_memory: container.peak_memory,
            connect_port: container.connect_port,
            cpu_seconds: container.used.map(|used| wire::Usage::from(used.amount).core_seconds),
            placed_at: container.placed_at.timestamp(),
            started_at: container.started_at.map(Time::timestamp),
            ended_at: container.ended_at.map(Time::timestamp),
        }
    }

    pub fn show_schedule(&self, name: &str) -> Option<wire::Schedule> {
        let Schedule { definition, progress, .. } = self.timetable.schedules().get(name)?;
        let with_state = |run: &wire::Run| wire::Run {
            state: run.state.or_else(|| Some(self.app(run.application?)?.state())),
            ..run.clone()
        };
        Some(wire::Schedule {
            name: name.to_owned(),
            owner: definition.owner.clone(),
            queue: definition.queue().map(str::to_owned),
            cron: definition.request.cron.clone(),
            time_zone: definition.time_zone().to_owned(),
            overlap: definition.overlap(),
            catch_up: wire::Span(definition.catch_up()),
            paused: progress.paused,
            is_declared: definition.object.is_some(),
            next_run: progress.next.map(Time::timestamp),
            waiting: progress.waiting.len() as u32,
            runs: progress.runs.iter().map(with_state).collect(),
            spec: definition.request.spec.stated(),
        })
    }

    /// The nodes in the order of their names.
    pub fn show_nodes(&self, after: Option<NodeName>, now: Time) -> impl Iterator<Item = wire::Node> {
        let nodes = self.books.nodes().range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        nodes.map(move |(name, node)| self.show_node(name, node, now))
    }

    pub fn show_node(&self, name: &NodeName, node: &Node, now: Time) -> wire::Node {
        let (reason, reason_detail) = told(self.reasons().of_node(node));
        wire::Node {
            name: name.clone(),
            state: match node.closure() {
                None => NodeState::Ready,
                Some(Objection::Cordoned | Objection::ShortOfDisk) => NodeState::Cordoned,
                Some(Objection::Draining) => NodeState::Draining,
                Some(_) => NodeState::Lost,
            },
            reason,
            reason_detail,
            address: node.record.host.clone(),
            platform: node.record.platform.clone(),
            capacity: node.capacity(),
            booked: node.booked.clone(),
            containers: node.residents.len() as u32,
            limits_enforced: node.record.limits_enforced,
            heartbeat_age_ms: if node.is_whole_namespace() {
                0
            } else {
                now.since(node.record.silent_since.unwrap_or(node.last_heard)).as_millis() as u64
            },
        }
    }

    pub fn show_queues(&self, now: Time) -> Vec<wire::Queue> {
        let exists = |queue: &&Queue| queue.configured || queue.account.queued + queue.account.running > 0;
        let show = |Queue { name, parent, policy, account, meter, .. }: &Queue| wire::Queue {
            name: name.clone(),
            parent: parent.map(|id| self.books[id].name.clone()).filter(|name| !name.is_empty()),
            open: policy.open,
            guarantee: policy.guarantee.clone(),
            cap: policy.cap.clone(),
            weight: policy.weight,
            max_running: policy.max_running,
            order: policy.order,
            queued: account.queued,
            running: account.running,
            booked: account.used.size.clone(),
            share: account.used.size.dominant_share(&self.books.pools().capacity).min(1.0),
            usage: meter.read(&account.used.size, now).into(),
        };
        self.books.queues().named().filter(exists).map(show).collect()
    }

    /// What answers a driver's wish.
    pub fn grant(&self, driver: ContainerId) -> Result<Grant, Refusal> {
        self.books.live_container(driver)?;
        let app = &self.books[driver.app];
        let executors = app.live_executors().map(|executor| GrantedExecutor {
            id: executor.id,
            group: executor.group_name().to_owned(),
            node: executor.place().clone(),
            resources: executor.program_size(),
            state: executor.state(),
            notice: executor.notice.as_ref().map(|notice| Notice { cause: notice.cause, grace: notice.grace }),
            keepers: self.keepers(executor),
        });
        let exits = app.unacknowledged().filter_map(|executor| {
            let (group, node) = (executor.group_name().to_owned(), executor.place().clone());
            Some(ExecutorExit { id: executor.id, group, node, exit: executor.exit.clone()? })
        });
        let grant = Grant { version: String::new(), executors: executors.collect(), exits: exits.collect() };
        Ok(Grant { version: version_of(&grant), ..grant })
    }

    /// Its own node's keeper; and when it has notice, another node's, which goes first if its own node may go too.
    fn keepers(&self, executor: &Container) -> Vec<KeeperAddress> {
        let address = |(name, node): (&NodeName, &Node)| {
            let port = node.record.keeper_port.filter(|_| !node.record.lost && !node.record.short_of_disk)?;
            Some(KeeperAddress {
                node: name.clone(),
                host: node.record.host.clone(),
                port,
                key: node.record.keeper_key,
            })
        };
        let own = self.books.nodes().get(&executor.node).and_then(|node| address((&executor.node, node)));
        let Some(notice) = &executor.notice else { return own.into_iter().collect() };
        let onwards =
            self.books.nodes().range(&executor.node..).skip(1).chain(self.books.nodes().range(..&executor.node));
        let other = onwards.filter(|(_, node)| node.closure().is_none()).find_map(address);
        let both = if notice.cause == NoticeCause::Preempted { [own, other] } else { [other, own] };
        both.into_iter().flatten().collect()
    }

    pub(super) fn reasons(&self) -> Reasons<'_> {
        Reasons { books: &self.books, lifecycle: &self.lifecycle, scheduler: &self.scheduler, rules: &self.rules }
    }
}

/// A reason as the API gives it: its sentence, and its detail.
fn told(reason: Option<impl Into<Reason>>) -> (Option<String>, Option<Box<Reason>>) {
    reason.map(Into::into).map(|reason| (reason.to_string(), Box::new(reason))).unzip()
}
