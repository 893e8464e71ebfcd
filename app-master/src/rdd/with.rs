//! Giving a value to a closure that may not capture it.

use std::fmt::Display;

use stokehold_scheduler::CallSite;

use super::Rdd;
use super::elementwise::Emitter;
use crate::data::{Closure, Data};
use crate::shipping::Code;

impl<T: Data> Rdd<T> {
    /// Hands `value` to the next operator's closure, as its first argument. Use a tuple for several values.
    /// It travels once to each executor per stage, or once in all if it is a [`Broadcast`](crate::Broadcast).
    /// An [`Accumulator`](crate::Accumulator) comes this way too.
    ///
    /// ```
    /// let limit = 7;
    /// let numbers = stokehold::Context::local()?.parallelize(0..10, 2);
    /// assert_eq!(numbers.with(limit).filter(|limit, n| n > limit).collect()?, [8, 9]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    ///
    /// Capturing the value instead does not build:
    ///
    /// ```compile_fail,E0080
    /// let limit = 7;
    /// let numbers = stokehold::Context::local()?.parallelize(0..10, 2);
    /// numbers.filter(move |n| *n > limit).collect()?;
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    pub fn with<W: Data>(&self, value: W) -> With<T, W> {
        With { rdd: self.clone(), value }
    }
}

/// An [`Rdd`] and a value for its next operator. See [`Rdd::with`].
#[derive(Clone, Debug)]
#[must_use = "`with` does nothing until an operator is called on it"]
pub struct With<T, W> {
    pub(crate) rdd: Rdd<T>,
    pub(crate) value: W,
}

impl<T: Data, W: Data> With<T, W> {
    /// [`Rdd::map`], with the value.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// assert_eq!(numbers.with((10, 1)).map(|(a, b), n| a * n + b).collect()?, [11, 21, 31]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Data, F: Fn(&W, T) -> U + Closure>(self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.map_at(CallSite::caller("map"), &self.value, f)
    }

    /// [`Rdd::try_map`], with the value.
    ///
    /// ```
    /// let cells = stokehold::Context::local()?.parallelize(["ff".to_owned()], 1);
    /// assert_eq!(cells.with(16).try_map(|&radix, cell| u8::from_str_radix(&cell, radix)).collect()?, [255]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Data, E: Display, F: Fn(&W, T) -> Result<U, E> + Closure>(self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.try_map_at(CallSite::caller("try_map"), &self.value, f)
    }

    /// [`Rdd::filter_map`], with the value.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4u8, 2);
    /// assert_eq!(numbers.with(3).filter_map(|&base, n| n.checked_sub(base)).collect()?, [0, 1]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Data, F: Fn(&W, T) -> Option<U> + Closure>(self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.flat_map_at(CallSite::caller("filter_map"), &self.value, f)
    }

    /// [`Rdd::filter`], with the value.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 2);
    /// assert_eq!(numbers.with(vec![2, 3]).filter(|skip, n| !skip.contains(n)).collect()?, [1, 4]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn filter<F: Fn(&W, &T) -> bool + Closure>(self, f: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.filter_at(CallSite::caller("filter"), &self.value, f)
    }

    /// [`Rdd::flat_map`], with the value.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize(['a', 'b'], 2);
    /// assert_eq!(letters.with(2).flat_map(|&times, c| vec![c; times]).collect()?, ['a', 'a', 'b', 'b']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, F>(self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(&W, T) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.flat_map_at(CallSite::caller("flat_map"), &self.value, f)
    }

    /// [`Rdd::flat_map_into`], with the value.
    ///
    /// ```
    /// let rows = stokehold::Context::local()?.parallelize(["a;b".to_owned()], 1);
    /// let cells = rows.with(';').flat_map_into(|&at, row, out| out.extend(row.split(at).map(String::from)));
    /// assert_eq!(cells.collect()?, ["a", "b"]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_into<U: Data, F: Fn(&W, T, &mut Emitter<U>) + Closure>(self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.rdd.flat_map_into_at(CallSite::caller("flat_map_into"), &self.value, f)
    }
}
