//! A keyed operator's input, which is shuffled only if its keys are not yet in place.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::partitioning::Target;
use super::route::Route;
use crate::block::BlockWriter;
use crate::data::{Data, Key};
use crate::plan::{Batches, Dependency, Partition, Sink, Stream, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{Order, Sorted, Sorter};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Input {
    InPlace,
    Shuffled,
}

impl Input {
    pub fn in_place<T>(rdd: &Rdd<T>) -> (Self, Dependency) {
        (Self::InPlace, Dependency { parent: Arc::clone(&rdd.node), shuffle: None })
    }

    pub fn at<K: Key, V: Data>(target: &Target, pairs: &Rdd<(K, V)>) -> (Self, Dependency) {
        match target.route_for(pairs) {
            None => Self::in_place(pairs),
            Some(route) => (Self::Shuffled, pairs.shuffled_by(Scatter { route, pairs: PhantomData })),
        }
    }

    pub fn for_each<T: Data>(
        self,
        partition: Partition,
        dependency: usize,
        visit: impl FnMut(&mut Vec<T>) -> TaskResult<()>,
    ) -> TaskResult<()> {
        match self {
            Self::InPlace => partition.parent(dependency)?.for_each(visit),
            Self::Shuffled => for_each_batch(partition.shuffled(dependency)?, visit),
        }
    }

    pub fn sorted<'a, K: Data, V: Data, O: Order<K>>(
        self,
        partition: Partition<'a>,
        dependency: usize,
        order: O,
    ) -> TaskResult<Sorted<'a, K, V, O>> {
        let mut sorter = Sorter::new(partition.task, order);
        self.for_each(partition, dependency, |batch| sorter.absorb(batch))?;
        sorter.finish()
    }
}

pub(super) fn for_each_batch<T>(
    mut stream: impl Stream<T>,
    mut visit: impl FnMut(&mut Vec<T>) -> TaskResult<()>,
) -> TaskResult<()> {
    let mut batch = Vec::new();
    loop {
        batch.clear();
        stream.fill(&mut batch)?;
        if batch.is_empty() {
            return Ok(());
        }
        visit(&mut batch)?;
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Scatter<K, V> {
    route: Route,
    pairs: PhantomData<(K, V)>,
}

impl<K: Key, V: Data> Sink for Scatter<K, V> {
    type In = (K, V);

    fn consume(&self, pairs: Batches<(K, V)>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let mut router = self.route.open(task, out)?;
        pairs.for_each(|batch| batch.iter().try_for_each(|pair| router.push(pair)))?;
        router.finish(out)
    }
}
