//! A task's part of the budget, and an operator's part of that.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::budget::MemoryBudget;

/// A reservation grows by up to this much more than it was asked for, so that the budget is seldom locked.
const STEP: usize = 1 << 20;
/// With less than this, or a sixteenth of a small share, an operator would do little else than spill.
const WORKABLE: usize = 4 << 20;

/// What one running task holds, and how many bytes it has spilled.
pub struct TaskMemory {
    pub budget: Arc<MemoryBudget>,
    held: AtomicUsize,
    pub spilled: AtomicU64,
}

impl TaskMemory {
    pub fn new(budget: Arc<MemoryBudget>) -> Arc<Self> {
        Arc::new(Self { budget, held: 0.into(), spilled: 0.into() })
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { task: Arc::clone(self), bytes: 0 }
    }
}

/// What one operator holds. Dropping it gives the memory back.
pub struct Reservation {
    task: Arc<TaskMemory>,
    bytes: usize,
}

impl Reservation {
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
        let others = self.task.held.load(Relaxed) - self.bytes;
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
        let share = self.share();
        if bytes <= share {
            self.cover((bytes + bytes.min(STEP)).min(share));
        }
        bytes <= share
    }

    /// The most that the whole task may have.
    pub fn share(&self) -> usize {
        self.task.budget.slot_share()
    }

    pub fn release(&mut self) {
        self.task.budget.give_back(self.bytes);
        self.record(0);
    }

    fn record(&mut self, bytes: usize) {
        self.task.held.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
