//! Variables that the driver shares with its tasks: broadcasts and accumulators.
//!
//! A handle is encoded as its variable's id. Encoding an operator notes the variables that it names, so the lineage
//! keeps them alive and the scheduler knows which ones each plan needs.

mod accumulator;
mod broadcast;
mod ledger;
mod tally;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

pub use accumulator::{Accumulate, Accumulator};
pub use broadcast::Broadcast;
pub(crate) use broadcast::ReceivedBroadcasts;
pub(crate) use ledger::{Contribution, Ledger, Origin};
pub(crate) use tally::{Tallies, Tally};

use crate::ids::VariableId;

/// The driver's end of a shared variable. It knows no types.
pub(crate) struct Variable {
    pub id: VariableId,
    pub kind: VariableKind,
    on_drop: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

pub(crate) enum VariableKind {
    Broadcast(Bytes),
    Accumulator(Ledger),
}

thread_local! {
    /// The variables named so far by the operator that this thread is encoding.
    static NAMED: RefCell<Option<Vec<Arc<Variable>>>> = const { RefCell::new(None) };
}

impl Variable {
    fn new(kind: VariableKind) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: VariableId(NEXT.fetch_add(1, Ordering::Relaxed)), kind, on_drop: Mutex::default() })
    }

    /// `release` runs once no handle and no RDD refers to the variable.
    pub fn on_drop(&self, release: impl FnOnce() + Send + 'static) {
        self.on_drop.lock().push(Box::new(release));
    }

    /// Runs `encode`, and returns each variable whose handle it encoded.
    pub fn named_by<R>(encode: impl FnOnce() -> R) -> (R, Vec<Arc<Self>>) {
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

    /// Encodes a handle. A task's handle has no variable, and anything but an operator would not keep one alive.
    fn serialize_handle<S: Serializer>(this: Option<&Arc<Self>>, what: &str, serializer: S) -> Result<S::Ok, S::Error> {
        let noted = this
            .filter(|&this| NAMED.with_borrow_mut(|named| named.as_mut().map(|all| all.push(this.clone()))).is_some());
        match noted {
            Some(variable) => variable.id.serialize(serializer),
            None => Err(S::Error::custom(format_args!(
                "{what} travels only through `with`, not in a record or a broadcast"
            ))),
        }
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        self.on_drop.get_mut().drain(..).for_each(|release| release());
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Variable({})", self.id)
    }
}
