//! Actions that find the least or greatest records without sorting the rest.

use std::cmp::Ordering;

use stokehold_scheduler::{CallSite, Result, Sharing};

use crate::data::{Closure, Data};
use crate::rdd::Rdd;
use crate::shipping::Code;

impl<T: Data + Ord> Rdd<T> {
    /// The least record, or `None` if there is none.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize([3, 1, 2], 2).min()?, Some(1));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn min(&self) -> Result<Option<T>> {
        self.reduce_all_at(CallSite::caller("min"), T::min)
    }

    /// The greatest record, or `None` if there is none.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize([3, 1, 2], 2).max()?, Some(3));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn max(&self) -> Result<Option<T>> {
        self.reduce_all_at(CallSite::caller("max"), T::max)
    }

    /// The `count` least records, least first. Of equal records, the earlier come first.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize([5, 1, 4, 2], 2).take_ordered(2)?, [1, 2]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn take_ordered(&self, count: usize) -> Result<Vec<T>> {
        self.least(CallSite::caller("take_ordered"), count, T::cmp)
    }

    /// The `count` greatest records, greatest first. Of equal records, the earlier come first.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize([5, 1, 4, 2], 2).top(2)?, [5, 4]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn top(&self, count: usize) -> Result<Vec<T>> {
        self.least(CallSite::caller("top"), count, |a, b| b.cmp(a))
    }
}

impl<T: Data> Rdd<T> {
    /// [`take_ordered`](Self::take_ordered), in the order that `compare` gives.
    ///
    /// ```
    /// let times = stokehold::Context::local()?.parallelize([9.8, 9.6, 10.1], 2);
    /// assert_eq!(times.take_ordered_by(2, f64::total_cmp)?, [9.6, 9.8]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn take_ordered_by<F: Fn(&T, &T) -> Ordering + Closure>(&self, count: usize, compare: F) -> Result<Vec<T>> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.least(CallSite::caller("take_ordered_by"), count, compare)
    }

    /// [`top`](Self::top), in the order that `compare` gives.
    ///
    /// ```
    /// let counts = stokehold::Context::local()?.parallelize([('a', 2), ('b', 7), ('c', 5)], 2);
    /// assert_eq!(counts.top_by(2, |a, b| a.1.cmp(&b.1))?, [('b', 7), ('c', 5)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn top_by<F: Fn(&T, &T) -> Ordering + Closure>(&self, count: usize, compare: F) -> Result<Vec<T>> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.least(CallSite::caller("top_by"), count, move |a, b| compare(b, a))
    }

    fn least(&self, site: CallSite, count: usize, compare: impl Fn(&T, &T) -> Ordering + Closure) -> Result<Vec<T>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let candidates =
            self.summarize(site, Sharing::Blind, count, move |&count, records| Ok(least(records, count, compare)))?;
        Ok(least(candidates.flatten(), count, compare))
    }
}

/// Holds at most twice `count` records, which is not 0. Once it has enough, most records cost one comparison.
fn least<T>(records: impl Iterator<Item = T>, count: usize, compare: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    let trim = |kept: &mut Vec<T>| {
        for (at, other) in sorting_swaps(kept.len(), &|a, b| compare(&kept[a], &kept[b])).into_iter().enumerate() {
            kept.swap(at, other);
        }
        kept.truncate(count);
    };
    let (mut kept, mut trimmed) = (Vec::new(), false);
    for record in records {
        if trimmed && compare(&record, &kept[count - 1]).is_ge() {
            continue;
        }
        kept.push(record);
        if kept.len() / 2 == count {
            trim(&mut kept);
            trimmed = true;
        }
    }
    trim(&mut kept);
    kept
}

/// For each position in turn, the one to swap it with to sort the items stably. Unlike `sort_by`, this is not compiled
/// again for each comparison.
fn sorting_swaps(items: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources = Vec::from_iter(0..items);
    sources.sort_by(|&a, &b| compare(a, b));
    for at in 0..items {
        // An item from before this position has been swapped away, perhaps several times.
        while sources[at] < at {
            sources[at] = sources[sources[at]];
        }
    }
    sources
}
