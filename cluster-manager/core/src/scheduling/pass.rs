//! The scheduling pass: keep promises, refill minimums, then serve the queues in fair order, one step at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound;

use stokehold_protocol::{AppId, NodeName, QueueOrder, Role};

use super::Scheduling;
use super::hold::Holds;
use super::placement::{could_ever_admit, place, place_gang};
use super::stall::{Stuck, fits_alone};
use crate::books::{Ask, Books, Fraction, Load, Need, Queue, QueueId, Rank, Room, Standing};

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

#[derive(Default)]
struct Pass {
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

impl Scheduling<'_> {
    pub(super) fn pass(&mut self) {
        self.books.post_all(self.now);
        self.keep_promises();
        let mut pass = Pass::default();
        self.refill_all(&mut pass);
        let hungry = self.books.queues().ids().flat_map(|id| &self.books[id].hungry).map(|rank| rank.1);
        for id in hungry.filter(|id| !self.books[*id].reserved().is_empty()).collect::<Vec<_>>() {
            self.use_reservations(id);
        }
        self.serve_all(&mut pass, true);
        self.own.unserved = std::mem::take(&mut pass.unserved);
        self.own.holders = pass.holds.holders();
        if self.lend(&mut pass.holds) {
            self.serve_all(&mut pass, false);
        }
        self.release(pass.holds);
    }

    /// Those that could get their whole minimum back go first, and hold what they still lack.
    fn refill_all(&mut self, pass: &mut Pass) {
        let stuck = Stuck::of(self.books, self.books.lists().owed.iter().map(|rank| rank.1));
        let owed = self.books.lists().owed.iter().map(|rank| &self.books[rank.1]);
        let mut owed: Vec<_> =
            owed.map(|app| (!stuck.leaves_room(self.books, app), !fits_alone(self.books, app), app.rank())).collect();
        owed.sort_unstable();
        for (is_stuck, _, Rank(_, id)) in owed {
            self.refill(id);
            if self.books[id].shortfall() > 0 {
                pass.unserved.push(id);
                if !is_stuck {
                    self.hold(id, &mut pass.holds);
                }
            }
        }
    }

    pub(super) fn refill(&mut self, id: AppId) -> Vec<NodeName> {
        let mut nodes = Vec::new();
        for _ in 0..self.books[id].shortfall() {
            let app = &self.books[id];
            let (size, pool) = (app.size(Role::Executor), app.pool(Role::Executor));
            let node = place(self.books, app, pool, &size, app.groups().first());
            let Some(node) = node.filter(|_| self.under_cap(id, &Load::one(&size), Precedence::First)) else { break };
            self.books.reserve(id, node.clone());
            self.books.post(id, self.now);
            nodes.push(node);
        }
        nodes
    }

    pub(super) fn under_cap(&self, id: AppId, size: &Load, precedence: Precedence) -> bool {
        let queue = self.books[id].queue;
        let first = |queue: &Queue| size + &queue.account.used + &queue.account.promised;
        match precedence {
            _ if size.is_zero() => true,
            Precedence::Ordinary => self.books.queues().lacking_room(queue, size).is_none(),
            Precedence::First => self.books.queues().capped(queue, first).is_none(),
        }
    }

    /// Starts executors in the room that is kept for them, or in a better place for which it is traded.
    fn use_reservations(&mut self, id: AppId) {
        let app = &self.books[id];
        let (kept_size, kept_pool) = (app.size(Role::Executor), app.pool(Role::Executor));
        for at in 0..if self.lifecycle.is_backing_off(id) { 0 } else { app.groups().len() } {
            let app = &self.books[id];
            let (Ask { pool, size, count, .. }, group) = (app.ask_of_group(at), app.groups()[at].clone());
            for _ in 0..count {
                let app = &self.books[id];
                let Some(kept) = app.reserved().last().cloned() else { break };
                let fits_there = pool == kept_pool && kept_size.holds(&size);
                let stays = fits_there && group.preferred_nodes.is_empty() && !app.shuns(&kept, Some(&group));
                if !fits_there && !self.under_cap(id, &(Load::one(&size) - Load::one(&kept_size)), Precedence::Ordinary)
                {
                    break;
                }
                let choose = |books: &Books| place(books, &books[id], pool, &size, Some(&group));
                let better = if stays { None } else { self.books.as_if_free(&kept, &kept_size, choose) };
                let Some(node) = better.or_else(|| fits_there.then(|| kept.clone())) else { break };
                self.books.unreserve(id, &kept);
                self.events().start_container(id, node, size.clone(), Some(group.clone()));
                self.books.post(id, self.now);
            }
        }
    }

    fn serve_all(&mut self, pass: &mut Pass, admitting: bool) {
        pass.turns = self.books.queues().ids().map(|_| Turns::default()).collect();
        for id in self.books.queues().ids().rev() {
            let (queue, turns) = (&self.books[id], &mut pass.turns[id.0]);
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
        self.books[id].standing(&self.books[id].account.outlook().size, &self.books.pools().capacity)
    }

    fn growth_turn(&self, id: AppId) -> Reverse<(Reverse<i32>, Fraction, AppId)> {
        let app = &self.books[id];
        let share = match self.books[app.queue].policy.order {
            QueueOrder::Fair => app.posted.outlook().size.dominant_share(&self.books.pools().capacity).into(),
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
            match self.grow(app, Precedence::Ordinary) {
                Some(_) => pass.turns[id.0].growth.push(self.growth_turn(app)),
                None if self.books[app].need() == Some(Need::Growth) && !self.lifecycle.is_backing_off(app) => {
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
        let is_barred = self.lifecycle.missing_rights().is_some_and(|missing| missing.are_vital);
        if is_barred || turns.blocked == LOOK_AHEAD || self.books.queues().at_running_limit(queue).is_some() {
            turns.admission = None;
            return;
        }
        turns.admission = self.books[queue].line.range((Bound::Excluded(rank), Bound::Unbounded)).next().copied();
        if self.lifecycle.is_backing_off(id) || self.admit(id, Precedence::Ordinary) {
            return;
        }
        let is_feasible = self.books.lists().feasible.contains(&id) || could_ever_admit(self.books, &self.books[id]);
        self.books.note_feasibility(id, is_feasible);
        if is_feasible {
            turns.blocked += 1;
            pass.unserved.push(id);
            self.hold(id, &mut pass.holds);
        }
    }

    /// Starts the driver and reserves the minimum executors, if all of that fits.
    pub(super) fn admit(&mut self, id: AppId, precedence: Precedence) -> bool {
        let app = &self.books[id];
        let is_allowed =
            self.books.queues().at_running_limit(app.queue).is_none() && self.under_cap(id, &app.minimum(), precedence);
        let Some(gang) = is_allowed.then(|| place_gang(self.books, app, Room::Free)).flatten() else { return false };
        self.events().admit(id, gang.driver);
        gang.executors.into_iter().for_each(|node| self.books.reserve(id, node));
        self.books.withdraw_promise(id, self.now);
        self.books.post(id, self.now);
        true
    }

    /// Starts one more executor, and says where.
    pub(super) fn grow(&mut self, id: AppId, precedence: Precedence) -> Option<NodeName> {
        let app = Some(&self.books[id]).filter(|app| app.is_active() && !self.lifecycle.is_backing_off(id))?;
        let (node, size, group) = app.groups().iter().zip(app.group_asks()).find_map(|(group, ask)| {
            let is_allowed = ask.count > 0 && self.under_cap(id, &Load::one(&ask.size), precedence);
            let node = is_allowed.then(|| place(self.books, app, ask.pool, &ask.size, Some(group)))??;
            Some((node, ask.size, group.clone()))
        })?;
        self.events().start_container(id, node.clone(), size, Some(group));
        self.books.post(id, self.now);
        Some(node)
    }
}
