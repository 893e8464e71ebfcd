//! Whose room may be taken for whom.
//!
//! Drivers are never taken. An application's minimum is taken only for another queue's guarantee. No queue gives from
//! within its own guarantee. For fairness, the one that gives must still stand no better than the one that takes, so
//! nothing is ever taken straight back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stokehold_protocol::{AppId, ContainerId, NodeName, QueueOrder, Resources, Role};

use super::{Need, QueueId};
use crate::cluster::{App, Cluster, Notice, Time};

/// An executor, or a reservation.
#[derive(Clone)]
pub struct Victim {
    app: AppId,
    pub executor: Option<ContainerId>,
    pub queue: QueueId,
    pub node: NodeName,
    pub size: Resources,
    /// Once it is taken: what its application had been waiting for, and since when.
    waiting: Option<(Need, Time)>,
}

/// An application for which room is being found.
pub struct Claimant {
    pub id: AppId,
    pub need: Need,
    /// What this plan has found for it so far.
    pub promised: Resources,
    /// What it needs on top of that, for the next step to be of any use.
    pub lacking: Resources,
}

/// What is taken first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    AboveMinimum,
    Reservation,
    Minimum,
}

impl Cluster {
    /// Everything that could be taken: from the queue that holds most, the lowest priority, the application that holds
    /// most, and there the youngest.
    pub(super) fn victims(&self) -> Vec<Victim> {
        let (capacity, mut all) = (&self.pools.capacity, Vec::new());
        for app in self.apps.values().filter(|app| app.is_active()) {
            let (queue, mut held) = (app.seat.queue, app.size(Role::Driver));
            let victim = |executor, node: &NodeName, size| Victim {
                app: app.id,
                executor,
                queue,
                node: node.clone(),
                size,
                waiting: None,
            };
            let executors = app.live_executors().filter(|executor| !executor.is_leaving());
            let executors =
                executors.map(|executor| victim(Some(executor.id), &executor.node, executor.resources.clone()));
            let reserved = app.record.reserved.iter().map(|node| victim(None, node, app.size(Role::Executor)));
            for (at, victim) in executors.chain(reserved).enumerate() {
                held += &victim.size;
                let tier = match victim.executor {
                    _ if at >= app.spec().executors.reserved() as usize => Tier::AboveMinimum,
                    None => Tier::Reservation,
                    Some(_) => Tier::Minimum,
                };
                let share = super::queue::Fraction::from(held.dominant_share(capacity));
                all.push(((tier, Reverse(app.rank().0), Reverse((share, app.id, at))), victim));
            }
        }
        all.sort_unstable_by_key(|(order, _)| *order);
        let mut left = BTreeMap::new();
        let mut all: Vec<_> = (all.into_iter())
            .map(|((tier, ..), victim)| {
                let queue = &self.queues[victim.queue];
                let held = left.entry(victim.queue).or_insert_with(|| queue.account.outlook().size);
                let standing = queue.standing(held, capacity);
                *held -= &victim.size;
                ((tier, Reverse(standing)), victim)
            })
            .collect();
        all.sort_by_key(|(order, _)| *order);
        all.into_iter().map(|(_, victim)| victim).collect()
    }

    pub(super) fn may_take(&self, victim: &Victim, claimant: &Claimant) -> bool {
        let (giver, taker) = (&self.apps[&victim.app], &self.apps[&claimant.id]);
        let is_there = match victim.executor {
            Some(id) => giver.container(id).is_some_and(|executor| !executor.is_leaving()),
            None => giver.record.reserved.contains(&victim.node),
        };
        if !is_there || giver.id == taker.id || taker.seat.gave_way_to == Some(giver.id) && !giver.has_spare() {
            return false;
        }
        match self.queues.fork(victim.queue, taker.seat.queue) {
            None => giver.has_spare() && self.yields_in_queue(giver, &victim.size, taker, claimant),
            Some(fork) => self.yields_across(victim.queue, fork, &victim.size, giver.has_spare(), claimant),
        }
    }

    /// Whether a queue need not be asked again, whichever of its executors it is about.
    pub(super) fn has_nothing_for(&self, queue: QueueId, claimant: &Claimant) -> bool {
        // An executor with an extended resource may lack the shelter that the rest of its queue has.
        let is_uniform = self.queues[queue].account.used.size.extended.is_empty();
        let fork = self.queues.fork(queue, self.apps[&claimant.id].seat.queue).filter(|_| is_uniform);
        fork.is_some_and(|fork| !self.yields_across(queue, fork, &Resources::default(), true, claimant))
    }

    fn yields_in_queue(&self, giver: &App, size: &Resources, taker: &App, claimant: &Claimant) -> bool {
        let share = |amount: Resources| amount.dominant_share(&self.pools.capacity);
        let is_fair = || {
            self.queues[taker.seat.queue].policy.order == QueueOrder::Fair
                && share(giver.seat.posted.outlook().size - size)
                    >= share(taker.seat.posted.outlook().size + &claimant.lacking)
        };
        giver.priority() < taker.priority()
            || giver.priority() == taker.priority() && (claimant.need != Need::Growth || is_fair())
    }

    fn yields_across(
        &self,
        queue: QueueId,
        (giving, taking): (QueueId, QueueId),
        size: &Resources,
        is_spare: bool,
        claimant: &Claimant,
    ) -> bool {
        let mut path = self.queues.path(queue).take_while(|id| self.queues.is_within(*id, giving));
        if path.any(|id| self.queues[id].guarantees(&self.queues[id].account.outlook().size, size)) {
            return false;
        }
        let (giving, taking, capacity) = (&self.queues[giving], &self.queues[taking], &self.pools.capacity);
        let after = taking.account.outlook().size + &claimant.lacking;
        // A minimum is let in by the share that its queue has without it.
        let measured = match claimant.need {
            Need::Growth => after.clone(),
            Need::Admission | Need::Refill => taking.account.outlook().size - &claimant.promised,
        };
        taking.guarantees(&after, &claimant.lacking)
            || is_spare
                && giving.standing(&(giving.account.outlook().size - size), capacity)
                    >= taking.standing(&measured, capacity)
    }

    /// Takes a victim on the books alone.
    pub(super) fn take(&mut self, victim: &Victim, now: Time) -> Victim {
        let waiting = self.apps[&victim.app].seat.waiting;
        match victim.executor {
            Some(id) => self.retally(id, |executor| executor.notice = Some(Notice::default())),
            None => self.unreserve(victim.app, &victim.node),
        }
        self.post(victim.app, now);
        Victim { waiting, ..victim.clone() }
    }

    /// Undoes [`Cluster::take`].
    pub(super) fn spare(&mut self, victims: Vec<Victim>, now: Time) {
        for victim in victims.into_iter().rev() {
            match victim.executor {
                Some(id) => self.retally(id, |executor| executor.notice = None),
                None => self.reserve(victim.app, victim.node),
            }
            self.post(victim.app, now);
            if let Some((waiting, before)) = self.seat_mut(victim.app).waiting.as_mut().zip(victim.waiting)
                && waiting.0 == before.0
            {
                *waiting = before;
            }
        }
    }
}
