//! Who gets room, and where.
//!
//! A `pass` goes through the queues in fair order and asks `placement` for nodes. The books keep every sum current, so
//! that no step looks at more than one path of the tree and a few nodes. What cannot be placed puts a `hold` on the
//! room that it waits for. Once a second, those who still wait are reviewed for `preemption`, a `stall` and
//! `starvation`. Their `demand` is shown to node autoscalers, and `reasons` says why each waits.

mod demand;
mod hold;
mod pass;
pub mod placement;
mod preemption;
mod reasons;
pub mod stall;
mod starvation;
mod victims;

use std::collections::BTreeMap;
use std::time::Duration;

use stokehold_protocol::AppId;

pub use demand::Placeholder;
pub use reasons::Reasons;

use crate::books::Books;
use crate::lifecycle::{Events, Lifecycle};
use crate::rules::Rules;
use crate::time::Time;

const REVIEW_EVERY: Duration = Duration::from_secs(1);

/// What the scheduler remembers from one pass to the next. It can afford to forget all of it in a restart.
#[derive(Default)]
pub struct Scheduler {
    /// Those whom the last pass could not serve, in fair order.
    unserved: Vec<AppId>,
    /// Those among them for whom it held free nodes.
    holders: Vec<AppId>,
    next_review: Option<Time>,
    stalled_since: Option<(AppId, Time)>,
    /// To whom each gave its executors to end a stall. Taking that one's minimum would bring the stall back.
    gave_way_to: BTreeMap<AppId, AppId>,
    /// Those that could not have one executor even alone, and since when.
    starved: BTreeMap<AppId, Time>,
    placeholders: Vec<Placeholder>,
}

/// The scheduler at one instant. It books room in the books, and has the lifecycle start and stop containers.
struct Scheduling<'a> {
    own: &'a mut Scheduler,
    books: &'a mut Books,
    lifecycle: &'a mut Lifecycle,
    rules: &'a Rules,
    now: Time,
}

impl Scheduler {
    /// Makes passes until the books are at rest, and a review if one is due. Returns the placeholders if they changed.
    pub fn run(
        &mut self,
        books: &mut Books,
        lifecycle: &mut Lifecycle,
        rules: &Rules,
        now: Time,
    ) -> Option<Vec<Placeholder>> {
        let (mut is_review_due, mut demand) = (self.next_review.take_if(|due| *due <= now).is_some(), None);
        let mut round = Scheduling { own: self, books, lifecycle, rules, now };
        while round.books.take_need_for_pass() || is_review_due {
            round.pass();
            if std::mem::take(&mut is_review_due) {
                round.break_stall();
                round.end_the_starved();
                round.preempt();
            }
            let placeholders = round.demand();
            if placeholders != round.own.placeholders {
                round.own.placeholders.clone_from(demand.insert(placeholders));
            }
            round.plan_review();
        }
        demand
    }

    pub fn next_review(&self) -> Option<Time> {
        self.next_review
    }

    pub fn forget(&mut self, id: AppId) {
        self.gave_way_to.remove(&id);
    }
}

impl Scheduling<'_> {
    fn events(&mut self) -> Events<'_> {
        self.lifecycle.at(self.books, self.rules, self.now)
    }

    /// Reviews go on while anybody waits.
    fn plan_review(&mut self) {
        if self.own.unserved.is_empty() && self.books.lists().promised.is_empty() {
            self.own.stalled_since = None;
            self.own.starved.clear();
        } else {
            self.own.next_review.get_or_insert(self.now + REVIEW_EVERY);
        }
    }
}
