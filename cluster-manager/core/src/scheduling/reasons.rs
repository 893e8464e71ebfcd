//! Why an application waits. Reasons are worked out when they are read, so they are never stale.

use std::collections::BTreeMap;

use stokehold_protocol::{Resources, Role, Span, Spec};

use super::application::Phase;
use super::node::Objection;
use super::scheduling::{Lot, PoolId, Room};
use super::{App, Cluster, Container, Load, Node, Padding, QueueId, Quota, Timer};

/// How many applications a reason names as holding the room.
const HOLDERS_NAMED: usize = 3;

impl Cluster {
    pub(super) fn app_reason(&self, app: &App) -> Option<String> {
        let wait = match &app.record.phase {
            Phase::Ended(outcome) => return outcome.reason.clone(),
            Phase::Ending(outcome) => return outcome.reason.as_ref().map(|reason| format!("stopping: {reason}")),
            Phase::Retrying => Some("stopping its executors before the next try".to_owned()),
            _ if self.timers.is_set(&Timer::LaunchBackoff(app.id)) => Some("pausing before the next try".to_owned()),
            Phase::Queued => Some(self.why_queued(app)),
            Phase::Admitted => self.why_incomplete(app),
        };
        let wait = match (wait, &self.missing_rights) {
            (Some(_), Some(missing)) if missing.are_vital && app.is_queued() => {
                Some(format!("waiting for an administrator: {}", missing.message))
            }
            (Some(wait), Some(missing)) => Some(format!("{wait}; also, {}", missing.message)),
            (wait, _) => wait,
        };
        match (wait, &app.record.setback) {
            (Some(wait), Some(setback)) => Some(format!("{wait}; earlier, {setback}")),
            (wait, setback) => wait.or(setback.clone()),
        }
    }

    pub(super) fn container_reason(&self, container: &Container) -> Option<String> {
        match container {
            Container { exit: Some(exit), .. } => Some(exit.message.clone()),
            Container { stop: Some(why), .. } => Some(format!("stopping because {why}")),
            Container { external: true, .. } => None,
            Container { notice: Some(notice), .. } => Some(format!("leaving because {}", notice.why)),
            Container { evicted: Some(why), .. } => {
                Some(format!("being drained, and starts again elsewhere unless it ends in time: {why}"))
            }
            Container { hindrance: Some(hindrance), .. } => Some(format!("held up: {}", hindrance.message)),
            Container { node, .. } if self.nodes[node].closure() == Some(Objection::NotReady) => {
                Some(format!("on {node}, which is not ready"))
            }
            Container { pid: Some(_), .. } => None,
            Container { claim: Some(_), node, .. } if self.nodes[node].record.lost => {
                Some(format!("waiting for its files, because the agent of {node} is silent"))
            }
            Container { claim: Some(_), .. } => Some("fetching its files".to_owned()),
            _ if self.nodes[&container.node].is_whole_namespace() => Some("waiting for its pod to start".to_owned()),
            Container { node, .. } => Some(format!("waiting for {node} to start it")),
        }
    }

    pub(super) fn node_reason(&self, node: &Node) -> Option<String> {
        let taints = node.tenancy.iter().flat_map(|tenancy| &tenancy.taints).map(|taint| format!("tainted {taint}"));
        match node.closure() {
            Some(Objection::Silent) => {
                Some(format!("its agent has stopped, or been silent for {}", Span(self.rules.heartbeat)))
            }
            Some(objection) => Some(format!("it {objection}")),
            None if node.is_whole_namespace() => {
                Some("it stands for all nodes, where kube-scheduler places the pods".to_owned())
            }
            None => taints.reduce(|all, taint| format!("{all}, {taint}")),
        }
    }

    /// Why an application could never be admitted to a queue.
    pub(super) fn over_cap(&self, queue: QueueId, spec: &Spec, padding: &Padding) -> Option<String> {
        let all = padding.minimum(spec).size;
        let capped =
            self.queues.path(queue).map(|id| &self.queues[id]).filter(|queue| !queue.policy.cap.holds(&all)).last()?;
        let (needs, name, cap) = (needs(spec, padding), &capped.name, &capped.policy.cap);
        Some(format!("it needs {needs}, which is {all}, and the cap of queue {name} is {cap}"))
    }

    fn why_queued(&self, app: &App) -> String {
        let (spec, padding, queue) = (app.spec(), &app.record.padding, &self.queues[app.seat.queue]);
        if let Some(problem) = self.over_cap(app.seat.queue, spec, padding) {
            return format!("waiting for a higher cap: {problem}");
        }
        if let Some(quota) = self.queues.root().exceeded_quota(&app.minimum()) {
            let beyond = beyond_quota(quota, &needs(spec, padding), &app.minimum(), &Load::default());
            return format!("waiting for a higher quota: {beyond}");
        }
        if !self.could_ever_admit(app) {
            return self.why_parked(app);
        }
        let first = queue.line.first().map(|rank| rank.1).filter(|first| *first != app.id);
        let holder = self.agenda.holders.iter().copied().take_while(|holder| *holder != app.id).next();
        let wait = if let Some(full) = self.queues.at_running_limit(app.seat.queue) {
            let (name, most) = (&self.queues[full].name, self.queues[full].policy.max_running.unwrap_or_default());
            format!("waiting for a turn: queue {name} may run {most} at a time{}", self.holders(app, Some(full)))
        } else if let Some(ahead) = holder.or(first).filter(|_| self.has_room_now(app)) {
            format!("waiting behind {ahead}, which needs the free room first")
        } else if let Some(lot) = app.lots().first() {
            self.lack(app, lot, &app.minimum(), &needs(spec, padding))
        } else {
            "waiting for its turn".to_owned()
        };
        format!("{wait}; it is number {} in queue {}", queue.line.range(..app.rank()).count() + 1, queue.name)
    }

    pub(super) fn has_room_now(&self, app: &App) -> bool {
        self.queues.lacking_room(app.seat.queue, &app.minimum()).is_none() && self.place_gang(app, Room::Free).is_some()
    }

    /// Says that there is no room for `size`, which is `what` it needs, and who has that room.
    fn lack(&self, app: &App, lot: &Lot, size: &Load, what: &str) -> String {
        if app.seat.promise.is_some() {
            return format!("waiting for preempted executors to leave: it needs {what}");
        }
        let load = |queue: &super::Queue| size + &queue.account.used + &queue.account.owed - &app.seat.posted.owed;
        if let Some(capped) = self.queues.capped(app.seat.queue, load) {
            let (queue, holders) = (&self.queues[capped], self.holders(app, Some(capped)));
            if let Some(quota) = queue.exceeded_quota(&load(queue)) {
                return format!(
                    "waiting for quota: {}{holders}",
                    beyond_quota(quota, what, size, &(load(queue) - size))
                );
            }
            let (name, used, cap) = (&queue.name, &queue.account.used.size, &queue.policy.cap);
            return format!(
                "waiting for room in queue {name}, which holds {used} of its cap of {cap}: it needs {what}{holders}"
            );
        }
        let free: Resources = self.rooms(lot.pool, Room::Free).map(|(_, room)| room).sum();
        let free = beside(free, &size.size);
        let absent = lot.size.extended.keys().filter(|name| !free.extended.contains_key(*name));
        let absent: String = absent.map(|name| format!(", and no {name}")).collect();
        let have = match self.rules.namespace_only {
            true if self.bounded_part(free.clone()).is_empty() => "the namespace has CPU and memory".to_owned(),
            true => format!("the namespace has {}", self.bounded_part(free)),
            false => format!("the nodes have {free}"),
        };
        format!("waiting for room: it needs {what}, and {have} free in all{absent}{}", self.holders(app, None))
    }

    /// The other applications that hold most: in a queue, or else of what this one lacks.
    fn holders(&self, app: &App, within: Option<QueueId>) -> String {
        let wanted = app.minimum().size;
        let weight = |other: &App| {
            let mut held = other.booked().size;
            held.extended.retain(|name, _| wanted.extended.contains_key(name));
            (!held.extended.is_empty(), held.dominant_share(&self.pools.capacity).to_bits())
        };
        let is_within = |other: &&App| within.is_none_or(|queue| self.queues.is_within(other.seat.queue, queue));
        let others = self.apps.values().filter(|other| other.id != app.id && other.seat.posted.running > 0);
        let mut others: Vec<_> = others.filter(is_within).collect();
        others.sort_by_cached_key(|other| std::cmp::Reverse(weight(other)));
        let name = |other: &&App| format!("{} of queue {} ({})", other.id, other.queue_name(), other.booked().size);
        let mut named: Vec<_> = others.iter().take(HOLDERS_NAMED).map(name).collect();
        named.extend((others.len() > HOLDERS_NAMED).then(|| format!("and {} more", others.len() - HOLDERS_NAMED)));
        if named.is_empty() { String::new() } else { format!("; room is held by {}", named.join(", ")) }
    }

    /// The nodes that would have a container of a pool if they had the room, with their room.
    fn rooms(&self, pool: PoolId, room: Room) -> impl Iterator<Item = (&Node, Resources)> {
        let willing = self.nodes.values().filter(move |node| node.listing.is_in(pool));
        willing.map(move |node| (node, if matches!(room, Room::Free) { node.free() } else { node.capacity() }))
    }

    fn fits_some_node(&self, lot: &Lot) -> bool {
        self.fitting(lot.pool, &lot.size, Room::Whole).next().is_some()
    }

    fn why_parked(&self, app: &App) -> String {
        let lots = app.lots();
        if self.rules.namespace_only && !self.pools.capacity.is_zero() {
            let (needs, capacity) = (needs(app.spec(), &app.record.padding), &self.pools.capacity);
            let lack = match app.minimum().size.extended.keys().find(|name| !capacity.extended.contains_key(*name)) {
                Some(name) => format!("neither a ResourceQuota nor the chart's capacity names {name}"),
                None => format!("the namespace's capacity is {}", self.bounded_part(capacity.clone())),
            };
            format!("waiting for a higher capacity: it needs {needs}, and {lack}")
        } else if self.nodes.is_empty() {
            "waiting for a node: no agent has joined".to_owned()
        } else if let Some(lot) = lots.iter().rfind(|lot| !self.fits_some_node(lot)) {
            self.fits_no_node(lot)
        } else {
            let whole: Resources = self
                .rooms(lots.first().map_or(app.pool(Role::Driver), |lot| lot.pool), Room::Whole)
                .map(|(_, room)| room)
                .sum();
            let (needs, whole) = (needs(app.spec(), &app.record.padding), beside(whole, &app.minimum().size));
            format!(
                "waiting for more nodes: it needs {needs}, which cannot be placed even on the idle cluster of {whole}"
            )
        }
    }

    fn fits_no_node(&self, Lot { role, pool, size, .. }: &Lot) -> String {
        let who = if *role == Role::Driver { "its driver" } else { "an executor" };
        // Of the nodes, show the one that comes closest.
        let nearness = |(_, room): &(_, Resources)| (room.times(1000).count_of(size), room.memory);
        let Some((node, largest)) = self.rooms(*pool, Room::Whole).max_by_key(nearness) else {
            return format!("waiting for a node that will have {who}: {}", self.objections(*pool));
        };
        let others = node.tenancy.as_ref().map(|t| format!(" beside other pods' {}", beside(t.others.clone(), size)));
        let (largest, others) = (beside(largest, size), others.unwrap_or_default());
        let closed = self.nodes.iter().find(|(_, node)| node.would_suit_later(self.pools.constraint(*pool), size));
        let closed = closed.and_then(|(name, node)| Some(format!("; {name} would do, but {}", node.closure()?)));
        let closed = closed.unwrap_or_default();
        format!("waiting for a larger node: {who} needs {size}, and the largest node has {largest}{others}{closed}")
    }

    /// Each objection once, with the first node that makes it.
    fn objections(&self, pool: PoolId) -> String {
        let mut objections = BTreeMap::new();
        for (name, node) in &self.nodes {
            if let Some(objection) = node.objection(self.pools.constraint(pool)) {
                objections.entry(objection.to_string()).or_insert((name, 0)).1 += 1;
            }
        }
        let told = objections.iter().take(5).map(|(objection, (name, count))| match count {
            1 => format!("{name} {objection}"),
            _ => format!("{name} {objection} (and {} more)", count - 1),
        });
        told.collect::<Vec<_>>().join("; ")
    }

    /// What an admitted application lacks to get any work done.
    fn why_incomplete(&self, app: &App) -> Option<String> {
        if let Some(wait) = app.driver().and_then(|driver| self.container_reason(driver)) {
            return Some(format!("the driver is {wait}"));
        }
        let lots = app.lots();
        if let Some(lot) = lots.iter().find(|lot| !self.rules.namespace_only && !self.fits_some_node(lot)) {
            return Some(self.fits_no_node(lot));
        }
        let in_trouble = |executor: &&Container| {
            executor.hindrance.is_some()
                || executor.notice.is_some()
                || self.nodes[&executor.node].closure() == Some(Objection::NotReady)
        };
        let told =
            |executor: &Container| Some(format!("executor {} is {}", executor.id, self.container_reason(executor)?));
        if let Some(executor) = app.live_executors().find(in_trouble) {
            return told(executor);
        }
        let working = app.live_executors().any(|executor| executor.pid.is_some() && !executor.is_leaving());
        match lots.first() {
            Some(lot) if app.shortfall() > 0 => {
                let what = format!("{} of its minimum executors back, of {} each", lot.count, lot.size);
                Some(self.lack(app, lot, &Load::one(&lot.size), &what))
            }
            Some(lot) => {
                Some(self.lack(app, lot, &Load::one(&lot.size), &format!("more executors of {} each", lot.size)))
            }
            None => app.live_executors().next().filter(|_| !working).and_then(told),
        }
    }
}

/// Room as it is shown beside a `need`: without its disk, unless that needs some.
fn beside(room: Resources, need: &Resources) -> Resources {
    if need.disk.is_zero() { Resources { disk: need.disk, ..room } } else { room }
}

/// Says that `size`, which is `what` an application needs, does not fit in a quota beside what is `booked`.
fn beyond_quota(quota: &Quota, what: &str, size: &Load, booked: &Load) -> String {
    let [needed, left, hard] = [quota.cost(size), quota.room().saturating_sub(quota.cost(booked)), quota.hard]
        .map(|amount| quota.show(amount));
    let Quota { name, item, .. } = quota;
    format!(
        "it needs {what}, which counts as {needed} of {item}, and the ResourceQuota {name} has {left} of {hard} left"
    )
}

fn needs(spec: &Spec, padding: &Padding) -> String {
    let (driver, executor) = (padding.size(spec, Role::Driver), padding.size(spec, Role::Executor));
    let padded = if padding.minimum(spec).size == spec.minimum() { "" } else { " (with what Kubernetes adds to pods)" };
    let needs = match spec.executors.reserved() {
        1 if driver.is_zero() => format!("an executor of {executor}"),
        count if driver.is_zero() => format!("{count} executors of {executor} each"),
        0 => format!("a driver of {driver}"),
        1 => format!("a driver of {driver} and an executor of {executor}"),
        count => format!("a driver of {driver} and {count} executors of {executor} each"),
    };
    needs + padded
}
