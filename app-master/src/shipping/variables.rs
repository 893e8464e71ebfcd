//! How broadcasts and accumulators travel inside a closure's value.
//!
//! A handle is encoded as its variable's id. Encoding a value notes the variables that it names, so the lineage keeps
//! them alive and the scheduler knows which ones each plan needs.

use std::cell::RefCell;
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use stokehold_runtime::Broadcasts;
use stokehold_scheduler::Variable;

thread_local! {
    /// The variables named so far by the value that this thread is encoding.
    static NAMED: RefCell<Option<Vec<Arc<Variable>>>> = const { RefCell::new(None) };
    /// The broadcasts of the executor whose task thread this is.
    pub(crate) static BROADCASTS: RefCell<Option<Arc<Broadcasts>>> = const { RefCell::new(None) };
}

/// Runs `encode`, and returns each variable whose handle it encoded.
pub(super) fn named_by<R>(encode: impl FnOnce() -> R) -> (R, Vec<Arc<Variable>>) {
    struct Restore(Option<Vec<Arc<Variable>>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            NAMED.set(self.0.take());
        }
    }
    let _restore = Restore(NAMED.replace(Some(Vec::new())));
    let encoded = encode();
    let mut named = NAMED.take().unwrap_or_default();
    named.sort_by_key(|variable| variable.id);
    named.dedup_by_key(|variable| variable.id);
    (encoded, named)
}

/// False unless a closure's value is being encoded.
pub(super) fn note(variable: &Arc<Variable>) -> bool {
    NAMED.with_borrow_mut(|named| named.as_mut().map(|all| all.push(Arc::clone(variable)))).is_some()
}

/// Encodes a handle. A task's handle has no variable, and anything but a closure's value would not keep one alive.
pub(crate) fn serialize_handle<S: Serializer>(
    variable: Option<&Arc<Variable>>,
    what: &str,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match variable.filter(|variable| note(variable)) {
        Some(variable) => variable.id.serialize(serializer),
        None => {
            Err(S::Error::custom(format_args!("{what} travels only through `with`, not in a record or a broadcast")))
        }
    }
}
