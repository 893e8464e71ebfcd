//! Operators that only regroup whole partitions.

use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Rdd;
use crate::context::Context;
use crate::data::Data;
use crate::error::Error;
use crate::plan::{Batches, Operator, Partition, Partitions, Site, Stream};
use crate::scheduler::TaskResult;

impl<T: Data> Rdd<T> {
    /// The records of both RDDs, duplicates included, without a shuffle.
    ///
    /// It has this RDD's partitions and then those of `other`. But if the two are partitioned alike, each partition
    /// joins the same one of both, and the result is still partitioned that way.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// assert_eq!(ctx.parallelize([1, 2], 2).union(&ctx.parallelize([2, 3], 1)).collect()?, [1, 2, 2, 3]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        self.context.union([self, other])
    }

    /// Joins neighbouring partitions into that many, without a shuffle, so the records keep their order.
    ///
    /// It never adds partitions. All that leads up to it since the last shuffle also runs in as few tasks; `repartition`
    /// avoids that.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 4);
    /// assert_eq!(numbers.coalesce(2).glom().collect()?, [[1, 2], [3, 4]]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Self {
        let (site, parents) = (Site::caller("coalesce"), vec![self.dependency()]);
        Rdd::new(&self.context, site, Concat(PhantomData), parents, Partitions::Coalesced(partitions))
    }

    /// Stands in for an operator that was given a bad argument. Every action on it fails with the reason.
    pub(super) fn refused(&self, site: Site, reason: fmt::Arguments) -> Self {
        let error = Error::InvalidArgument(format!("{site} {reason}"));
        let partitions = Partitions::Splits(Box::new(move || Err(error.clone())));
        Rdd::new(&self.context, site, Concat(PhantomData), Vec::new(), partitions)
    }
}

impl Context {
    /// The [`union`](Rdd::union) of any number of RDDs. That of none has no partitions.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let days: Vec<_> = (1..=3).map(|day| ctx.parallelize([day], 1)).collect();
    /// assert_eq!(ctx.union(&days).collect()?, [1, 2, 3]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn union<'r, T: Data>(&self, rdds: impl IntoIterator<Item = &'r Rdd<T>>) -> Rdd<T> {
        let (site, rdds) = (Site::caller("union"), Vec::from_iter(rdds));
        let parents = rdds.iter().map(|rdd| rdd.dependency()).collect();
        match rdds.split_first() {
            Some((first, rest)) if rest.iter().all(|rdd| rdd.is_co_partitioned_with(first)) => {
                Rdd::new(self, site, Concat(PhantomData), parents, Partitions::Zipped).partitioned_like(first)
            }
            _ => Rdd::new(self, site, Concat(PhantomData), parents, Partitions::Concatenated),
        }
    }
}

/// Reads its parent partitions one after another.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Concat<T>(PhantomData<T>);

impl<T: Data> Operator for Concat<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let (mut parents, mut current) = (partition.parents::<T>(), None::<Batches<T>>);
        Ok(move |out: &mut Vec<T>| {
            while !current.as_mut().map_or(Ok(false), |parent| parent.pull(out))? {
                // One parent gives back its memory before the next takes any.
                current = None;
                let Some(next) = parents.next() else { break };
                current = Some(next?);
            }
            Ok(())
        })
    }
}
