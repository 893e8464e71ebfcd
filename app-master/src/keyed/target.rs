//! Where an operator wants its keys, and so which of its inputs need a shuffle.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use stokehold_scheduler::{CallSite, Dependency, Partitions, Result, Shipped, TaskFailure};

use super::partitioner::{HashPartitioner, Partitioner};
use crate::data::{Data, Key};
use crate::rdd::{AnyPartitioner, AnyRdd, Partitioning, Rdd};
use crate::shipping::{Maker, miswired};
use crate::shuffle::{KeyRule, MapSide, scatter};

pub(super) struct Target {
    partitioning: Partitioning,
    /// `None` for as many as the only input has.
    partitions: Option<usize>,
}

impl Target {
    pub fn of<K: Key, P: Partitioner<K>>(partitioner: P) -> Self {
        let (type_id, partitions) = (TypeId::of::<P>(), partitioner.num_partitions());
        let partitioning = if type_id == TypeId::of::<usize>() || type_id == TypeId::of::<HashPartitioner>() {
            Partitioning::Hash
        } else {
            Partitioning::Partitioner(Arc::new(AnyPartitioner(type_id, key_rule(partitioner, partitions))))
        };
        Self { partitioning, partitions: Some(partitions) }
    }

    /// Leaves keys where they are if they are placed, and otherwise hashes them.
    pub fn for_one(input: &AnyRdd) -> Self {
        match &input.partitioning {
            Some(partitioning) => Self { partitioning: partitioning.clone(), partitions: None },
            None => Self { partitioning: Partitioning::Hash, partitions: input.context.chosen_parallelism() },
        }
    }

    /// Spares the larger placed input its shuffle, unless that would squeeze the other into far too few partitions.
    pub fn for_two(left: &AnyRdd, right: &AnyRdd) -> Self {
        let counts = [right.likely_partitions(), left.likely_partitions()];
        let most = counts[0].max(counts[1]);
        let default = left.context.chosen_parallelism().unwrap_or(most);
        let together = left.is_co_partitioned_with(right) && left.node.resolve().is_ok_and(|count| count > 0);
        let placed = [&right.partitioning, &left.partitioning].into_iter().zip(counts);
        let (partitioning, partitions) = placed
            .filter_map(|(partitioning, count)| Some((partitioning.clone()?, count)))
            .filter(|(partitioning, _)| together || !matches!(partitioning, Partitioning::Sampled(_)))
            .filter(|&(_, count)| count >= default || count * 10 > most)
            .max_by_key(|&(_, count)| count)
            .unwrap_or((Partitioning::Hash, default));
        Self { partitioning, partitions: Some(partitions) }
    }

    /// A dependency that brings `pairs` here as they are.
    pub fn bring<K: Key, V: Data>(&self, pairs: &Rdd<(K, V)>) -> Dependency {
        self.bring_to_join(pairs, false)
    }

    pub fn bring_to_join<K: Key, V: Data>(&self, pairs: &Rdd<(K, V)>, may_be_cut: bool) -> Dependency {
        self.bring_by(
            &pairs.any,
            Maker::new(&may_be_cut, |may_be_cut, ()| MapSide::new::<K, V>(None).cut_if(*may_be_cut)),
        )
    }

    /// A dependency on `input`, through a shuffle with that map side unless its keys are here already.
    pub fn bring_by(&self, input: &AnyRdd, map_side: Result<Maker<MapSide>>) -> Dependency {
        let is_here = input.partitioning.as_ref() == Some(&self.partitioning)
            && self.partitions.is_none_or(|wanted| input.node.resolve().is_ok_and(|count| count == wanted));
        match &self.partitioning {
            _ if is_here => input.dependency(),
            Partitioning::Hash => input.shuffled_by(scatter(map_side, None)),
            Partitioning::Partitioner(partitioner) => input.shuffled_by(scatter(map_side, Some(partitioner.1.clone()))),
            Partitioning::Sampled(_) => unreachable!("sampled ranges are chosen only for inputs that they placed"),
        }
    }

    /// The RDD that `operator` makes here. `first` is its first input.
    pub fn rdd(
        &self,
        first: &AnyRdd,
        site: CallSite,
        operator: Result<Shipped>,
        inputs: Vec<Dependency>,
    ) -> Arc<AnyRdd> {
        let partitions = self.partitions.map_or(Partitions::Inherited, Partitions::Fixed);
        AnyRdd::new(&first.context, site, operator, inputs, partitions).placed_by(Some(&self.partitioning))
    }
}

fn key_rule<K: Key, P: Partitioner<K>>(partitioner: P, count: usize) -> Result<Maker<KeyRule>> {
    Maker::new(&(partitioner, count), |value, ()| -> KeyRule {
        Box::new(move |key| match value.0.partition_of(key.downcast_ref().ok_or_else(miswired)?) {
            partition if partition < value.1 => Ok(partition),
            partition => Err(Box::new(TaskFailure::Fatal(format!(
                "`{}` put a key in partition {partition}, but has only {} partitions",
                type_name::<P>(),
                value.1
            )))),
        })
    })
}
