//! Operators that only regroup whole partitions.

use std::fmt;
use std::sync::Arc;

use stokehold_scheduler::{CallSite, Dependency, Error, Partitions};

use super::Rdd;
use super::any::AnyRdd;
use crate::context::Context;
use crate::data::Data;
use crate::task::ship_operator;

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
        self.any.context.union([self, other])
    }

    /// Joins neighbouring partitions into that many, without a shuffle, so the records keep their order.
    ///
    /// It never adds partitions. All that leads up to it since the last shuffle also runs in as few tasks;
    /// `repartition` avoids that.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=4, 4);
    /// assert_eq!(numbers.coalesce(2).glom().collect()?, [[1, 2], [3, 4]]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Self {
        let (site, parents) = (CallSite::caller("coalesce"), vec![self.any.dependency()]);
        Rdd::new(concatenated(&self.any.context, site, parents, Partitions::Coalesced(partitions)))
    }

    /// Stands in for an operator that was given a bad argument. Every action on it fails with the reason.
    pub(super) fn refused(&self, site: CallSite, reason: fmt::Arguments) -> Self {
        let error = Error::InvalidArgument(format!("{site} {reason}"));
        let partitions = Partitions::Splits(Box::new(move || Err(error.clone())));
        Rdd::new(concatenated(&self.any.context, site, Vec::new(), partitions))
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
        let rdds = Vec::from_iter(rdds.into_iter().map(|rdd| &*rdd.any));
        Rdd::new(self.union_of(CallSite::caller("union"), &rdds))
    }

    fn union_of(&self, site: CallSite, rdds: &[&AnyRdd]) -> Arc<AnyRdd> {
        let parents = rdds.iter().map(|rdd| rdd.dependency()).collect();
        match rdds.split_first() {
            Some((first, rest)) if rest.iter().all(|rdd| rdd.is_co_partitioned_with(first)) => {
                concatenated(self, site, parents, Partitions::Zipped).placed_by(first.partitioning.as_ref())
            }
            _ => concatenated(self, site, parents, Partitions::Concatenated),
        }
    }
}

/// Each of its partitions reads its parent partitions one after another.
fn concatenated(context: &Context, site: CallSite, parents: Vec<Dependency>, partitions: Partitions) -> Arc<AnyRdd> {
    AnyRdd::new(context, site, ship_operator(&(), |_, partition| Ok(partition.parents())), parents, partitions)
}
