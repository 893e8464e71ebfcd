//! Taking room back for an application that has waited, and keeping that room for it.
//!
//! A plan is tried on the real books and undone if it does not come to enough, so nobody is preempted in vain.
//! `victims` says who may be taken.

use std::collections::{BTreeMap, BTreeSet};

use stokehold_protocol::{AppId, NodeName, NoticeCause, Resources};

use super::Scheduling;
use super::pass::Precedence;
use super::placement::has_room_now;
use super::stall::fits_alone;
use super::victims::{Claimant, Victim};
use crate::books::{App, Ask, Books, Load, Need, Promise, Queue, QueueId, Room};

/// Bounds on the work of one review.
const MAX_PLANS: usize = 64;
const MAX_GROWTH: u64 = 500;

/// One attempt to find room for a claimant.
struct Plan<'a> {
    claimant: Claimant,
    taken: Vec<Victim>,
    /// Those who have not been looked at for the present ask.
    unseen: std::slice::Iter<'a, Victim>,
    /// Those who have, by node, where they do not yet come to enough.
    gathered: BTreeMap<NodeName, Vec<&'a Victim>>,
    /// Queues that have nothing more to give.
    spent: BTreeSet<QueueId>,
}

impl Scheduling<'_> {
    /// Follows a pass, whose order it goes by.
    pub(super) fn preempt(&mut self) {
        self.books.post_all(self.now);
        let Some(after) = self.rules.preempt_after else { return };
        let is_due = |app: &&App| {
            // It takes from nobody while the one to which it gave way could still have its minimum.
            let other = self.own.gave_way_to.get(&app.id).filter(|other| self.is_owed(**other));
            let gives_way = other.is_some_and(|other| fits_alone(self.books, &self.books[*other]));
            app.waited(self.now) >= after && app.promise.is_none() && !gives_way
        };
        let unserved = self.own.unserved.iter().filter_map(|id| self.books.apps().get(id));
        let due: Vec<AppId> = unserved.filter(is_due).map(|app| app.id).collect();
        let victims = if due.is_empty() { Vec::new() } else { self.victims() };
        // A plan that failed would fail for the same need behind it too, and a new application must not pass it by
        // force.
        let (mut failed, mut awaited, mut plans) = (BTreeSet::new(), BTreeSet::new(), 0);
        for id in due {
            let app = &self.books[id];
            let asks = app.asks();
            let (Some(need), Some(Ask { pool, size, .. })) = (app.need(), asks.first().cloned()) else { continue };
            let step = if need == Need::Admission { Ask::total(&asks).size } else { size };
            let is_behind = need == Need::Admission && awaited.contains(&pool) && !self.is_guaranteed(app.queue, &step);
            let kind = (app.queue, need, pool, step);
            if is_behind || failed.contains(&kind) {
                continue;
            }
            if !self.preempt_for(id, need, asks, &victims) {
                failed.insert(kind);
                awaited.extend(self.own.holders.contains(&id).then_some(pool));
            }
            plans += 1;
            if plans == MAX_PLANS {
                break;
            }
        }
    }

    fn is_guaranteed(&self, queue: QueueId, more: &Resources) -> bool {
        self.books
            .queues()
            .path(queue)
            .any(|id| self.books[id].guarantees(&(self.books[id].account.outlook().size + more), more))
    }

    fn preempt_for(&mut self, id: AppId, need: Need, asks: Vec<Ask>, victims: &[Victim]) -> bool {
        let (queue, is_gang) = (self.books[id].queue, need == Need::Admission);
        let claimant = Claimant { id, need, promised: Resources::default(), lacking: Ask::total(&asks).size };
        let (gathered, spent) = Default::default();
        let mut plan = Plan { claimant, taken: Vec::new(), unseen: victims.iter(), gathered, spent };
        // A gang that counts on room which is still being vacated needs a promise too, or growth would nibble it away.
        let (mut is_entitled, mut is_whole) = (is_gang && !has_room_now(self.books, &self.books[id]), true);
        for ask in &asks {
            (plan.unseen, plan.gathered) = (victims.iter(), BTreeMap::new());
            for _ in 0..if is_gang { ask.count } else { ask.count.min(MAX_GROWTH) } {
                if !is_gang {
                    plan.claimant.lacking = ask.size.clone();
                }
                let (taken_before, within) = (plan.taken.len(), self.is_guaranteed(queue, &plan.claimant.lacking));
                let node = self.make_room(&mut plan, ask, victims);
                // Room that is free anyway is for the pass to give, unless a guarantee entitles to it.
                let Some(node) = node.filter(|_| is_gang || within || plan.taken.len() > taken_before) else {
                    self.spare(plan.taken.split_off(taken_before));
                    is_whole = false;
                    break;
                };
                is_entitled |= within;
                plan.claimant.promised += &ask.size;
                plan.claimant.lacking -= &ask.size;
                let until = self.now + self.rules.notice + self.rules.heartbeat;
                self.books.promise(id, Promise { slots: vec![(node, ask.size.clone())], until }, self.now);
            }
        }
        if is_gang && !is_whole || plan.taken.is_empty() && !is_entitled {
            self.books.withdraw_promise(id, self.now);
            self.spare(plan.taken);
            return false;
        }
        let why = format!("its room was needed for {id} of queue {}", self.books[queue].name);
        for executor in plan.taken.iter().filter_map(|victim| victim.executor) {
            self.books.try_notice(executor, None);
            self.events().give_notice(executor, NoticeCause::Preempted, &why);
        }
        self.books.ask_for_pass();
        true
    }

    /// Takes victims until the caps and one node will have room for one container of `ask`.
    fn make_room<'a>(&mut self, plan: &mut Plan<'a>, ask: &Ask, victims: &'a [Victim]) -> Option<NodeName> {
        let queue = self.books[plan.claimant.id].queue;
        let with_it = |queue: &Queue| queue.account.outlook() + Load::one(&ask.size);
        while let Some(capped) = self.books.queues().capped(queue, with_it) {
            let is_below = |victim: &&Victim| self.books.queues().is_within(victim.queue, capped);
            let helps = |victim: &&Victim| {
                let (capped, load) = (&self.books[capped], with_it(&self.books[capped]));
                capped.fill(&(&load - Load::one(&victim.size))) < capped.fill(&load)
            };
            let victim = victims.iter().filter(is_below).filter(helps).find(|v| self.may_take(v, &plan.claimant))?;
            plan.taken.push(self.take(victim));
        }
        let will_have_room = |books: &Books, name: &NodeName, freed: Resources| {
            let node = &books[name];
            node.is_in(ask.pool)
                && (node.capacity() + &node.leaving + freed - &node.booked - &node.held).holds(&ask.size)
        };
        let is_vacant = |name: &&NodeName| will_have_room(self.books, name, Resources::default());
        if let Some(name) = self
            .books
            .pools()
            .fitting(ask.pool, &ask.size, Room::Free)
            .chain(&self.books.lists().vacating)
            .find(is_vacant)
        {
            return Some(name.clone());
        }
        while let Some(victim) = plan.unseen.next() {
            if plan.spent.contains(&victim.queue) || !self.books[&victim.node].is_in(ask.pool) {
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
            if !will_have_room(self.books, &victim.node, freed.clone()) {
                continue;
            }
            let is_needed = |victim: &&Victim| {
                let is_needed = !will_have_room(self.books, &victim.node, &freed - &victim.size);
                if !is_needed {
                    freed -= &victim.size;
                }
                is_needed
            };
            let needed: Vec<_> = gathered.iter().copied().filter(is_needed).collect();
            let taken_before = plan.taken.len();
            for victim in &needed {
                if self.may_take(victim, &plan.claimant) {
                    plan.taken.push(self.take(victim));
                }
            }
            if plan.taken.len() - taken_before == needed.len() {
                return Some(victim.node.clone());
            }
            self.spare(plan.taken.split_off(taken_before));
        }
        None
    }

    /// Lets each application have what has been freed for it, before anybody else.
    pub(super) fn keep_promises(&mut self) {
        for id in self.books.lists().promised.clone() {
            let Some(Promise { mut slots, until }) = self.books.withdraw_promise(id, self.now) else { continue };
            let served = match self.books[id].need() {
                None => continue,
                Some(Need::Admission) if self.admit(id, Precedence::First) => continue,
                Some(Need::Admission) => Vec::new(),
                Some(Need::Refill) => self.refill(id),
                Some(Need::Growth) => slots.iter().map_while(|_| self.grow(id, Precedence::First)).collect(),
            };
            for node in served {
                let at = slots.iter().position(|(name, _)| *name == node).or(slots.len().checked_sub(1));
                at.into_iter().for_each(|at| drop(slots.swap_remove(at)));
            }
            let is_coming = !self.books.queues().root().account.leaving.is_zero() && self.now < until;
            if is_coming && self.books[id].need().is_some() {
                self.books.promise(id, Promise { slots, until }, self.now);
            }
        }
    }
}
