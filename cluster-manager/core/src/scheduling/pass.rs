//! The scheduling pass: keep promises, refill minimums, then serve the queues in fair order, one step at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound;

use stokehold_protocol::{AppId, NodeName, QueueOrder, Role};

use super::hold::Holds;
use super::queue::{Fraction, Standing};
use super::stall::Stuck;
use super::{Load, Lot, Need, Queue, QueueId, Room};
use crate::cluster::application::{Phase, Rank};
use crate::cluster::{Cluster, Milestone, Time, Timer};

/// How many applications of a queue may be found waiting before the rest of its line is left for a later pass.
const LOOK_AHEAD: u32 = 64;

/// Whose turn it is within one queue.
#[derive(Default)]
struct Turns {
    /// With the oldest waiting application of each, which decides ties.
    children: BinaryHeap<Reverse<(Standing, AppId, QueueId)>>,
    admission: Option<Rank>,
    blocked: u32,
    growth: BinaryHeap<Reverse<(Reverse<i32>, Fraction, AppId)>>,
}

struct Pass {
    now: Time,
    turns: Vec<Turns>,
    holds: Holds,
    unserved: Vec<AppId>,
}

/// What counts against a cap.
#[derive(Clone, Copy)]
pub(super) enum Precedence {
    /// Everything that others are owed or that is held for them.
    Ordinary,
    /// Only what is used or promised.
    First,
}

impl Cluster {
    pub(in crate::cluster) fn schedule(&mut self, now: Time) {
        self.post_all(now);
        self.keep_promises(now);
        let mut pass = Pass { now, turns: Vec::new(), holds: Holds::default(), unserved: Vec::new() };
        self.refill_all(&mut pass);
        let hungry = self.queues.ids().flat_map(|id| &self.queues[id].hungry).map(|rank| rank.1);
        for id in hungry.filter(|id| !self.apps[id].record.reserved.is_empty()).collect::<Vec<_>>() {
            self.use_reservations(id, now);
        }
        self.serve_all(&mut pass, true);
        self.agenda.unserved = std::mem::take(&mut pass.unserved);
        self.agenda.holders = pass.holds.holders();
        if self.lend(&mut pass.holds, now) {
            self.serve_all(&mut pass, false);
        }
        self.release(pass.holds);
    }

    /// Those that could get their whole minimum back go first, and hold what they still lack.
    fn refill_all(&mut self, pass: &mut Pass) {
        let stuck = Stuck::of(self, self.agenda.owed.iter().map(|rank| rank.1));
        let owed = self.agenda.owed.iter().map(|rank| &self.apps[&rank.1]);
        let mut owed: Vec<_> =
            owed.map(|app| (!stuck.leaves_room(self, app), !self.fits_alone(app), app.rank())).collect();
        owed.sort_unstable();
        for (is_stuck, _, Rank(_, id)) in owed {
            self.refill(id, pass.now);
            if self.apps[&id].shortfall() > 0 {
                pass.unserved.push(id);
                if !is_stuck {
                    self.hold(id, &mut pass.holds, pass.now);
                }
            }
        }
    }

    pub(super) fn refill(&mut self, id: AppId, now: Time) -> Vec<NodeName> {
        let mut nodes = Vec::new();
        for _ in 0..self.apps[&id].shortfall() {
            let app = &self.apps[&id];
            let (size, pool) = (app.size(Role::Executor), app.pool(Role::Executor));
            let node = self.place(app, pool, &size, app.record.groups.first());
            let Some(node) = node.filter(|_| self.under_cap(id, &Load::one(&size), Precedence::First)) else { break };
            self.reserve(id, node.clone());
            self.post(id, now);
            nodes.push(node);
        }
        nodes
    }

    pub(super) fn under_cap(&self, id: AppId, size: &Load, precedence: Precedence) -> bool {
        let queue = self.apps[&id].seat.queue;
        let first = |queue: &Queue| size + &queue.account.used + &queue.account.promised;
        match precedence {
            _ if size.is_zero() => true,
            Precedence::Ordinary => self.queues.lacking_room(queue, size).is_none(),
            Precedence::First => self.queues.capped(queue, first).is_none(),
        }
    }

    fn is_backing_off(&self, id: AppId) -> bool {
        self.timers.is_set(&Timer::LaunchBackoff(id))
    }

    /// Starts executors in the room that is kept for them, or in a better place for which it is traded.
    fn use_reservations(&mut self, id: AppId, now: Time) {
        let (kept_size, kept_pool) = (self.apps[&id].size(Role::Executor), self.apps[&id].pool(Role::Executor));
        for at in (0..self.apps[&id].record.groups.len()).filter(|_| !self.is_backing_off(id)).collect::<Vec<_>>() {
            let (Lot { pool, size, count, .. }, group) =
                (self.apps[&id].lot_of_group(at), self.apps[&id].record.groups[at].clone());
            for _ in 0..count {
                let app = &self.apps[&id];
                let Some(kept) = app.record.reserved.last().cloned() else { break };
                let fits_there = pool == kept_pool && kept_size.holds(&size);
                let stays = fits_there && group.preferred_nodes.is_empty() && !app.shuns(&kept, Some(&group));
                if !fits_there && !self.under_cap(id, &(Load::one(&size) - Load::one(&kept_size)), Precedence::Ordinary)
                {
                    break;
                }
                self.rebook(&kept, |node| node.booked -= &kept_size);
                let better = if stays { None } else { self.place(&self.apps[&id], pool, &size, Some(&group)) };
                self.rebook(&kept, |node| node.booked += &kept_size);
                let Some(node) = better.or_else(|| fits_there.then(|| kept.clone())) else { break };
                self.unreserve(id, &kept);
                self.start_container(id, node, size.clone(), Some(group.clone()), now);
                self.post(id, now);
            }
        }
    }

    fn serve_all(&mut self, pass: &mut Pass, admitting: bool) {
        pass.turns = self.queues.ids().map(|_| Turns::default()).collect();
        for id in self.queues.ids().rev() {
            let (queue, turns) = (&self.queues[id], &mut pass.turns[id.0]);
            turns.admission = queue.line.first().copied().filter(|_| admitting);
            turns.growth = queue.hungry.iter().map(|rank| self.growth_turn(rank.1)).collect();
            let own = turns.admission.iter().chain(queue.hungry.first()).map(|rank| rank.1);
            let oldest = own.chain(turns.children.iter().map(|child| child.0.1)).min();
            if let Some((parent, oldest)) = queue.parent.zip(oldest) {
                pass.turns[parent.0].children.push(Reverse((self.standing(id), oldest, id)));
            }
        }
        while self.serve(QueueId::default(), pass) {}
    }

    fn standing(&self, id: QueueId) -> Standing {
        self.queues[id].standing(&self.queues[id].account.outlook().size, &self.pools.capacity)
    }

    fn growth_turn(&self, id: AppId) -> Reverse<(Reverse<i32>, Fraction, AppId)> {
        let app = &self.apps[&id];
        let share = match self.queues[app.seat.queue].policy.order {
            QueueOrder::Fair => app.seat.posted.outlook().size.dominant_share(&self.pools.capacity).into(),
            QueueOrder::Fifo => Fraction::default(),
        };
        Reverse((app.rank().0, share, id))
    }

    /// Takes one step for a queue. `false` means that it has none left to take.
    fn serve(&mut self, id: QueueId, pass: &mut Pass) -> bool {
        let turns = &mut pass.turns[id.0];
        let growth = turns.growth.peek().map(|Reverse(turn)| *turn);
        if let Some(rank) = turns.admission.filter(|rank| growth.is_none_or(|(priority, ..)| rank.0 <= priority)) {
            self.serve_admission(id, rank, pass);
        } else if let Some(Reverse((.., app))) = turns.growth.pop() {
            match self.grow(app, Precedence::Ordinary, pass.now) {
                Some(_) => pass.turns[id.0].growth.push(self.growth_turn(app)),
                None if self.apps[&app].need() == Some(Need::Growth) && !self.is_backing_off(app) => {
                    pass.unserved.push(app);
                }
                None => {}
            }
        } else if let Some(Reverse((_, oldest, child))) = turns.children.pop() {
            if self.serve(child, pass) {
                pass.turns[id.0].children.push(Reverse((self.standing(child), oldest, child)));
            }
        } else {
            return false;
        }
        true
    }

    fn serve_admission(&mut self, queue: QueueId, rank: Rank, pass: &mut Pass) {
        let (id, turns) = (rank.1, &mut pass.turns[queue.0]);
        let is_barred = self.missing_rights.as_ref().is_some_and(|missing| missing.are_vital);
        if is_barred || turns.blocked == LOOK_AHEAD || self.queues.at_running_limit(queue).is_some() {
            turns.admission = None;
            return;
        }
        turns.admission = self.queues[queue].line.range((Bound::Excluded(rank), Bound::Unbounded)).next().copied();
        if self.is_backing_off(id) || self.admit(id, Precedence::Ordinary, pass.now) {
            return;
        }
        let (app, epoch) = (&self.apps[&id], Some(self.agenda.epoch));
        if app.seat.fitted_in == epoch || self.could_ever_admit(app) {
            self.seat_mut(id).fitted_in = epoch;
            turns.blocked += 1;
            pass.unserved.push(id);
            self.hold(id, &mut pass.holds, pass.now);
        } else {
            self.queues[queue].line.remove(&rank);
            self.agenda.parked.insert(rank);
        }
    }

    /// Starts the driver and reserves the minimum executors, if all of that fits.
    pub(super) fn admit(&mut self, id: AppId, precedence: Precedence, now: Time) -> bool {
        let app = &self.apps[&id];
        let is_allowed =
            self.queues.at_running_limit(app.seat.queue).is_none() && self.under_cap(id, &app.minimum(), precedence);
        let Some(gang) = is_allowed.then(|| self.place_gang(app, Room::Free)).flatten() else { return false };
        self.effects.milestones.extend(app.record.started_at.is_none().then_some(Milestone::Admitted(id)));
        let app = self.app_mut(id);
        app.record.phase = Phase::Admitted;
        app.record.started_at.get_or_insert(now);
        let (size, deadline) = (app.size(Role::Driver), app.deadline());
        if let Some(deadline) = deadline {
            self.timers.set(Timer::AppTimeout(id), deadline);
        }
        if let Some(node) = gang.driver {
            self.app_mut(id).record.driver = Some(self.apps[&id].next_container_id().index);
            self.start_container(id, node, size, None, now);
        }
        gang.executors.into_iter().for_each(|node| self.reserve(id, node));
        self.withdraw_promise(id, now);
        self.post(id, now);
        true
    }

    /// Starts one more executor, and says where.
    pub(super) fn grow(&mut self, id: AppId, precedence: Precedence, now: Time) -> Option<NodeName> {
        let app = Some(&self.apps[&id]).filter(|app| app.is_active() && !self.is_backing_off(id))?;
        let (node, size, group) = app.record.groups.iter().enumerate().find_map(|(at, group)| {
            let Lot { pool, size, .. } = Some(app.lot_of_group(at)).filter(|lot| lot.count > 0)?;
            let node = self
                .under_cap(id, &Load::one(&size), precedence)
                .then(|| self.place(app, pool, &size, Some(group)))??;
            Some((node, size, group.clone()))
        })?;
        self.start_container(id, node.clone(), size, Some(group), now);
        self.post(id, now);
        Some(node)
    }
}
