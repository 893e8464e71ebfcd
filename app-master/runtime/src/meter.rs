//! Counts what the task on this thread does. Callers count by the batch or the block, never by the record.

use std::cell::RefCell;

use stokehold_protocol::history::Metrics;

thread_local! {
    static METER: RefCell<Metrics> = RefCell::default();
}

pub(crate) fn count(add: impl FnOnce(&mut Metrics)) {
    METER.with_borrow_mut(add);
}

/// Ends a task's count, and starts the next.
pub(crate) fn take() -> Metrics {
    METER.take()
}
