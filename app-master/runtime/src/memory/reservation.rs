//! A task's part of the budget, and an operator's part of that.

use std::cell::Cell;
use std::sync::Arc;

use serde::Serialize;
use stokehold_protocol::Memory;

use super::MemoryBudget;
use crate::scheduler::TaskFailure;

/// A reservation grows by up to this much more than it was asked for, so that the budget is seldom locked.
const STEP: usize = 1 << 20;
/// With less than this, or a sixteenth of a small share, an operator would do little else than spill.
const WORKABLE: usize = 4 << 20;
/// How many bytes of a key an error quotes.
const KEY_SHOWN: usize = 200;

/// What one running task holds.
pub(crate) struct TaskMemory {
    pub budget: Arc<MemoryBudget>,
    held: Cell<usize>,
}

impl TaskMemory {
    pub fn new(budget: Arc<MemoryBudget>) -> Self {
        Self { budget, held: Cell::new(0) }
    }

    pub fn reservation(&self) -> Reservation<'_> {
        Reservation { task: self, bytes: 0 }
    }
}

/// What one operator holds. Dropping it gives the memory back.
pub(crate) struct Reservation<'a> {
    task: &'a TaskMemory,
    bytes: usize,
}

impl Reservation<'_> {
    /// Covers `bytes` in all. False means that the operator must spill.
    #[inline]
    pub fn try_cover(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.try_grow(bytes)
    }

    fn try_grow(&mut self, bytes: usize) -> bool {
        if bytes <= self.workable() {
            self.cover((2 * bytes).min(self.workable()));
            return true;
        }
        let target = (bytes + STEP).min(self.allowance());
        let granted = bytes <= target && self.task.budget.try_take(target - self.bytes);
        if granted {
            self.record(target);
        }
        granted
    }

    /// The most that [`try_cover`](Self::try_cover) would grant: two thirds of what the task's other operators
    /// leave, so that those further on get some too.
    pub fn allowance(&self) -> usize {
        let others = self.task.held.get() - self.bytes;
        (self.task.budget.polite_share().saturating_sub(others) / 3 * 2).max(self.workable())
    }

    fn workable(&self) -> usize {
        (self.task.budget.slot_share() / 16).min(WORKABLE)
    }

    /// Covers `bytes` in all, whatever else is held.
    pub fn cover(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.task.budget.take(bytes - self.bytes);
            self.record(bytes);
        }
    }

    /// Covers the values of one key, which cannot be spilled. False if they are more than a task may have.
    #[inline]
    #[must_use]
    pub fn cover_group(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.grow_group(bytes)
    }

    fn grow_group(&mut self, bytes: usize) -> bool {
        let share = self.task.budget.slot_share();
        if bytes <= share {
            self.cover((bytes + bytes.min(STEP)).min(share));
        }
        bytes <= share
    }

    /// What follows a refusal of [`cover_group`](Self::cover_group), once all of the key's values have been weighed.
    #[cold]
    pub fn too_large(&self, key: &impl Serialize, bytes: usize) -> TaskFailure {
        let key = serde_json::to_string(key).unwrap_or_else(|_| format!("a {}", std::any::type_name_of_val(key)));
        let shown = &key[..key.floor_char_boundary(KEY_SHOWN)];
        let rest = if shown.len() < key.len() { "…" } else { "" };
        let unit = if bytes < 10 << 20 { 1 << 10 } else { 1 << 20 };
        let size = Memory(bytes.next_multiple_of(unit) as u64);
        let share = Memory(self.task.budget.slot_share() as u64 >> 10 << 10);
        TaskFailure::Fatal(format!(
            "the values of one key, {shown}{rest}, take {size}, and do not fit in a task's share of the memory budget \
             ({share}); raise --executor-memory or `ContextBuilder::memory_budget`, or aggregate the values instead of \
             keeping them"
        ))
    }

    pub fn release(&mut self) {
        self.task.budget.give_back(self.bytes);
        self.record(0);
    }

    fn record(&mut self, bytes: usize) {
        self.task.held.set(self.task.held.get() - self.bytes + bytes);
        self.bytes = bytes;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
