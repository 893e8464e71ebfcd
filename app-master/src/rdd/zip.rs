//! Pairing records by position: with those of another RDD, or with numbers.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Rdd;
use super::actions::Count;
use super::call::Call;
use super::partitionwise::next_batch;
use super::records::{Lender, Records};
use crate::codec;
use crate::data::{Closure, Data};
use crate::plan::{Code, Node, Operator, Partition, Partitions, Site, Stream};
use crate::scheduler::{TaskFailure, TaskResult};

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
        let parents = vec![self.dependency(), other.dependency()];
        Rdd::new(&self.context, Site::caller("zip"), Zip(PhantomData), parents, Partitions::Zipped)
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
        let (site, parents) = (Site::caller("zip_partitions"), vec![self.dependency(), other.dependency()]);
        Rdd::new(&self.context, site, ZipPartitions(Call::new((), f)), parents, Partitions::Zipped)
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
        let (site, jobs) = (Site::caller("zip_with_index"), self.context.jobs());
        let survey = move |parent: &Arc<Node>| {
            let Some(last) = parent.partition_count().checked_sub(1) else { return Ok(Vec::new()) };
            let counts = jobs.start(parent, site)?.finish::<u64>(0..last, &Count::<T>::new())?;
            let mut first = 0;
            let counts = counts.into_iter().flatten().map(Some).chain([None]);
            let numberings = counts.map(|count| {
                let numbering = Numbering { first, count };
                first += count.unwrap_or(0);
                Ok(codec::encode(&numbering)?.into())
            });
            numberings.collect()
        };
        let parents = vec![self.dependency()];
        Rdd::new(&self.context, site, ZipWithIndex(PhantomData), parents, Partitions::Surveyed(Box::new(survey)))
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
        self.narrow(Site::caller("zip_with_unique_id"), ZipWithUniqueId(PhantomData))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Zip<T, U>(PhantomData<(T, U)>);

impl<T: Data, U: Data> Operator for Zip<T, U> {
    type Out = (T, U);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(T, U)> + 'a> {
        let mut left = partition.parent::<T>(0)?.one_by_one();
        let mut right = partition.parent::<U>(1)?.one_by_one();
        let uneven = |side| {
            TaskFailure::Fatal(format!("the {side} side's partition has more records; zip needs as many on both sides"))
        };
        Ok(move |out: &mut Vec<(T, U)>| {
            match (left.rest()?, right.rest()?) {
                (left, right) if left.len() == 0 && right.len() > 0 => Err(uneven("right")),
                (left, right) if left.len() > 0 && right.len() == 0 => Err(uneven("left")),
                // Two batches that are each bounded make one that is.
                (left, right) => {
                    let pairs = left.len().min(right.len());
                    out.extend(left.take(pairs).zip(right));
                    Ok(())
                }
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "F: Closure")]
struct ZipPartitions<F, T, U, I>(Call<(), F, (T, U), I>);

impl<T: Data, U: Data, I, F> Operator for ZipPartitions<F, T, U, I>
where
    I: IntoIterator<Item: Data> + 'static,
    F: Fn(Records<T>, Records<U>) -> I + Closure,
{
    type Out = I::Item;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<I::Item> + 'a> {
        let (mut left, left_records) = Lender::new(partition.parent::<T>(0)?);
        let (mut right, right_records) = Lender::new(partition.parent::<U>(1)?);
        let mut items = left.lend(|| right.lend(|| Some((self.0.f)(left_records, right_records).into_iter())))??;
        Ok(move |out: &mut Vec<I::Item>| left.lend(|| right.lend(|| next_batch(&mut items, out)))?)
    }
}

/// The numbers of one partition.
#[derive(Serialize, Deserialize)]
struct Numbering {
    first: u64,
    /// The last partition is not counted, since no number depends on its size.
    count: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct ZipWithIndex<T>(PhantomData<T>);

impl<T: Data> Operator for ZipWithIndex<T> {
    type Out = (T, u64);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(T, u64)> + 'a> {
        let Numbering { first, count } = partition.split()?;
        let (mut parent, mut batch, mut seen) = (partition.parent::<T>(0)?, Vec::new(), 0);
        Ok(move |out: &mut Vec<(T, u64)>| {
            let more = parent.pull(&mut batch)?;
            out.extend(batch.drain(..).zip(first + seen..));
            seen += out.len() as u64;
            match count {
                Some(count) if seen > count || (!more && seen < count) => Err(TaskFailure::Fatal(format!(
                    "the partition no longer has the {count} records that were counted, so indexes would repeat or \
                     be skipped; checkpoint an input that changes from run to run"
                ))),
                _ => Ok(()),
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct ZipWithUniqueId<T>(PhantomData<T>);

impl<T: Data> Operator for ZipWithUniqueId<T> {
    type Out = (T, u64);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(T, u64)> + 'a> {
        let (mut parent, mut batch) = (partition.parent::<T>(0)?, Vec::new());
        let mut ids = (partition.index as u64..).step_by(partition.count());
        Ok(move |out: &mut Vec<(T, u64)>| {
            parent.pull(&mut batch)?;
            out.extend(batch.drain(..).zip(&mut ids));
            Ok(())
        })
    }
}
