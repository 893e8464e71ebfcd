//! A read-only value that is sent to each executor once.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Variable, VariableKind};
use crate::codec::{self, CodecError};
use crate::context::Context;
use crate::data::Data;
use crate::ids::VariableId;

impl Context {
    /// Wraps a large value so that it is sent to each executor once, however many stages and jobs use it. Give it to
    /// closures through [`Rdd::with`](crate::Rdd::with).
    ///
    /// ```
    /// use std::collections::HashMap;
    ///
    /// let ctx = stokehold::Context::local()?;
    /// let prices = ctx.broadcast(HashMap::from([('a', 3), ('b', 5)]));
    /// let bill = ctx.parallelize(['a', 'b', 'a'], 2).with(prices.clone()).map(|prices, item| prices[&item]);
    /// assert_eq!(bill.sum()?, 2 * prices[&'a'] + 5);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn broadcast<T: Data>(&self, value: T) -> Broadcast<T> {
        let variable = codec::encode(&value).map(|bytes| Variable::new(VariableKind::Broadcast(bytes.into())));
        Broadcast { value: Arc::new(value), variable: Some(variable) }
    }
}

/// A value from [`Context::broadcast`]. It dereferences to the value, on the driver and in tasks. Cloning is cheap.
///
/// The executors free their copies once it, its clones and every RDD that uses it have been dropped.
pub struct Broadcast<T> {
    value: Arc<T>,
    /// `None` in a task. A value that could not be encoded waits here for the first action.
    variable: Option<Result<Arc<Variable>, CodecError>>,
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), variable: self.variable.clone() }
    }
}

impl<T: fmt::Debug> fmt::Debug for Broadcast<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broadcast").field(&self.value).finish()
    }
}

impl<T> Serialize for Broadcast<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let variable = self.variable.as_ref().map(Result::as_ref).transpose().map_err(S::Error::custom)?;
        Variable::serialize_handle(variable, "a broadcast", serializer)
    }
}

impl<'de, T: Data> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = VariableId::deserialize(deserializer)?;
        let copy = EXECUTOR.with_borrow(|executor| executor.as_ref()?.0.lock().get(&id).cloned());
        let copy = copy.ok_or_else(|| D::Error::custom("the broadcast is not in this process"))?;
        let value = copy.lock().decode().map_err(D::Error::custom)?;
        Ok(Self { value, variable: None })
    }
}

thread_local! {
    /// The broadcasts of the executor whose task thread this is.
    static EXECUTOR: RefCell<Option<Arc<ReceivedBroadcasts>>> = const { RefCell::new(None) };
}

/// An executor's copies.
#[derive(Default)]
pub(crate) struct ReceivedBroadcasts(Mutex<HashMap<VariableId, Arc<Mutex<Received>>>>);

#[derive(Default)]
struct Received {
    encoded: Vec<u8>,
    decoded: Option<Arc<dyn Any + Send + Sync>>,
}

impl ReceivedBroadcasts {
    /// Every piece comes before the first plan that needs it, so no task is decoding the value yet.
    pub fn append(&self, id: VariableId, piece: &[u8], size: usize) {
        let copy = Arc::clone(self.0.lock().entry(id).or_default());
        let encoded = &mut copy.lock().encoded;
        encoded.reserve_exact(size - encoded.len());
        encoded.extend_from_slice(piece);
    }

    pub fn remove(&self, id: VariableId) {
        self.0.lock().remove(&id);
    }

    /// Lets the plans that this thread decodes find these broadcasts.
    pub fn serve_this_thread(self: Arc<Self>) {
        EXECUTOR.set(Some(self));
    }
}

impl Received {
    fn decode<T: Data>(&mut self) -> Result<Arc<T>, String> {
        let value = match &self.decoded {
            Some(value) => value,
            None => {
                self.decoded.insert(Arc::new(codec::decode::<T>(&self.encoded).map_err(|error| error.to_string())?))
            }
        };
        self.encoded = Vec::new();
        Arc::clone(value).downcast().map_err(|_| "the broadcast has another type".into())
    }
}
