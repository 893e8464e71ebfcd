//! The driver's end of broadcasts and accumulators. It knows no types.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::contributions::Contributions;
use crate::ids::VariableId;

pub struct Variable {
    pub id: VariableId,
    pub kind: VariableKind,
    on_drop: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

pub enum VariableKind {
    Broadcast(Bytes),
    Accumulator(Contributions),
}

impl Variable {
    pub fn new(kind: VariableKind) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: VariableId(NEXT.fetch_add(1, Ordering::Relaxed)), kind, on_drop: Mutex::default() })
    }

    /// `release` runs once no handle and no RDD refers to the variable.
    pub fn on_drop(&self, release: impl FnOnce() + Send + 'static) {
        self.on_drop.lock().push(Box::new(release));
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        self.on_drop.get_mut().drain(..).for_each(|release| release());
    }
}
