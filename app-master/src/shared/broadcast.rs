//! A read-only value that is sent to each executor once.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stokehold_scheduler::{Variable, VariableId, VariableKind};

use crate::codec::{self, CodecError};
use crate::context::Context;
use crate::data::Data;
use crate::shipping::{BROADCASTS, Value, decode_shared, downcast, serialize_handle};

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
        serialize_handle(variable, "a broadcast", serializer)
    }
}

impl<'de, T: Data> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = VariableId::deserialize(deserializer)?;
        let value = received(id, decode_shared::<T>).map_err(D::Error::custom)?;
        Ok(Self { value: downcast(&value), variable: None })
    }
}

fn received(id: VariableId, decode: fn(&[u8]) -> Result<Value, CodecError>) -> Result<Value, String> {
    let copy = BROADCASTS.with_borrow(Option::clone).and_then(|broadcasts| broadcasts.get(id, decode));
    copy.ok_or("the broadcast is not in this process")?.map_err(|error| error.to_string())
}
