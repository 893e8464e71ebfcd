//! The driver's record of how each RDD is made. It knows no record types.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::ids::{RddId, ShuffleId, VariableId};
use crate::portion::Sharing;
use crate::variables::Variable;

/// An operator's name and the user's line that called it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{name} at {}:{}", location.file(), location.line())]
pub struct CallSite {
    name: &'static str,
    location: &'static Location<'static>,
}

impl CallSite {
    #[track_caller]
    pub fn caller(name: &'static str) -> Self {
        Self { name, location: Location::caller() }
    }

    pub fn check_partitions(self, count: usize) -> Result<usize> {
        const MAX: usize = 1 << 24;
        match count {
            1..=MAX => Ok(count),
            _ => Err(Error::InvalidArgument(format!("{self} needs 1 to {MAX} partitions, not {count}"))),
        }
    }
}

/// Code on its way to the executors, with the values that it takes along. Only the engine that made it can read it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shipped {
    pub bytes: Bytes,
    /// The accumulators that the code may add to.
    pub accumulators: Vec<VariableId>,
    /// On the driver, the broadcasts and accumulators that it names.
    #[serde(skip)]
    pub variables: Vec<Arc<Variable>>,
    #[serde(skip)]
    pub sharing: Sharing,
}

impl Shipped {
    /// Declares that it cannot tell a share of a partition from a whole one.
    pub fn blind(self) -> Self {
        Self { sharing: Sharing::Blind, ..self }
    }

    /// Accumulators are kept by partition, so code that has any needs whole ones.
    pub(crate) fn is_blind(&self) -> bool {
        self.sharing == Sharing::Blind && self.accumulators.is_empty()
    }
}

/// One partition of a source.
#[derive(Clone)]
pub struct Split {
    /// It travels with the task that reads it.
    pub description: Bytes,
    /// How many bytes reading it takes, if that is known.
    pub size: Option<u64>,
}

impl From<Bytes> for Split {
    fn from(description: Bytes) -> Self {
        Self { description, size: None }
    }
}

/// Where a node's partitions come from.
pub enum Partitions {
    /// As many as its first parent has.
    Inherited,
    Fixed(usize),
    /// One per split.
    Splits(Box<dyn Fn() -> Result<Vec<Split>> + Send + Sync>),
    /// A split for each partition of its only parent, which may take a job on that parent to work out.
    Surveyed(Box<Survey>),
    /// As many as each of its parents, which must agree.
    Zipped,
    /// Those of each parent in turn.
    Concatenated,
    /// At most this many runs of its only parent's partitions.
    Coalesced(usize),
    /// One for each pair of its two parents' partitions.
    Product,
}

type Survey = dyn Fn(&Arc<Node>) -> Result<Vec<Split>> + Send + Sync;

pub struct Dependency {
    pub parent: Arc<Node>,
    /// Without a shuffle, the child's [`Partitions`] tell which of the parent's partitions each of its own reads.
    pub shuffle: Option<Arc<Shuffle>>,
}

pub struct Shuffle {
    pub id: ShuffleId,
    /// The consumer that ends each map task.
    pub writer: Result<Shipped>,
    on_drop: Box<dyn Fn(ShuffleId) + Send + Sync>,
}

impl Shuffle {
    /// `on_drop` runs once no RDD can read the shuffle any more.
    pub fn new(writer: Result<Shipped>, on_drop: impl Fn(ShuffleId) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { id: ShuffleId(next_id()), writer, on_drop: Box::new(on_drop) })
    }
}

impl Drop for Shuffle {
    fn drop(&mut self) {
        (self.on_drop)(self.id);
    }
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Node {
    /// Greater than the id of every ancestor.
    pub id: RddId,
    pub site: CallSite,
    /// Transformations cannot fail, so an operator that could not be encoded waits here for the first action.
    pub operator: Result<Shipped>,
    pub dependencies: Vec<Dependency>,
    /// How its records are cached. It is set when the RDD is first persisted.
    pub cache_format: OnceLock<Shipped>,
    pub(crate) partitions: Partitions,
    layout: OnceLock<Layout>,
    on_drop: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

struct Layout {
    count: usize,
    splits: Vec<Split>,
}

impl Node {
    pub fn new(
        site: CallSite,
        operator: Result<Shipped>,
        dependencies: Vec<Dependency>,
        parts: Partitions,
    ) -> Arc<Self> {
        let id = RddId(next_id());
        Arc::new(Self {
            id,
            site,
            operator,
            dependencies,
            cache_format: OnceLock::new(),
            partitions: parts,
            layout: OnceLock::new(),
            on_drop: Mutex::default(),
        })
    }

    /// `release` runs once no RDD can read this one any more. It replaces any earlier one.
    pub fn on_drop(&self, release: impl FnOnce() + Send + 'static) {
        *self.on_drop.lock() = Some(Box::new(release));
    }

    /// Settles the partitions of this node and its ancestors, once. It lists inputs, so it runs on the action's
    /// thread and never on the scheduler's.
    pub fn resolve(&self) -> Result<usize> {
        let mut stack = vec![self];
        while let Some(&node) = stack.last() {
            let (waiting, parents) = (stack.len(), node.dependencies.iter().map(|dependency| &*dependency.parent));
            stack.extend(parents.rev().filter(|parent| parent.layout.get().is_none()));
            if stack.len() > waiting {
                continue;
            }
            if node.layout.get().is_none() {
                let layout = node.lay_out()?;
                node.layout.get_or_init(|| layout);
            }
            stack.pop();
        }
        Ok(self.partition_count())
    }

    fn lay_out(&self) -> Result<Layout> {
        let counts = || self.dependencies.iter().map(|dependency| dependency.parent.partition_count());
        let first = counts().next().unwrap_or(0);
        let listed = |splits: Vec<Split>| Layout { count: splits.len(), splits };
        let derived = |count| if count == 0 { Ok(0) } else { self.site.check_partitions(count) };
        let count = match &self.partitions {
            Partitions::Splits(list) => return list().map(listed),
            Partitions::Surveyed(survey) => return survey(&self.dependencies[0].parent).map(listed),
            Partitions::Inherited => first,
            Partitions::Fixed(count) => self.site.check_partitions(*count)?,
            Partitions::Concatenated => derived(counts().fold(0, usize::saturating_add))?,
            Partitions::Product => derived(counts().fold(1, usize::saturating_mul))?,
            Partitions::Coalesced(count) => self.site.check_partitions((*count).min(first.max(1)))?.min(first),
            Partitions::Zipped => match counts().find(|&count| count != first) {
                None => first,
                Some(other) => {
                    let cause =
                        format!("{} needs as many partitions on both sides, not {first} and {other}", self.site);
                    return Err(Error::InvalidArgument(cause));
                }
            },
        };
        Ok(Layout { count, splits: Vec::new() })
    }

    fn layout(&self) -> &Layout {
        self.layout.get().expect("a node is resolved before it is scheduled")
    }

    pub fn partition_count(&self) -> usize {
        self.layout().count
    }

    /// Empty unless this node is a source or was surveyed.
    pub fn splits(&self) -> &[Split] {
        &self.layout().splits
    }
}

/// The RDDs that depend on `shuffle`, however indirectly, among `rdds` and their ancestors.
pub fn computed_from(shuffle: ShuffleId, rdds: &[Arc<Node>]) -> BTreeSet<RddId> {
    let (mut lineage, mut stack) = (BTreeMap::new(), Vec::from_iter(rdds));
    while let Some(node) = stack.pop() {
        if lineage.insert(node.id, node).is_none() {
            stack.extend(node.dependencies.iter().map(|dependency| &dependency.parent));
        }
    }
    let mut dependants = BTreeSet::new();
    for node in lineage.into_values() {
        let reads_it = |dependency: &Dependency| dependency.shuffle.as_ref().is_some_and(|read| read.id == shuffle);
        if node.dependencies.iter().any(|dependency| reads_it(dependency) || dependants.contains(&dependency.parent.id))
        {
            dependants.insert(node.id);
        }
    }
    dependants
}

/// Unlinks ancestors in a loop, because a long lineage would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        if let Some(release) = self.on_drop.get_mut().take() {
            release();
        }
        let mut orphans = std::mem::take(&mut self.dependencies);
        while let Some(dependency) = orphans.pop() {
            if let Some(mut parent) = Arc::into_inner(dependency.parent) {
                orphans.append(&mut parent.dependencies);
            }
        }
    }
}
