//! Why an application waits. Reasons are worked out when they are read, so they are never stale.
//!
//! This file finds the code and its fields. The protocol makes the sentence from them.

use std::collections::BTreeMap;

use stokehold_protocol::ReasonCode::{self, *};
use stokehold_protocol::{Holder, Needs, PlaceInQueue, Reason, Resources, Role, Span};

use super::Scheduler;
use super::placement::{could_ever_admit, has_room_now};
use crate::books::{App, Ask, Books, Container, Load, Node, Objection, Phase, PoolId, Queue, QueueId, Room};
use crate::lifecycle::{Lifecycle, bounded_part};
use crate::rules::Rules;

/// How many applications a reason names as holding the room.
const HOLDERS_NAMED: usize = 3;

pub struct Reasons<'a> {
    pub books: &'a Books,
    pub lifecycle: &'a Lifecycle,
    pub scheduler: &'a Scheduler,
    pub rules: &'a Rules,
}

impl Reasons<'_> {
    pub fn of_app(&self, app: &App) -> Option<Reason> {
        let (missing, setback) = (self.lifecycle.missing_rights(), app.record.setback.clone());
        let wait = match (&app.record.phase, missing) {
            (Phase::Ended(outcome), _) => return Some(Ended { message: outcome.reason.clone()? }.into()),
            (Phase::Ending(outcome), _) => return Some(Ending { message: outcome.reason.clone()? }.into()),
            (Phase::Queued, Some(missing)) if missing.are_vital => {
                return Some(Reason { setback, ..MissingRights { message: missing.message.clone() }.into() });
            }
            (Phase::Retrying, _) => Some(Retrying.into()),
            _ if self.lifecycle.is_backing_off(app.id) => Some(Pausing.into()),
            (Phase::Queued, _) => Some(self.why_queued(app)),
            (Phase::Admitted, _) => self.why_incomplete(app),
        };
        let Some(wait) = wait else { return Some(Recovered { message: setback? }.into()) };
        Some(Reason { missing_rights: missing.map(|missing| missing.message.clone()), setback, ..wait })
    }

    pub fn of_container(&self, container: &Container) -> Option<ReasonCode> {
        let node = container.node.clone();
        Some(match container {
            Container { exit: Some(exit), .. } => Ended { message: exit.message.clone() },
            Container { stop: Some(why), .. } => Stopping { why: why.clone() },
            Container { external: true, .. } => return None,
            Container { notice: Some(notice), .. } => Leaving { why: notice.why.clone() },
            Container { evicted: Some(why), .. } => BeingDrained { why: why.clone() },
            Container { hindrance: Some(hindrance), .. } => HeldUp { message: hindrance.message.clone() },
            _ if self.books[&node].closure() == Some(Objection::NotReady) => NodeNotReady { node },
            Container { pid: Some(_), .. } => return None,
            Container { claim: Some(_), .. } if self.books[&node].record.lost => AwaitingFiles { node },
            Container { claim: Some(_), .. } => Fetching,
            _ if self.books[&node].is_whole_namespace() => AwaitingPod,
            _ => AwaitingNode { node },
        })
    }

    pub fn of_node(&self, node: &Node) -> Option<ReasonCode> {
        let taints: Vec<_> = node.tenancy.iter().flat_map(|tenancy| &tenancy.taints).map(ToString::to_string).collect();
        match node.closure() {
            Some(Objection::Silent) => Some(AgentSilent { timeout: Span(self.rules.heartbeat) }),
            Some(objection) => Some(Closed { why: objection.to_string() }),
            None if node.is_whole_namespace() => Some(WholeNamespace),
            None => (!taints.is_empty()).then_some(Tainted { taints }),
        }
    }

    fn why_queued(&self, app: &App) -> Reason {
        let (queues, queue, needs) = (self.books.queues(), &self.books[app.queue], app.padding().needs(app.spec()));
        if let Some(over) = queues.over_cap(app.queue, app.spec(), app.padding()) {
            return CapTooLow(over).into();
        }
        if let Some(quota) = queues.path(app.queue).find_map(|id| queues[id].exceeded_quota(&app.minimum())) {
            return QuotaTooLow(quota.exceeded_by(needs, &app.minimum(), &Load::default())).into();
        }
        if !could_ever_admit(self.books, app) {
            return self.why_parked(app, needs).into();
        }
        let first = queue.line.first().map(|rank| rank.1).filter(|first| *first != app.id);
        let holder = self.scheduler.holders.first().copied().filter(|holder| *holder != app.id);
        let wait = if let Some(full) = queues.at_running_limit(app.queue) {
            let (queue, most) = (queues[full].name.clone(), queues[full].policy.max_running.unwrap_or_default());
            self.with_holders(RunningLimit { queue, most }, app, Some(full))
        } else if let Some(ahead) = holder.or(first).filter(|_| has_room_now(self.books, app)) {
            Behind { ahead }.into()
        } else {
            app.asks().first().map_or(NotItsTurn.into(), |ask| self.lack(app, ask, &app.minimum(), needs))
        };
        let number = queue.line.range(..app.rank()).count() + 1;
        Reason { place: Some(PlaceInQueue { queue: queue.name.clone(), number }), ..wait }
    }

    /// Says that there is no room for `size`, which is what it `needs`, and who has that room.
    fn lack(&self, app: &App, ask: &Ask, size: &Load, needs: Needs) -> Reason {
        if app.promise.is_some() {
            return Preempting { needs }.into();
        }
        let load = |queue: &Queue| size + &queue.account.used + &queue.account.owed - &app.posted.owed;
        let capped = self.books.queues().capped(app.queue, load);
        let code = if let Some(queue @ Queue { name, account, policy, .. }) = capped.map(|id| &self.books[id]) {
            match queue.exceeded_quota(&load(queue)) {
                Some(quota) => QuotaFull(quota.exceeded_by(needs, size, &(load(queue) - size))),
                None => {
                    QueueFull { needs, queue: name.clone(), booked: account.used.size.clone(), cap: policy.cap.clone() }
                }
            }
        } else {
            let free = beside(self.willing(ask.pool).map(Node::free).sum(), &size.size);
            let absent = ask.size.extended.keys().filter(|name| !free.extended.contains_key(*name)).cloned().collect();
            match self.rules.namespace_only {
                true => NamespaceFull { needs, free: bounded_part(self.books, free), absent },
                false => NodesFull { needs, free, absent },
            }
        };
        self.with_holders(code, app, capped)
    }

    /// Names the other applications that hold most: in a queue, or else of what this one lacks.
    fn with_holders(&self, code: ReasonCode, app: &App, within: Option<QueueId>) -> Reason {
        let wanted = app.minimum().size;
        let weight = |other: &App| {
            let mut held = other.booked().size;
            held.extended.retain(|name, _| wanted.extended.contains_key(name));
            (!held.extended.is_empty(), held.dominant_share(&self.books.pools().capacity).to_bits())
        };
        let is_within = |other: &&App| within.is_none_or(|queue| self.books.queues().is_within(other.queue, queue));
        let others = self.books.apps().values().filter(|other| other.id != app.id && other.posted.running > 0);
        let mut others: Vec<_> = others.filter(is_within).collect();
        others.sort_by_cached_key(|other| std::cmp::Reverse(weight(other)));
        let holder = |app: &&App| Holder { id: app.id, queue: app.queue_name().to_owned(), booked: app.booked().size };
        let more_holders = others.len().checked_sub(HOLDERS_NAMED).filter(|more| *more > 0);
        Reason { holders: others.iter().take(HOLDERS_NAMED).map(holder).collect(), more_holders, ..code.into() }
    }

    /// The nodes that would have a container of a pool if they had the room.
    fn willing(&self, pool: PoolId) -> impl Iterator<Item = &Node> {
        self.books.nodes().values().filter(move |node| node.is_in(pool))
    }

    fn fits_some_node(&self, ask: &Ask) -> bool {
        self.books.pools().fitting(ask.pool, &ask.size, Room::Whole).next().is_some()
    }

    fn why_parked(&self, app: &App, needs: Needs) -> ReasonCode {
        let (asks, capacity, minimum) = (app.asks(), &self.books.pools().capacity, app.minimum().size);
        if self.rules.namespace_only && !capacity.is_zero() {
            match minimum.extended.into_keys().find(|name| !capacity.extended.contains_key(name)) {
                Some(resource) => NoSuchResource { needs, resource },
                None => CapacityTooLow { needs, capacity: bounded_part(self.books, capacity.clone()) },
            }
        } else if self.books.nodes().is_empty() {
            NoNodes
        } else if let Some(ask) = asks.iter().rfind(|ask| !self.fits_some_node(ask)) {
            self.fits_no_node(ask.clone())
        } else {
            let pool = asks.first().map_or(app.pool(Role::Driver), |ask| ask.pool);
            TooFewNodes { needs, capacity: beside(self.willing(pool).map(Node::capacity).sum(), &minimum) }
        }
    }

    fn fits_no_node(&self, Ask { role, pool, size, .. }: Ask) -> ReasonCode {
        // Of the nodes, show the one that comes closest.
        let nearness = |node: &&Node| (node.capacity().times(1000).count_of(&size), node.capacity().memory);
        let Some(node) = self.willing(pool).max_by_key(nearness) else {
            return NoSuitableNode { role, objections: self.objections(pool) };
        };
        let others = node.tenancy.as_ref().map(|tenancy| beside(tenancy.others.clone(), &size));
        let constraint = self.books.pools().constraint(pool);
        let closed = self.books.nodes().iter().find(|(_, node)| node.would_suit_later(constraint, &size));
        let closed = closed.and_then(|(name, node)| Some(format!("{name} would do, but {}", node.closure()?)));
        NodesTooSmall { role, largest: beside(node.capacity(), &size), size, others, closed }
    }

    /// Each objection once, with the first node that makes it.
    fn objections(&self, pool: PoolId) -> Vec<String> {
        let mut objections = BTreeMap::new();
        for (name, node) in self.books.nodes().iter() {
            if let Some(objection) = node.objection(self.books.pools().constraint(pool)) {
                objections.entry(objection.to_string()).or_insert((name, 0)).1 += 1;
            }
        }
        let told = objections.iter().take(5).map(|(objection, (name, count))| match count {
            1 => format!("{name} {objection}"),
            _ => format!("{name} {objection} (and {} more)", count - 1),
        });
        told.collect()
    }

    /// What an admitted application lacks to get any work done.
    fn why_incomplete(&self, app: &App) -> Option<Reason> {
        if let Some((id, code)) = app.driver().and_then(|driver| Some((driver.id, self.of_container(driver)?))) {
            return Some(Reason { driver: Some(id), ..code.into() });
        }
        let asks = app.asks();
        if let Some(ask) = asks.iter().find(|ask| !self.rules.namespace_only && !self.fits_some_node(ask)) {
            return Some(self.fits_no_node(ask.clone()).into());
        }
        let in_trouble = |executor: &&Container| {
            executor.hindrance.is_some()
                || executor.notice.is_some()
                || self.books[&executor.node].closure() == Some(Objection::NotReady)
        };
        let told = |it: &Container| Some(Reason { executor: Some(it.id), ..self.of_container(it)?.into() });
        if let Some(executor) = app.live_executors().find(in_trouble) {
            return told(executor);
        }
        let working = app.live_executors().any(|executor| executor.pid.is_some() && !executor.is_leaving());
        let Some(ask) = asks.first() else { return app.live_executors().next().filter(|_| !working).and_then(told) };
        let executors = (app.shortfall() > 0).then_some(ask.count);
        let needs = Needs { driver: None, executor: ask.size.clone(), executors, padded: false };
        Some(self.lack(app, ask, &Load::one(&ask.size), needs))
    }
}

/// Room as it is shown beside a `need`: without its disk, unless that needs some.
fn beside(room: Resources, need: &Resources) -> Resources {
    if need.disk.is_zero() { Resources { disk: need.disk, ..room } } else { room }
}
