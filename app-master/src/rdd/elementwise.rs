//! Operators that look at one record at a time.

use std::fmt::Display;

use stokehold_scheduler::{CallSite, TaskFailure};

use super::Rdd;
use crate::batch::{BatchLimit, Stream};
use crate::data::{Closure, Data};
use crate::shipping::Code;

impl<T: Data> Rdd<T> {
    /// Replaces each record with what `f` makes of it.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// assert_eq!(numbers.map(|n| n * n).collect()?, [1, 4, 9]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Data, F: Fn(T) -> U + Closure>(&self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.map_at(CallSite::caller("map"), &(), move |(), record| f(record))
    }

    /// Like [`map`](Self::map), and an error fails the task as a panic would: after 4 tries, the job fails with it.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let parse = |cell: &str| ctx.parallelize([cell.to_owned()], 1).try_map(|cell| cell.parse::<u8>()).collect();
    /// assert_eq!(parse("7")?, [7]);
    /// assert!(parse("seven").unwrap_err().to_string().contains("invalid digit"));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn try_map<U: Data, E: Display, F: Fn(T) -> Result<U, E> + Closure>(&self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.try_map_at(CallSite::caller("try_map"), &(), move |(), record| f(record))
    }

    /// Replaces each record with what `f` makes of it, and drops those for which that is `None`.
    ///
    /// ```
    /// let digits = stokehold::Context::local()?.parallelize(['4', 'x', '2'], 2).filter_map(|c| c.to_digit(10));
    /// assert_eq!(digits.collect()?, [4, 2]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Data, F: Fn(T) -> Option<U> + Closure>(&self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.flat_map_at(CallSite::caller("filter_map"), &(), move |(), record| f(record))
    }

    /// Keeps the records that `f` accepts.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=6, 2);
    /// assert_eq!(numbers.filter(|n| n % 2 == 0).collect()?, [2, 4, 6]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn filter<F: Fn(&T) -> bool + Closure>(&self, f: F) -> Rdd<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.filter_at(CallSite::caller("filter"), &(), move |(), record| f(record))
    }

    /// Replaces each record with the items that `f` returns for it. They are pulled lazily, so they may be many.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// assert_eq!(numbers.flat_map(|n| 0..n).collect()?, [0, 0, 1, 0, 1, 2]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<I, F>(&self, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(T) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.flat_map_at(CallSite::caller("flat_map"), &(), move |(), record| f(record))
    }

    /// Like [`flat_map`](Self::flat_map), but `f` pushes its output, which may borrow from the record on its way.
    /// All that one record yields is held in memory at once.
    ///
    /// ```
    /// use stokehold::{Context, Text};
    ///
    /// let lines = Context::local()?.parallelize(["more coal".to_owned()], 1);
    /// let words = lines.flat_map_into(|line, out| out.extend(line.split(' ').map(Text::from)));
    /// assert_eq!(words.collect()?, ["more", "coal"]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_into<U: Data, F: Fn(T, &mut Emitter<U>) + Closure>(&self, f: F) -> Rdd<U> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.flat_map_into_at(CallSite::caller("flat_map_into"), &(), move |(), record, out| f(record, out))
    }
}

/// Takes the output of [`Rdd::flat_map_into`].
#[derive(Debug)]
pub struct Emitter<T>(Vec<T>);

impl<T> Emitter<T> {
    /// Emits one record.
    #[inline]
    pub fn push(&mut self, record: T) {
        self.0.push(record);
    }
}

impl<T> Extend<T> for Emitter<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        self.0.extend(records);
    }
}

/// Each operator is written once, for a closure that is given a value first. The plain methods pass `()`.
impl<T: Data> Rdd<T> {
    pub(crate) fn map_at<U: Data, W: Data>(
        &self,
        site: CallSite,
        value: &W,
        f: impl Fn(&W, T) -> U + Closure,
    ) -> Rdd<U> {
        self.record_by_record(site, value, move |value, partition| {
            let mut parent = partition.parent(0)?.one_by_one();
            Ok(Stream::of(move |out: &mut Vec<U>| {
                let value = &*value;
                BatchLimit::one_for_one().fill(out, &mut parent.rest()?.map(|record| f(value, record)));
                Ok(())
            }))
        })
    }

    pub(super) fn try_map_at<U: Data, W: Data, E: Display>(
        &self,
        site: CallSite,
        value: &W,
        f: impl Fn(&W, T) -> Result<U, E> + Closure,
    ) -> Rdd<U> {
        self.record_by_record(site, value, move |value, partition| {
            let mut parent = partition.parent(0)?.one_by_one();
            Ok(Stream::of(move |out: &mut Vec<U>| {
                let mut limit = BatchLimit::one_for_one();
                for record in parent.rest()? {
                    if limit.is_full_with(out.push_mut(f(&value, record).map_err(TaskFailure::from_user)?)) {
                        break;
                    }
                }
                Ok(())
            }))
        })
    }

    pub(super) fn filter_at<W: Data>(&self, site: CallSite, value: &W, f: impl Fn(&W, &T) -> bool + Closure) -> Self {
        let kept = self.record_by_record(site, value, move |value, partition| {
            Ok(filtered(partition.parent(0)?, move |record| f(&value, record)))
        });
        kept.partitioned_like(&self.any)
    }

    pub(crate) fn flat_map_at<I, W: Data>(
        &self,
        site: CallSite,
        value: &W,
        f: impl Fn(&W, T) -> I + Closure,
    ) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.record_by_record(site, value, move |value, partition| {
            let (mut parent, mut items) = (partition.parent(0)?.one_by_one(), None::<I::IntoIter>);
            Ok(Stream::of(move |out: &mut Vec<I::Item>| {
                let mut limit = BatchLimit::default();
                while !items.as_mut().is_some_and(|items| limit.fill(out, items)) {
                    items = None;
                    // `take` may need no more, so the parent is not asked to compute ahead.
                    if parent.is_between_batches() && !out.is_empty() {
                        break;
                    }
                    let Some(record) = parent.next()? else { break };
                    items = Some(f(&value, record).into_iter());
                }
                Ok(())
            }))
        })
    }

    pub(super) fn flat_map_into_at<U: Data, W: Data>(
        &self,
        site: CallSite,
        value: &W,
        f: impl Fn(&W, T, &mut Emitter<U>) + Closure,
    ) -> Rdd<U> {
        self.record_by_record(site, value, move |value, partition| {
            let mut parent = partition.parent(0)?.one_by_one();
            Ok(Stream::of(move |out: &mut Vec<U>| {
                let (mut emitter, mut limit) = (Emitter(std::mem::take(out)), BatchLimit::default());
                while !limit.is_full()
                    && let Some(record) = parent.next()?
                {
                    let known = emitter.0.len();
                    f(&value, record, &mut emitter);
                    for record in &emitter.0[known..] {
                        limit.is_full_with(record);
                    }
                }
                *out = emitter.0;
                Ok(())
            }))
        })
    }
}

pub(crate) fn filtered<T: Data>(mut parent: Stream, mut keep: impl FnMut(&T) -> bool + 'static) -> Stream {
    Stream::of(move |out: &mut Vec<T>| {
        while out.is_empty() && parent.pull(out)? {
            out.retain(&mut keep);
        }
        Ok(())
    })
}
