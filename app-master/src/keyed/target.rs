//! What the driver knows about where an RDD's keys are, and so which inputs need a shuffle.

use std::any::TypeId;
use std::sync::Arc;

use super::route::Route;
use super::{HashPartitioner, Partitioner};
use crate::codec;
use crate::data::{Data, Key};
use crate::ids::RddId;
use crate::plan::{Dependency, Operator, Partitions, Site};
use crate::rdd::Rdd;

/// The rule that put each key in its partition. Two RDDs with equal rules and as many partitions are co-partitioned.
#[derive(Clone, PartialEq)]
pub(crate) enum Partitioning {
    Hash,
    Partitioner(Arc<Erased>),
    /// The ranges that this sort sampled. Only its own tasks know them, so they can place no other RDD.
    Sampled(RddId),
}

/// A user's partitioner, without its type.
pub(crate) struct Erased {
    type_id: TypeId,
    encoded: Option<Vec<u8>>,
    route: Route,
}

impl PartialEq for Erased {
    fn eq(&self, other: &Self) -> bool {
        self.type_id == other.type_id && self.encoded.is_some() && self.encoded == other.encoded
    }
}

impl<T: Data> Rdd<T> {
    /// Declares that every key is still in the partition where `source` has it.
    pub(crate) fn partitioned_like<U>(mut self, source: &Rdd<U>) -> Self {
        self.partitioning.clone_from(&source.partitioning);
        self
    }

    /// Whether equal keys are known to be in equal partitions. It may list input files, to count partitions.
    pub(crate) fn is_co_partitioned_with<U: Data>(&self, other: &Rdd<U>) -> bool {
        self.partitioning.is_some()
            && self.partitioning == other.partitioning
            && matches!((self.num_partitions(), other.num_partitions()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }

    /// The number of partitions, for decisions that are right with any. If an input cannot be listed, the first action
    /// reports it.
    pub(super) fn likely_partitions(&self) -> usize {
        self.num_partitions().unwrap_or_else(|_| self.context.default_parallelism()).max(1)
    }
}

/// Where an operator wants its keys.
pub(super) struct Target {
    partitioning: Partitioning,
    /// `None` for as many as the only input has.
    partitions: Option<usize>,
}

impl Target {
    pub fn of<K: Key, P: Partitioner<K>>(partitioner: P) -> Self {
        let type_id = TypeId::of::<P>();
        let partitioning = if [TypeId::of::<usize>(), TypeId::of::<HashPartitioner>()].contains(&type_id) {
            Partitioning::Hash
        } else {
            let (encoded, route) = (codec::encode(&partitioner).ok(), Route::by(&partitioner));
            Partitioning::Partitioner(Arc::new(Erased { type_id, encoded, route }))
        };
        Self { partitioning, partitions: Some(partitioner.num_partitions()) }
    }

    /// Leaves keys where they are if they are placed, and otherwise hashes them.
    pub fn for_one<T>(input: &Rdd<T>) -> Self {
        match &input.partitioning {
            Some(partitioning) => Self { partitioning: partitioning.clone(), partitions: None },
            None => Self { partitioning: Partitioning::Hash, partitions: input.context.chosen_parallelism() },
        }
    }

    /// Spares the larger placed input its shuffle, unless that would squeeze the other into far too few partitions.
    pub fn for_two<T: Data, U: Data>(left: &Rdd<T>, right: &Rdd<U>) -> Self {
        let counts = [right.likely_partitions(), left.likely_partitions()];
        let most = counts[0].max(counts[1]);
        let default = left.context.chosen_parallelism().unwrap_or(most);
        let together = left.is_co_partitioned_with(right) && left.num_partitions().is_ok_and(|count| count > 0);
        let placed = [&right.partitioning, &left.partitioning].into_iter().zip(counts);
        let (partitioning, partitions) = placed
            .filter_map(|(partitioning, count)| Some((partitioning.clone()?, count)))
            .filter(|(partitioning, _)| together || partitioning.route().is_some())
            .filter(|&(_, count)| count >= default || count * 10 > most)
            .max_by_key(|&(_, count)| count)
            .unwrap_or((Partitioning::Hash, default));
        Self { partitioning, partitions: Some(partitions) }
    }

    /// How to send the keys of `input` here, or `None` if they are here already.
    pub fn route_for<T: Data>(&self, input: &Rdd<T>) -> Option<Route> {
        let here = input.partitioning.as_ref() == Some(&self.partitioning)
            && self.partitions.is_none_or(|wanted| input.num_partitions().is_ok_and(|count| count == wanted));
        (!here).then(|| self.partitioning.route().expect("sampled ranges are chosen only for inputs that they placed"))
    }

    /// The RDD that `operator` makes here. `first` is its first input.
    pub fn rdd<T, O: Operator>(&self, first: &Rdd<T>, site: Site, operator: O, inputs: Vec<Dependency>) -> Rdd<O::Out> {
        let partitions = self.partitions.map_or(Partitions::Inherited, Partitions::Fixed);
        let mut rdd = Rdd::new(&first.context, site, operator, inputs, partitions);
        rdd.partitioning = Some(self.partitioning.clone());
        rdd
    }
}

impl Partitioning {
    fn route(&self) -> Option<Route> {
        match self {
            Self::Hash => Some(Route::Hash),
            Self::Partitioner(partitioner) => Some(partitioner.route.clone()),
            Self::Sampled(_) => None,
        }
    }
}
