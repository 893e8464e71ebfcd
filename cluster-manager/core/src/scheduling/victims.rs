//! Whose room may be taken for whom.
//!
//! Drivers are never taken. An application's minimum is taken only for another queue's guarantee. No queue gives from
//! within its own guarantee. For fairness, the one that gives must still stand no better than the one that takes, so
//! nothing is ever taken straight back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stokehold_protocol::{AppId, ContainerId, NodeName, NoticeCause, QueueOrder, Resources, Role, Span};

use super::Scheduling;
use crate::books::{App, Fraction, Need, NoticeRecord, QueueId};
use crate::time::Time;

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

impl Scheduling<'_> {
    /// Everything that could be taken: from the queue that holds most, the lowest priority, the application that holds
    /// most, and there the youngest.
    pub(super) fn victims(&self) -> Vec<Victim> {
        let (capacity, mut all) = (&self.books.pools().capacity, Vec::new());
        for app in self.books.apps().values().filter(|app| app.is_active()) {
            let (queue, mut held) = (app.queue, app.size(Role::Driver));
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
            let reserved = app.reserved().iter().map(|node| victim(None, node, app.size(Role::Executor)));
            for (at, victim) in executors.chain(reserved).enumerate() {
                held += &victim.size;
                let tier = match victim.executor {
                    _ if at >= app.spec().executors.reserved() as usize => Tier::AboveMinimum,
                    None => Tier::Reservation,
                    Some(_) => Tier::Minimum,
                };
                let share = Fraction::from(held.dominant_share(capacity));
                all.push(((tier, Reverse(app.rank().0), Reverse((share, app.id, at))), victim));
            }
        }
        all.sort_unstable_by_key(|(order, _)| *order);
        let mut left = BTreeMap::new();
        let mut all: Vec<_> = (all.into_iter())
            .map(|((tier, ..), victim)| {
                let queue = &self.books[victim.queue];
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
        let (giver, taker) = (&self.books[victim.app], &self.books[claimant.id]);
        let is_there = match victim.executor {
            Some(id) => giver.container(id).is_some_and(|executor| !executor.is_leaving()),
            None => giver.reserved().contains(&victim.node),
        };
        if !is_there
            || giver.id == taker.id
            || self.own.gave_way_to.get(&taker.id) == Some(&giver.id) && !giver.has_spare()
        {
            return false;
        }
        match self.books.queues().fork(victim.queue, taker.queue) {
            None => giver.has_spare() && self.yields_in_queue(giver, &victim.size, taker, claimant),
            Some(fork) => self.yields_across(victim.queue, fork, &victim.size, giver.has_spare(), claimant),
        }
    }

    /// Whether a queue need not be asked again, whichever of its executors it is about.
    pub(super) fn has_nothing_for(&self, queue: QueueId, claimant: &Claimant) -> bool {
        // An executor with an extended resource may lack the shelter that the rest of its queue has.
        let is_uniform = self.books[queue].account.used.size.extended.is_empty();
        let fork = self.books.queues().fork(queue, self.books[claimant.id].queue).filter(|_| is_uniform);
        fork.is_some_and(|fork| !self.yields_across(queue, fork, &Resources::default(), true, claimant))
    }

    fn yields_in_queue(&self, giver: &App, size: &Resources, taker: &App, claimant: &Claimant) -> bool {
        let share = |amount: Resources| amount.dominant_share(&self.books.pools().capacity);
        let is_fair = || {
            self.books[taker.queue].policy.order == QueueOrder::Fair
                && share(giver.posted.outlook().size - size) >= share(taker.posted.outlook().size + &claimant.lacking)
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
        let mut path = self.books.queues().path(queue).take_while(|id| self.books.queues().is_within(*id, giving));
        if path.any(|id| self.books[id].guarantees(&self.books[id].account.outlook().size, size)) {
            return false;
        }
        let (giving, taking, capacity) = (&self.books[giving], &self.books[taking], &self.books.pools().capacity);
        let after = taking.account.outlook().size + &claimant.lacking;
        // When we decide whether an application gets its minimum, its queue's share leaves that minimum out.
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
    pub(super) fn take(&mut self, victim: &Victim) -> Victim {
        let waiting = self.books[victim.app].waiting;
        let (cause, grace) = (NoticeCause::Preempted, Span(self.rules.notice));
        let trial = NoticeRecord { cause, why: String::new(), grace, deadline: self.now };
        match victim.executor {
            Some(id) => self.books.try_notice(id, Some(trial)),
            None => self.books.unreserve(victim.app, &victim.node),
        }
        self.books.post(victim.app, self.now);
        Victim { waiting, ..victim.clone() }
    }

    /// Undoes [`Scheduling::take`].
    pub(super) fn spare(&mut self, victims: Vec<Victim>) {
        for victim in victims.into_iter().rev() {
            match victim.executor {
                Some(id) => self.books.try_notice(id, None),
                None => self.books.reserve(victim.app, victim.node),
            }
            self.books.post(victim.app, self.now);
            self.books.resume_wait(victim.app, victim.waiting);
        }
    }
}
