//! Making pairs, taking them apart, and changing their values while their keys stay in place.

use stokehold_scheduler::CallSite;

use crate::data::{Closure, Data};
use crate::rdd::{Rdd, With};
use crate::shipping::Code;

impl<T: Data> Rdd<T> {
    /// Pairs each record with the key that `f` makes of it.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize([7, 8], 2);
    /// assert_eq!(numbers.key_by(|n| n % 2).collect()?, [(1, 7), (0, 8)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn key_by<K: Data, F: Fn(&T) -> K + Closure>(&self, f: F) -> Rdd<(K, T)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.map_at(CallSite::caller("key_by"), &(), move |(), record| (f(&record), record))
    }
}

impl<K: Data, V: Data> Rdd<(K, V)> {
    /// The key of each pair, repeats included.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1), ('a', 2)], 2);
    /// assert_eq!(pairs.keys().collect()?, ['a', 'a']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn keys(&self) -> Rdd<K> {
        self.map_at(CallSite::caller("keys"), &(), |(), (key, _)| key)
    }

    /// The value of each pair.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1), ('a', 2)], 2);
    /// assert_eq!(pairs.values().collect()?, [1, 2]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn values(&self) -> Rdd<V> {
        self.map_at(CallSite::caller("values"), &(), |(), (_, value)| value)
    }

    /// Replaces each value with what `f` makes of it. Unlike [`map`](Self::map), it keeps the partitioning.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1), ('b', 2)], 2);
    /// assert_eq!(pairs.map_values(|n| n * 10).collect()?, [('a', 10), ('b', 20)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_values<U: Data, F: Fn(V) -> U + Closure>(&self, f: F) -> Rdd<(K, U)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.with(()).map_values(move |(), value| f(value))
    }

    /// Pairs each key with every item that `f` returns for its value. It keeps the partitioning.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 2), ('b', 0)], 2);
    /// assert_eq!(pairs.flat_map_values(|n| 0..n).collect()?, [('a', 0), ('a', 1)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<I, F>(&self, f: F) -> Rdd<(K, I::Item)>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(V) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.with(()).flat_map_values(move |(), value| f(value))
    }
}

impl<K: Data, V: Data, W: Data> With<(K, V), W> {
    /// [`Rdd::map_values`], with the value.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1)], 1);
    /// assert_eq!(pairs.with(10).map_values(|factor, n| factor * n).collect()?, [('a', 10)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map_values<U: Data, F: Fn(&W, V) -> U + Closure>(self, f: F) -> Rdd<(K, U)> {
        let () = Code::<F>::CAPTURES_NOTHING;
        let map = move |with: &W, (key, value): (K, V)| (key, f(with, value));
        self.rdd.map_at(CallSite::caller("map_values"), &self.value, map).partitioned_like(&self.rdd.any)
    }

    /// [`Rdd::flat_map_values`], with the value.
    ///
    /// ```
    /// let pairs = stokehold::Context::local()?.parallelize([('a', 1)], 1);
    /// assert_eq!(pairs.with(3).flat_map_values(|&end, n| n..end).collect()?, [('a', 1), ('a', 2)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_values<I, F>(self, f: F) -> Rdd<(K, I::Item)>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(&W, V) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        let map = move |with: &W, (key, value): (K, V)| f(with, value).into_iter().map(move |item| (key.clone(), item));
        self.rdd.flat_map_at(CallSite::caller("flat_map_values"), &self.value, map).partitioned_like(&self.rdd.any)
    }
}
