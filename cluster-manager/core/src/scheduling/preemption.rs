//! Taking room back for an application that has waited, and keeping that room for it.
//!
//! A plan is tried on the real books and undone if it does not come to enough, so nobody is preempted in vain.
//! `victims` says who may be taken.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stokehold_protocol::{AppId, NodeName, NoticeCause, Resources};

use super::pass::Precedence;
use super::victims::{Claimant, Victim};
use super::{Load, Lot, Need, Queue, QueueId, Room, total};
use crate::cluster::{Cluster, Time, Timer};

pub const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// Bounds on the work of one review.
const MAX_PLANS: usize = 64;
const MAX_GROWTH: u64 = 500;

/// Room that is being freed for an application, and that nobody else may take.
#[derive(Debug, Clone)]
pub struct Promise {
    pub slots: Vec<(NodeName, Resources)>,
    until: Time,
}

/// One attempt to find room for a claimant.
struct Plan<'a> {
    claimant: Claimant,
    taken: Vec<Victim>,
    /// Those who have not been looked at for the present lot.
    unseen: std::slice::Iter<'a, Victim>,
    /// Those who have, by node, where they do not yet come to enough.
    gathered: BTreeMap<NodeName, Vec<&'a Victim>>,
    /// Queues that have nothing more to give.
    spent: BTreeSet<QueueId>,
}

impl Cluster {
    /// Keeps the review's timer running while anybody waits.
    pub(in crate::cluster) fn plan_review(&mut self, now: Time) {
        let waits = !self.agenda.unserved.is_empty() || !self.agenda.promised.is_empty();
        if !waits {
            self.agenda.stalled_since = None;
            self.agenda.starved.clear();
        } else if !self.timers.is_set(&Timer::Review) {
            self.timers.set(Timer::Review, now + REVIEW_EVERY);
        }
    }

    /// Follows a pass, whose order it goes by.
    pub(in crate::cluster) fn review(&mut self, now: Time) {
        self.break_stall(now);
        self.end_the_starved(now);
        self.post_all(now);
        let Some(preemption) = self.rules.preemption else { return };
        let is_due = |app: &&crate::cluster::App| {
            let gives_way =
                app.seat.gave_way_to.is_some_and(|other| self.is_owed(other) && self.fits_alone(&self.apps[&other]));
            app.seat.waited(now) >= preemption.after && app.seat.promise.is_none() && !gives_way
        };
        let unserved = self.agenda.unserved.iter().filter_map(|id| self.apps.get(id));
        let due: Vec<AppId> = unserved.filter(is_due).map(|app| app.id).collect();
        let victims = if due.is_empty() { Vec::new() } else { self.victims() };
        // A plan that failed would fail for the same need behind it too, and a new application must not pass it by force.
        let (mut failed, mut awaited, mut plans) = (BTreeSet::new(), BTreeSet::new(), 0);
        for id in due {
            let app = &self.apps[&id];
            let lots = app.lots();
            let (Some(need), Some(Lot { pool, size, .. })) = (app.need(), lots.first().cloned()) else { continue };
            let step = if need == Need::Admission { total(&lots).size } else { size };
            let is_behind =
                need == Need::Admission && awaited.contains(&pool) && !self.is_guaranteed(app.seat.queue, &step);
            let kind = (app.seat.queue, need, pool, step);
            if is_behind || failed.contains(&kind) {
                continue;
            }
            if !self.preempt_for(id, need, lots, &victims, now) {
                failed.insert(kind);
                awaited.extend(self.agenda.holders.contains(&id).then_some(pool));
            }
            plans += 1;
            if plans == MAX_PLANS {
                break;
            }
        }
    }

    fn is_guaranteed(&self, queue: QueueId, more: &Resources) -> bool {
        self.queues
            .path(queue)
            .any(|id| self.queues[id].guarantees(&(self.queues[id].account.outlook().size + more), more))
    }

    fn preempt_for(&mut self, id: AppId, need: Need, lots: Vec<Lot>, victims: &[Victim], now: Time) -> bool {
        let (queue, is_gang) = (self.apps[&id].seat.queue, need == Need::Admission);
        let claimant = Claimant { id, need, promised: Resources::default(), lacking: total(&lots).size };
        let (gathered, spent) = Default::default();
        let mut plan = Plan { claimant, taken: Vec::new(), unseen: victims.iter(), gathered, spent };
        // A gang that counts on room which is still being vacated needs a promise too, or growth would nibble it away.
        let (mut is_entitled, mut is_whole) = (is_gang && !self.has_room_now(&self.apps[&id]), true);
        for lot in &lots {
            (plan.unseen, plan.gathered) = (victims.iter(), BTreeMap::new());
            for _ in 0..if is_gang { lot.count } else { lot.count.min(MAX_GROWTH) } {
                if !is_gang {
                    plan.claimant.lacking = lot.size.clone();
                }
                let (taken_before, within) = (plan.taken.len(), self.is_guaranteed(queue, &plan.claimant.lacking));
                let node = self.make_room(&mut plan, lot, victims, now);
                // Room that is free anyway is for the pass to give, unless a guarantee entitles to it.
                let Some(node) = node.filter(|_| is_gang || within || plan.taken.len() > taken_before) else {
                    self.spare(plan.taken.split_off(taken_before), now);
                    is_whole = false;
                    break;
                };
                is_entitled |= within;
                plan.claimant.promised += &lot.size;
                plan.claimant.lacking -= &lot.size;
                self.promise(id, [(node, lot.size.clone())], now + self.rules.notice + self.rules.heartbeat, now);
            }
        }
        if is_gang && !is_whole || plan.taken.is_empty() && !is_entitled {
            self.withdraw_promise(id, now);
            self.spare(plan.taken, now);
            return false;
        }
        let why = format!("its room was needed for {id} of queue {}", self.queues[queue].name);
        for executor in plan.taken.iter().filter_map(|victim| victim.executor) {
            self.retally(executor, |container| container.notice = None);
            self.give_notice(executor, NoticeCause::Preempted, &why, now);
        }
        self.needs_pass = true;
        true
    }

    /// Takes victims until the caps and one node will have room for one container of `lot`.
    fn make_room<'a>(&mut self, plan: &mut Plan<'a>, lot: &Lot, victims: &'a [Victim], now: Time) -> Option<NodeName> {
        let queue = self.apps[&plan.claimant.id].seat.queue;
        let with_it = |queue: &Queue| queue.account.outlook() + Load::one(&lot.size);
        while let Some(capped) = self.queues.capped(queue, with_it) {
            let is_below = |victim: &&Victim| self.queues.is_within(victim.queue, capped);
            let helps = |victim: &&Victim| {
                let (capped, load) = (&self.queues[capped], with_it(&self.queues[capped]));
                capped.fill(&(&load - Load::one(&victim.size))) < capped.fill(&load)
            };
            let victim = victims.iter().filter(is_below).filter(helps).find(|v| self.may_take(v, &plan.claimant))?;
            plan.taken.push(self.take(victim, now));
        }
        let will_have_room = |cluster: &Self, name: &NodeName, freed: Resources| {
            let node = &cluster.nodes[name];
            node.listing.is_in(lot.pool)
                && (node.capacity() + &node.leaving + freed - &node.booked - &node.held).holds(&lot.size)
        };
        let is_vacant = |name: &&NodeName| will_have_room(self, name, Resources::default());
        if let Some(name) = self.fitting(lot.pool, &lot.size, Room::Free).chain(&self.agenda.vacating).find(is_vacant) {
            return Some(name.clone());
        }
        while let Some(victim) = plan.unseen.next() {
            if plan.spent.contains(&victim.queue) || !self.nodes[&victim.node].listing.is_in(lot.pool) {
                continue;
            }
            if !self.may_take(victim, &plan.claimant) {
                plan.spent.extend(self.has_nothing_for(victim.queue, &plan.claimant).then_some(victim.queue));
                continue;
            }
            let gathered = plan.gathered.entry(victim.node.clone()).or_default();
            gathered.retain(|earlier| self.may_take(earlier, &plan.claimant));
            gathered.push(victim);
            let mut freed: Resources = gathered.iter().map(|victim| &victim.size).sum();
            if !will_have_room(self, &victim.node, freed.clone()) {
                continue;
            }
            let is_needed = |victim: &&Victim| {
                let is_needed = !will_have_room(self, &victim.node, &freed - &victim.size);
                if !is_needed {
                    freed -= &victim.size;
                }
                is_needed
            };
            let needed: Vec<_> = gathered.iter().copied().filter(is_needed).collect();
            let taken_before = plan.taken.len();
            for victim in &needed {
                if self.may_take(victim, &plan.claimant) {
                    plan.taken.push(self.take(victim, now));
                }
            }
            if plan.taken.len() - taken_before == needed.len() {
                return Some(victim.node.clone());
            }
            self.spare(plan.taken.split_off(taken_before), now);
        }
        None
    }

    fn promise(&mut self, id: AppId, slots: impl IntoIterator<Item = (NodeName, Resources)>, until: Time, now: Time) {
        for (name, size) in slots {
            self.rebook(&name, |node| node.held += &size);
            self.seat_mut(id).promise.get_or_insert(Promise { slots: Vec::new(), until }).slots.push((name, size));
            self.agenda.promised.insert(id);
        }
        self.post(id, now);
    }

    pub(in crate::cluster) fn withdraw_promise(&mut self, id: AppId, now: Time) -> Option<Promise> {
        let promise = self.seat_mut(id).promise.take()?;
        promise.slots.iter().for_each(|(name, size)| self.rebook(name, |node| node.held -= size));
        self.agenda.promised.remove(&id);
        self.post(id, now);
        Some(promise)
    }

    /// Lets each application have what has been freed for it, before anybody else.
    pub(super) fn keep_promises(&mut self, now: Time) {
        for id in self.agenda.promised.clone() {
            let Some(Promise { mut slots, until }) = self.withdraw_promise(id, now) else { continue };
            let served = match self.apps[&id].need() {
                None => continue,
                Some(Need::Admission) if self.admit(id, Precedence::First, now) => continue,
                Some(Need::Admission) => Vec::new(),
                Some(Need::Refill) => self.refill(id, now),
                Some(Need::Growth) => slots.iter().map_while(|_| self.grow(id, Precedence::First, now)).collect(),
            };
            for node in served {
                let at = slots.iter().position(|(name, _)| *name == node).or(slots.len().checked_sub(1));
                at.into_iter().for_each(|at| drop(slots.swap_remove(at)));
            }
            let is_coming = !self.queues.root().account.leaving.is_zero() && now < until;
            if is_coming && self.apps[&id].need().is_some() {
                self.promise(id, slots, until, now);
            }
        }
    }
}
