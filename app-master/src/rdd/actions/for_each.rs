//! Actions that run a closure on the executors for its effects.

use std::fmt::Display;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result, Sharing, TaskFailure};

use crate::data::{Closure, Data};
use crate::rdd::Rdd;
use crate::rdd::records::Records;
use crate::rdd::with::With;
use crate::shipping::Code;

impl<T: Data> Rdd<T> {
    /// Calls `f` on each record, on the executors. A task that is retried calls it again.
    ///
    /// ```
    /// stokehold::Context::local()?.parallelize(1..=3, 2).for_each(|n| println!("{n}"))?;
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each<F: Fn(T) + Closure>(&self, f: F) -> Result<()> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.with(()).visit(CallSite::caller("for_each"), Sharing::Blind, move |(), records| records.for_each(f))
    }

    /// Calls `f` on each partition, empty ones too, on the executors. A task that is retried calls it again.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// numbers.for_each_partition(|records| println!("{} records", records.count()))?;
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each_partition<F: Fn(Records<T>) + Closure>(&self, f: F) -> Result<()> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.with(()).visit(CallSite::caller("for_each_partition"), Sharing::Never, move |(), records| f(records))
    }

    /// Like [`for_each_partition`](Self::for_each_partition), and an error fails the task as a panic would.
    ///
    /// ```
    /// use std::io::{Write, stdout};
    ///
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// numbers.try_for_each_partition(|mut records| records.try_for_each(|n| writeln!(stdout(), "{n}")))?;
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn try_for_each_partition<E: Display, F: Fn(Records<T>) -> Result<(), E> + Closure>(&self, f: F) -> Result<()> {
        let () = Code::<F>::CAPTURES_NOTHING;
        let site = CallSite::caller("try_for_each_partition");
        self.with(()).try_visit(site, Sharing::Never, move |(), records| f(records).map_err(TaskFailure::from_user))
    }
}

impl<T: Data, W: Data> With<T, W> {
    /// [`Rdd::for_each`], with the value.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let total = ctx.accumulator::<u64>();
    /// ctx.parallelize(1..=4, 2).with(total.clone()).for_each(|total, n| total.add(n))?;
    /// assert_eq!(total.value()?, 10);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each<F: Fn(&W, T) + Closure>(self, f: F) -> Result<()> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.visit(CallSite::caller("for_each"), Sharing::Blind, move |value, records| {
            records.for_each(|record| f(value, record))
        })
    }

    /// [`Rdd::for_each_partition`], with the value.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let partitions = ctx.accumulator::<u64>();
    /// ctx.parallelize(1..=2, 5).with(partitions.clone()).for_each_partition(|partitions, _| partitions.add(1))?;
    /// assert_eq!(partitions.value()?, 5);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn for_each_partition<F: Fn(&W, Records<T>) + Closure>(self, f: F) -> Result<()> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.visit(CallSite::caller("for_each_partition"), Sharing::Never, f)
    }

    /// [`Rdd::try_for_each_partition`], with the value.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 2);
    /// let checked = numbers.with(3).try_for_each_partition(|&limit, mut records| match records.find(|&n| n > limit) {
    ///     Some(n) => Err(format!("{n} is over {limit}")),
    ///     None => Ok(()),
    /// });
    /// assert!(checked.unwrap_err().to_string().ends_with("4 is over 3"));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn try_for_each_partition<E: Display, F>(self, f: F) -> Result<()>
    where
        F: Fn(&W, Records<T>) -> Result<(), E> + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        let site = CallSite::caller("try_for_each_partition");
        self.try_visit(site, Sharing::Never, move |value, records| f(value, records).map_err(TaskFailure::from_user))
    }

    fn visit(self, site: CallSite, sharing: Sharing, f: impl Fn(&W, Records<T>) + Closure) -> Result<()> {
        self.try_visit(site, sharing, move |value, records| {
            f(value, records);
            Ok(())
        })
    }

    fn try_visit(
        self,
        site: CallSite,
        sharing: Sharing,
        f: impl Fn(&W, Records<T>) -> TaskResult<()> + Closure,
    ) -> Result<()> {
        self.rdd.summarize(site, sharing, self.value, f).map(drop)
    }
}
