//! Tasks as rows. A large stage's brief tasks share rows, so that they cost little and its timeline has no holes.

use std::time::Duration;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use stokehold_protocol::history::{Task, WorkState};

use super::outbox::{Outbox, Work};
use crate::portion::Portion;

/// A task is brief if it took less than this. A shared row has no longer pause between its tasks.
const BRIEF: SignedDuration = SignedDuration::from_millis(20);
const ROWS_PER_REPORT: usize = 1000;

/// Tells a portion from the others of its stage.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PortionId {
    pub partition: usize,
    share: usize,
}

impl PortionId {
    pub fn of(portion: &Portion) -> Self {
        Self { partition: portion.partitions.start, share: portion.share.as_ref().map_or(0, |share| share.number) }
    }
}

struct Running {
    row: Task,
    portion: PortionId,
}

impl Work for Running {
    type Row = Task;

    fn row(&mut self) -> Task {
        self.row.clone()
    }
}

struct Slot {
    free_at: Timestamp,
    /// The row that its next brief task may join.
    open: Option<Task>,
}

pub(super) struct TaskRows {
    outbox: Outbox<Running>,
    /// By the index of the executor's container.
    slots: HashMap<u32, Vec<Slot>>,
}

/// A task that has ended, and is yet to be filed.
pub(super) struct Ended {
    pub row: Task,
    pub portion: PortionId,
    slot: usize,
    pub announced: bool,
}

impl TaskRows {
    pub fn new() -> Self {
        Self { outbox: Outbox::new(ROWS_PER_REPORT), slots: HashMap::default() }
    }

    pub fn start(&mut self, row: Task, portion: PortionId) {
        self.outbox.start(row.id, Running { row, portion });
    }

    pub fn running_on(&mut self, executor: u32) -> Vec<u64> {
        let rows = self.outbox.live().map(|task| &task.row);
        rows.filter(|task| task.executor.index == executor).map(|task| task.id).collect()
    }

    /// Works out when a task ran, on the driver's clock. It may have waited in its executor's queue, and its news in a
    /// batch, so it goes in the first slot that has room for it between its launch and now.
    pub fn end(&mut self, id: u64, run_time: Duration, now: Timestamp) -> Option<Ended> {
        let (Running { mut row, portion }, announced) = self.outbox.remove(id)?;
        let (launch, now) = (row.started_at, now.max(row.started_at));
        let run_time = run_time.min(now.duration_since(launch).unsigned_abs());
        let slots = self.slots.entry(row.executor.index).or_default();
        let latest = now - run_time;
        let slot = slots.iter().position(|slot| slot.free_at <= latest).unwrap_or_else(|| {
            slots.push(Slot { free_at: launch, open: None });
            slots.len() - 1
        });
        row.started_at = slots[slot].free_at.max(launch);
        slots[slot].free_at = row.started_at + run_time;
        (row.ended_at, row.metrics.time_micros) = (Some(slots[slot].free_at), run_time.as_micros() as u64);
        Some(Ended { row, portion, slot, announced })
    }

    pub fn file(&mut self, Ended { row, slot, announced, .. }: Ended, may_share: bool) {
        let Some(slot) = self.slots.get_mut(&row.executor.index).map(|slots| &mut slots[slot]) else { return };
        let is_brief = row.metrics.time_micros < BRIEF.as_micros() as u64;
        if !(may_share && is_brief && row.state == WorkState::Succeeded) || announced {
            let state = row.state;
            if let Some(open) = slot.open.take() {
                self.outbox.push_ended(open, WorkState::Succeeded, false);
            }
            return self.outbox.push_ended(row, state, announced);
        }
        let follows = |open: &Task| open.ended_at.is_some_and(|end| row.started_at.duration_since(end) < BRIEF);
        let is_alike = |open: &Task| (open.stage, open.redone) == (row.stage, row.redone);
        if let Some(open) = slot.open.as_mut().filter(|open| is_alike(open) && follows(open)) {
            (open.ended_at, open.followers) = (row.ended_at, open.followers + 1);
            open.metrics += row.metrics;
        } else if let Some(open) = slot.open.replace(row) {
            self.outbox.push_ended(open, WorkState::Succeeded, false);
        }
    }

    pub fn forget_executor(&mut self, executor: u32) {
        for open in self.slots.remove(&executor).into_iter().flatten().filter_map(|slot| slot.open) {
            self.outbox.push_ended(open, WorkState::Succeeded, false);
        }
    }

    pub fn take(&mut self) -> Vec<Task> {
        for open in self.slots.values_mut().flatten().filter_map(|slot| slot.open.take()) {
            self.outbox.push_ended(open, WorkState::Succeeded, false);
        }
        self.outbox.take()
    }
}
