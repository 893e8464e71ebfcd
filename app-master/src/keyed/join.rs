//! The four joins. [`merge_join`](super::merge_join) runs them.

use stokehold_scheduler::CallSite;

use super::merge_join::{FULL_OUTER, INNER, LEFT_OUTER, RIGHT_OUTER};
use super::partitioner::Partitioner;
use super::target::Target;
use crate::data::{Data, Key};
use crate::rdd::Rdd;

type Joined<K, V, W> = Rdd<(K, (V, W))>;

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Pairs each value with each value that `other` has for the same key.
    ///
    /// An input whose keys an earlier operator has placed is not shuffled, and the other input is brought to it. If
    /// neither is placed, keys are hashed into the context's [`parallelism`](crate::ContextBuilder::parallelism), or
    /// else into as many partitions as the larger input has. To count those, this call lists the input files.
    ///
    /// One key may have any number of values on one side. Twice those of its smaller side must fit in a task's share of
    /// the [memory budget](crate::ContextBuilder::memory_budget). A key that holds much of the rows is shared among
    /// tasks, where no later operator can tell.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a'), (2, 'b')], 2), ctx.parallelize([(2, 'x'), (3, 'y')], 2));
    /// assert_eq!(ours.join(&theirs).collect()?, [(2, ('b', 'x'))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn join<W: Data>(&self, other: &Rdd<(K, W)>) -> Joined<K, V, W> {
        self.join_at(CallSite::caller("join"), &Target::for_two(&self.any, &other.any), other, INNER, Option::zip)
    }

    /// [`join`](Self::join) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn join_in<W: Data>(&self, partitions: impl Partitioner<K>, other: &Rdd<(K, W)>) -> Joined<K, V, W> {
        self.join_at(CallSite::caller("join"), &Target::of(partitions), other, INNER, Option::zip)
    }

    /// A [`join`](Self::join) that also keeps the pairs of this RDD that have no partner.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a'), (2, 'b')], 2), ctx.parallelize([(2, 'x'), (3, 'y')], 2));
    /// assert_eq!(ours.left_outer_join(&theirs).sort().collect()?, [(1, ('a', None)), (2, ('b', Some('x')))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn left_outer_join<W: Data>(&self, other: &Rdd<(K, W)>) -> Joined<K, V, Option<W>> {
        self.join_at(
            CallSite::caller("left_outer_join"),
            &Target::for_two(&self.any, &other.any),
            other,
            LEFT_OUTER,
            left_outer,
        )
    }

    /// [`left_outer_join`](Self::left_outer_join) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn left_outer_join_in<W: Data>(
        &self,
        partitions: impl Partitioner<K>,
        other: &Rdd<(K, W)>,
    ) -> Joined<K, V, Option<W>> {
        self.join_at(CallSite::caller("left_outer_join"), &Target::of(partitions), other, LEFT_OUTER, left_outer)
    }

    /// A [`join`](Self::join) that also keeps the pairs of `other` that have no partner.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a'), (2, 'b')], 2), ctx.parallelize([(2, 'x'), (3, 'y')], 2));
    /// assert_eq!(ours.right_outer_join(&theirs).sort().collect()?, [(2, (Some('b'), 'x')), (3, (None, 'y'))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn right_outer_join<W: Data>(&self, other: &Rdd<(K, W)>) -> Joined<K, Option<V>, W> {
        self.join_at(
            CallSite::caller("right_outer_join"),
            &Target::for_two(&self.any, &other.any),
            other,
            RIGHT_OUTER,
            right_outer,
        )
    }

    /// [`right_outer_join`](Self::right_outer_join) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn right_outer_join_in<W: Data>(
        &self,
        partitions: impl Partitioner<K>,
        other: &Rdd<(K, W)>,
    ) -> Joined<K, Option<V>, W> {
        self.join_at(CallSite::caller("right_outer_join"), &Target::of(partitions), other, RIGHT_OUTER, right_outer)
    }

    /// A [`join`](Self::join) that also keeps the pairs of either RDD that have no partner.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let (ours, theirs) = (ctx.parallelize([(1, 'a')], 2), ctx.parallelize([(3, 'y')], 2));
    /// assert_eq!(ours.full_outer_join(&theirs).sort().collect()?, [(1, (Some('a'), None)), (3, (None, Some('y')))]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn full_outer_join<W: Data>(&self, other: &Rdd<(K, W)>) -> Joined<K, Option<V>, Option<W>> {
        self.join_at(
            CallSite::caller("full_outer_join"),
            &Target::for_two(&self.any, &other.any),
            other,
            FULL_OUTER,
            full_outer,
        )
    }

    /// [`full_outer_join`](Self::full_outer_join) in a number of partitions, or in those of any [`Partitioner`].
    #[track_caller]
    pub fn full_outer_join_in<W: Data>(
        &self,
        partitions: impl Partitioner<K>,
        other: &Rdd<(K, W)>,
    ) -> Joined<K, Option<V>, Option<W>> {
        self.join_at(CallSite::caller("full_outer_join"), &Target::of(partitions), other, FULL_OUTER, full_outer)
    }
}

fn left_outer<V, W>(left: Option<V>, right: Option<W>) -> Option<(V, Option<W>)> {
    Some((left?, right))
}

fn right_outer<V, W>(left: Option<V>, right: Option<W>) -> Option<(Option<V>, W)> {
    Some((left, right?))
}

fn full_outer<V, W>(left: Option<V>, right: Option<W>) -> Option<(Option<V>, Option<W>)> {
    Some((left, right))
}
