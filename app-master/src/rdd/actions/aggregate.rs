//! Actions that boil each partition down to a value, and merge those on the driver in partition order.

use std::any::TypeId;
use std::iter::Sum;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result, Sharing, Shipped};

use crate::batch::AnyBatch;
use crate::data::{Closure, Data};
use crate::rdd::Rdd;
use crate::rdd::records::{Lender, Records};
use crate::shipping::Code;
use crate::task::{Task, ship_consumer};

impl<T: Data> Rdd<T> {
    /// The number of records.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize(0..1000, 4).count()?, 1000);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        Ok(self.any.run_job::<u64>(CallSite::caller("count"), counter::<T>().map(Shipped::blind))?.iter().sum())
    }

    /// Merges the records with `f`, or gives `None` if there are none. `f` must be associative. It need not be
    /// commutative, since records and partitions are merged in order.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 3);
    /// assert_eq!(numbers.reduce(|a, b| a * b)?, Some(24));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce<F: Fn(T, T) -> T + Closure>(&self, f: F) -> Result<Option<T>> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.reduce_all_at(CallSite::caller("reduce"), f)
    }

    /// Like [`reduce`](Self::reduce), starting from `zero` in every partition and once more on the driver. So `zero`
    /// should leave a value as it is.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize(1..=4, 3).fold(0, |a, b| a + b)?, 10);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn fold<F: Fn(T, T) -> T + Closure>(&self, zero: T, f: F) -> Result<T> {
        let () = Code::<F>::CAPTURES_NOTHING;
        self.aggregate_all_at(CallSite::caller("fold"), zero, f, f)
    }

    /// Like [`fold`](Self::fold), into another type: `add` takes in a record, and `merge` joins two partitions'
    /// values. `merge` runs on the driver, so it may capture.
    ///
    /// ```
    /// let marks = stokehold::Context::local()?.parallelize([1.0, 2.0, 6.0], 2);
    /// let (sum, n) = marks.aggregate((0.0, 0.0), |(sum, n), x| (sum + x, n + 1.0), |a, b| (a.0 + b.0, a.1 + b.1))?;
    /// assert_eq!(sum / n, 3.0);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn aggregate<U: Data, Add>(&self, zero: U, add: Add, merge: impl FnMut(U, U) -> U) -> Result<U>
    where
        Add: Fn(U, T) -> U + Closure,
    {
        let () = Code::<Add>::CAPTURES_NOTHING;
        self.aggregate_all_at(CallSite::caller("aggregate"), zero, add, merge)
    }

    /// The sum of the records.
    ///
    /// ```
    /// assert_eq!(stokehold::Context::local()?.parallelize([0.5, 1.0, 2.0], 2).sum()?, 3.5);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Result<T>
    where
        T: Sum,
    {
        // A sum of floats would show where a partition was cut, in its last digits.
        let integers =
            [TypeId::of::<i32>(), TypeId::of::<u32>(), TypeId::of::<i64>(), TypeId::of::<u64>(), TypeId::of::<usize>()];
        let sharing = if integers.contains(&TypeId::of::<T>()) { Sharing::Blind } else { Sharing::Never };
        Ok(self.summarize(CallSite::caller("sum"), sharing, (), |(), records| Ok(records.sum::<T>()))?.sum())
    }

    pub(super) fn reduce_all_at(&self, site: CallSite, f: impl Fn(T, T) -> T + Closure) -> Result<Option<T>> {
        Ok(self.summarize(site, Sharing::Never, (), move |(), records| Ok(records.reduce(f)))?.flatten().reduce(f))
    }

    fn aggregate_all_at<U: Data>(
        &self,
        site: CallSite,
        zero: U,
        add: impl Fn(U, T) -> U + Closure,
        merge: impl FnMut(U, U) -> U,
    ) -> Result<U> {
        let values = self
            .summarize(site, Sharing::Never, zero.clone(), move |zero, records| Ok(records.fold(zero.clone(), add)))?;
        Ok(values.fold(zero, merge))
    }

    /// Runs a job that makes one value of each partition, or of each share of one if `sharing` allows.
    pub(super) fn summarize<W: Data, U: Data>(
        &self,
        site: CallSite,
        sharing: Sharing,
        value: W,
        f: impl Fn(&W, Records<T>) -> TaskResult<U> + Closure,
    ) -> Result<std::vec::IntoIter<U>> {
        let consumer = ship_consumer(&value, move |value, task| {
            let (mut parent, records) = Lender::new(task.records()?);
            task.write(&vec![parent.lend(|| f(&value, records))??])
        });
        Ok(self.any.run_job(site, consumer.map(|code| Shipped { sharing, ..code }))?.into_iter())
    }
}

/// The consumer that writes how many records its partition has.
pub(crate) fn counter<T: Data>() -> Result<Shipped> {
    fn count(task: &Task, batch: &mut dyn AnyBatch) -> TaskResult<()> {
        let (mut records, mut count) = (task.records()?, 0u64);
        while records.pull(batch)? {
            count += batch.len() as u64;
        }
        task.write(&vec![count])
    }
    ship_consumer(&(), |_, task| count(task, &mut Vec::<T>::new()))
}
