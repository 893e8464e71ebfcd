//! Pairing records by position: with those of another RDD, or with numbers.

use std::sync::Arc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Node, Partitions, Result, Shipped, TaskFailure};

use super::Rdd;
use super::actions::counter;
use super::any::AnyRdd;
use super::partitionwise::next_batch;
use super::records::{Lender, Records};
use crate::batch::{Stream, new_batch};
use crate::codec;
use crate::data::{Closure, Data};
use crate::job::Job;
use crate::shipping::Code;
use crate::task::{Partition, ship_operator};

impl<T: Data> Rdd<T> {
    /// Pairs each record with the one at the same position of `other`. The action fails unless the two have as many
    /// partitions, and as many records in each.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=3, 2);
    /// assert_eq!(numbers.zip(&numbers.map(|n| n * n)).collect()?, [(1, 1), (2, 4), (3, 9)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn zip<U: Data>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let operator = ship_operator(&(), |_, partition| zipped::<T, U>(partition));
        Rdd::new(self.any.paired(&other.any, CallSite::caller("zip"), operator, Partitions::Zipped))
    }

    /// Gives `f` each partition together with the same partition of `other`, which must have as many.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (small, large) = (ctx.parallelize([1, 2], 2), ctx.parallelize([10, 20, 30], 2));
    /// assert_eq!(small.zip_partitions(&large, |a, b| a.chain(b)).collect()?, [1, 10, 2, 20, 30]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_partitions<U: Data, I, F>(&self, other: &Rdd<U>, f: F) -> Rdd<I::Item>
    where
        I: IntoIterator<Item: Data> + 'static,
        F: Fn(Records<T>, Records<U>) -> I + Closure,
    {
        let () = Code::<F>::CAPTURES_NOTHING;
        let operator = ship_operator(&(), move |_, partition| {
            let (mut left, left_records) = Lender::new(partition.parent(0)?);
            let (mut right, right_records) = Lender::new(partition.parent(1)?);
            let mut items = left.lend(|| right.lend(|| Some(f(left_records, right_records).into_iter())))??;
            Ok(Stream::of(move |out: &mut Vec<I::Item>| left.lend(|| right.lend(|| next_batch(&mut items, out)))?))
        });
        Rdd::new(self.any.paired(&other.any, CallSite::caller("zip_partitions"), operator, Partitions::Zipped))
    }

    /// Numbers the records from 0, in partition order. The first action runs an extra job to count them.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize('a'..='c', 2);
    /// assert_eq!(letters.zip_with_index().collect()?, [('a', 0), ('b', 1), ('c', 2)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_with_index(&self) -> Rdd<(T, u64)> {
        let operator = ship_operator(&(), |_, partition| numbered::<T>(partition));
        Rdd::new(self.any.surveyed(CallSite::caller("zip_with_index"), counter::<T>(), operator))
    }

    /// Gives each record a number of its own without an extra job: its position in its partition, times the number
    /// of partitions, plus the partition's index.
    ///
    /// ```
    /// let letters = stokehold::Context::local()?.parallelize('a'..='c', 2);
    /// assert_eq!(letters.zip_with_unique_id().collect()?, [('a', 0), ('b', 1), ('c', 3)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn zip_with_unique_id(&self) -> Rdd<(T, u64)> {
        self.narrow(CallSite::caller("zip_with_unique_id"), &(), |_, partition| {
            let (mut parent, mut batch) = (partition.parent(0)?, Vec::new());
            let mut ids = (partition.index as u64..).step_by(partition.count());
            Ok(Stream::of(move |out: &mut Vec<(T, u64)>| {
                parent.pull(&mut batch)?;
                out.extend(batch.drain(..).zip(&mut ids));
                Ok(())
            }))
        })
    }
}

fn zipped<T: Data, U: Data>(partition: &Partition) -> TaskResult<Stream> {
    let (mut left, mut right) = (partition.parent(0)?.one_by_one(), partition.parent(1)?.one_by_one());
    let uneven = |side| {
        TaskFailure::Fatal(format!("the {side} side's partition has more records; zip needs as many on both sides"))
    };
    Ok(Stream::of(move |out: &mut Vec<(T, U)>| match (left.rest()?, right.rest()?) {
        (left, right) if left.len() == 0 && right.len() > 0 => Err(uneven("right").into()),
        (left, right) if left.len() > 0 && right.len() == 0 => Err(uneven("left").into()),
        // Two batches that are each bounded make one that is.
        (left, right) => {
            let pairs = left.len().min(right.len());
            out.extend(left.take(pairs).zip(right));
            Ok(())
        }
    }))
}

/// The first number of a partition, and how many records it has. The last partition is not counted, since no number
/// depends on its size.
type Numbering = (u64, Option<u64>);

impl AnyRdd {
    /// A child whose splits are [`Numbering`]s, which a job with the consumer `counter` works out.
    fn surveyed(&self, site: CallSite, counter: Result<Shipped>, operator: Result<Shipped>) -> Arc<Self> {
        let jobs = self.context.jobs();
        let survey = move |parent: &Arc<Node>| {
            let Some(last) = parent.partition_count().checked_sub(1) else { return Ok(Vec::new()) };
            let (mut counts, mut next) = (Vec::<u64>::new(), 0);
            Job::start(&jobs, parent, site)?.run(0..last, counter.clone(), true, new_batch::<u64>, &mut counts)?;
            let numberings = counts.into_iter().map(Some).chain([None]).map(|count| {
                let numbering: Numbering = (next, count);
                next += count.unwrap_or(0);
                Ok(bytes::Bytes::from(codec::encode(&numbering)?).into())
            });
            numberings.collect()
        };
        Self::new(&self.context, site, operator, vec![self.dependency()], Partitions::Surveyed(Box::new(survey)))
    }
}

fn numbered<T: Data>(partition: &Partition) -> TaskResult<Stream> {
    let (first, count): Numbering = partition.split()?;
    let (mut parent, mut batch, mut seen) = (partition.parent(0)?, Vec::new(), 0);
    Ok(Stream::of(move |out: &mut Vec<(T, u64)>| {
        let more = parent.pull(&mut batch)?;
        out.extend(batch.drain(..).zip(first + seen..));
        seen += out.len() as u64;
        match count {
            Some(count) if seen > count || (!more && seen < count) => Err(Box::new(TaskFailure::Fatal(format!(
                "the partition no longer has the {count} records that were counted, so indexes would repeat or \
                 be skipped; checkpoint an input that changes from run to run"
            )))),
            _ => Ok(()),
        }
    }))
}
