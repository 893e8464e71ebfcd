//! Operators that look at one record at a time.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::{Call, Rdd};
use crate::data::{Closure, Data};
use crate::plan::{Batch, Code, Operator, Partition, Site, Stream};
use crate::scheduler::{TaskFailure, TaskResult};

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
        self.narrow(Site::caller("map"), Map(Call::new((), move |_: &(), record| f(record))))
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
        let call = Call::new((), move |_: &(), record| f(record).map_err(TaskFailure::from_user));
        self.narrow(Site::caller("try_map"), TryMap(call))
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
        self.narrow(Site::caller("filter_map"), FlatMap(Call::new((), move |_: &(), record| f(record))))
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
        self.narrow(Site::caller("filter"), Filter(Call::new((), move |_: &(), record: &T| f(record))))
            .partitioned_like(self)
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
        self.narrow(Site::caller("flat_map"), FlatMap(Call::new((), move |_: &(), record| f(record))))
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
        let call = Call::new((), move |_: &(), record, out: &mut Emitter<U>| f(record, out));
        self.narrow(Site::caller("flat_map_into"), FlatMapInto(call))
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

macro_rules! operators {
    ($($name:ident),*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(bound = "W: Data, F: Closure")]
        pub(crate) struct $name<W, F, T, U>(pub Call<W, F, T, U>);
    )*};
}

operators!(Map, TryMap, Filter, FlatMap, FlatMapInto);

impl<W: Data, T: Data, U: Data, F: Fn(&W, T) -> U + Closure> Operator for Map<W, F, T, U> {
    type Out = U;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<U> + 'a> {
        let Call { value, f, .. } = &self.0;
        let mut parent = partition.parent::<T>(0)?.one_by_one();
        Ok(move |out: &mut Vec<U>| {
            Batch::one_for_one().fill(out, &mut parent.rest()?.map(|record| f(value, record)));
            Ok(())
        })
    }
}

impl<W: Data, T: Data, U: Data, F: Fn(&W, T) -> TaskResult<U> + Closure> Operator for TryMap<W, F, T, U> {
    type Out = U;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<U> + 'a> {
        let Call { value, f, .. } = &self.0;
        let mut parent = partition.parent::<T>(0)?.one_by_one();
        Ok(move |out: &mut Vec<U>| {
            let mut batch = Batch::one_for_one();
            for record in parent.rest()? {
                if batch.is_full_with(out.push_mut(f(value, record)?)) {
                    break;
                }
            }
            Ok(())
        })
    }
}

impl<W: Data, T: Data, F: Fn(&W, &T) -> bool + Closure> Operator for Filter<W, F, T, T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let Call { value, f, .. } = &self.0;
        let mut parent = partition.parent::<T>(0)?;
        Ok(move |out: &mut Vec<T>| {
            while out.is_empty() && parent.pull(out)? {
                out.retain(|record| f(value, record));
            }
            Ok(())
        })
    }
}

impl<W: Data, T: Data, I, F> Operator for FlatMap<W, F, T, I>
where
    I: IntoIterator<Item: Data> + 'static,
    F: Fn(&W, T) -> I + Closure,
{
    type Out = I::Item;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<I::Item> + 'a> {
        let Call { value, f, .. } = &self.0;
        let mut parent = partition.parent::<T>(0)?.one_by_one();
        let mut items: Option<I::IntoIter> = None;
        Ok(move |out: &mut Vec<I::Item>| {
            let mut batch = Batch::default();
            loop {
                if items.as_mut().is_some_and(|items| batch.fill(out, items)) {
                    return Ok(());
                }
                // `take` may need no more, so the parent is not asked to compute ahead.
                if parent.is_between_batches() && !out.is_empty() {
                    items = None;
                    return Ok(());
                }
                items = parent.next()?.map(|record| f(value, record).into_iter());
                if items.is_none() {
                    return Ok(());
                }
            }
        })
    }
}

impl<W: Data, T: Data, U: Data, F: Fn(&W, T, &mut Emitter<U>) + Closure> Operator for FlatMapInto<W, F, T, U> {
    type Out = U;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<U> + 'a> {
        let Call { value, f, .. } = &self.0;
        let mut parent = partition.parent::<T>(0)?.one_by_one();
        Ok(move |out: &mut Vec<U>| {
            let (mut emitter, mut batch) = (Emitter(std::mem::take(out)), Batch::default());
            while !batch.is_full()
                && let Some(record) = parent.next()?
            {
                let known = emitter.0.len();
                f(value, record, &mut emitter);
                emitter.0[known..].iter().for_each(|record| _ = batch.is_full_with(record));
            }
            *out = emitter.0;
            Ok(())
        })
    }
}
