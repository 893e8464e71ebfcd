//! A total that tasks add to and the driver reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use stokehold_scheduler::{Contributions, Error, Result, Variable, VariableId, VariableKind};

use crate::codec;
use crate::context::Context;
use crate::data::{Data, Key};
use crate::shipping::serialize_handle;
use crate::task::add_in_task;

/// What an [`Accumulator`] can hold. `Default` gives the zero, and `merge` must be associative.
///
/// Numbers add, vectors append, sets unite, and maps merge the values of equal keys.
///
/// ```
/// #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
/// struct Longest(usize);
///
/// impl stokehold::Accumulate for Longest {
///     fn merge(&mut self, other: Self) {
///         self.0 = self.0.max(other.0);
///     }
/// }
/// ```
pub trait Accumulate: Data + Default {
    /// Takes `other` into this value.
    fn merge(&mut self, other: Self);
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Accumulate for $number {
            #[inline]
            fn merge(&mut self, other: Self) {
                *self += other;
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

impl<T: Data> Accumulate for Vec<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

impl<T: Key> Accumulate for HashSet<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

impl<T: Data + Ord> Accumulate for BTreeSet<T> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }
}

impl<K: Key, V: Accumulate> Accumulate for HashMap<K, V> {
    fn merge(&mut self, other: Self) {
        other.into_iter().for_each(|(key, value)| self.entry(key).or_default().merge(value));
    }
}

impl<K: Data + Ord, V: Accumulate> Accumulate for BTreeMap<K, V> {
    fn merge(&mut self, other: Self) {
        other.into_iter().for_each(|(key, value)| self.entry(key).or_default().merge(value));
    }
}

impl Context {
    /// A new accumulator, at zero. Give it to closures through [`Rdd::with`](crate::Rdd::with).
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let skipped = ctx.accumulator::<u64>();
    /// let cells = ctx.parallelize(["7", "n/a", "8"].map(String::from), 2);
    /// let numbers = cells.with(skipped.clone()).filter_map(|skipped, cell| {
    ///     cell.parse::<i32>().inspect_err(|_| skipped.add(1)).ok()
    /// });
    /// assert_eq!((numbers.count()?, numbers.sum()?), (2, 15));
    /// assert_eq!(skipped.value()?, 1);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn accumulator<T: Accumulate>(&self) -> Accumulator<T> {
        let variable = Variable::new(VariableKind::Accumulator(Contributions::default()));
        Accumulator { id: variable.id, driver: Some(Arc::new(OnDriver { variable, totals: Mutex::default() })) }
    }
}

/// A total from [`Context::accumulator`]. Clones share it.
///
/// Each partition of each operator counts **once**, however often retries, lost executors or later jobs compute it.
/// An action's closure counts once per call of the action.
pub struct Accumulator<T> {
    id: VariableId,
    /// `None` in a task.
    driver: Option<Arc<OnDriver<T>>>,
}

struct OnDriver<T> {
    variable: Arc<Variable>,
    totals: Mutex<Totals<T>>,
}

#[derive(Default)]
struct Totals<T> {
    driver: T,
    /// What tasks had added when that was last read, or `None` if it must be read from the start.
    tasks: Option<T>,
}

impl<T: Accumulate> Accumulator<T> {
    /// Merges `value` into the total.
    ///
    /// # Panics
    ///
    /// On a thread that a task has started, since no partition could be credited with it.
    #[inline]
    pub fn add(&self, value: T) {
        match &self.driver {
            Some(driver) => driver.totals.lock().driver.merge(value),
            None => add_in_task(self.id, |subtotal: &mut T| subtotal.merge(value)),
        }
    }

    /// The total so far. It includes all of every action that has returned. Only the driver can read it.
    pub fn value(&self) -> Result<T> {
        let Some(OnDriver { variable, totals }) = self.driver.as_deref() else {
            return Err(Error::InvalidArgument("a task can add to an accumulator, but cannot read it".into()));
        };
        let VariableKind::Accumulator(contributions) = &variable.kind else {
            unreachable!("it was made as an accumulator")
        };
        let mut totals = totals.lock();
        let (mut tasks, unread) = contributions.read_since(totals.tasks.take());
        for bytes in unread {
            tasks.merge(codec::decode(&bytes)?);
        }
        let mut total = totals.driver.clone();
        total.merge(totals.tasks.insert(tasks).clone());
        Ok(total)
    }
}

impl<T> Clone for Accumulator<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, driver: self.driver.clone() }
    }
}

impl<T> fmt::Debug for Accumulator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator").finish_non_exhaustive()
    }
}

impl<T> Serialize for Accumulator<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_handle(self.driver.as_ref().map(|driver| &driver.variable), "an accumulator", serializer)
    }
}

impl<'de, T> Deserialize<'de> for Accumulator<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        VariableId::deserialize(deserializer).map(|id| Self { id, driver: None })
    }
}
