//! The driver's record of how each RDD is made. It knows no record types.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::Shipped;
use crate::error::{Error, Result};
use crate::ids::{RddId, ShuffleId};

/// An operator's name and the user's line that called it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{name} at {}:{}", location.file(), location.line())]
pub(crate) struct Site {
    name: &'static str,
    location: &'static Location<'static>,
}

impl Site {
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

/// Where a node's partitions come from.
pub(crate) enum Partitions {
    /// As many as its first parent has.
    Inherited,
    Fixed(usize),
    /// One per split: an encoded description that travels with the task that reads it.
    Splits(Box<dyn Fn() -> Result<Vec<Bytes>> + Send + Sync>),
}

pub(crate) struct Dependency {
    pub parent: Arc<Node>,
    /// Without a shuffle, partition `i` reads the parent's partition `i`.
    pub shuffle: Option<Arc<Shuffle>>,
}

pub(crate) struct Shuffle {
    pub id: ShuffleId,
    /// The sink that ends each map task.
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

pub(crate) struct Node {
    /// Greater than the id of every ancestor.
    pub id: RddId,
    pub site: Site,
    /// Transformations cannot fail, so an operator that could not be encoded waits here for the first action.
    pub operator: Result<Shipped>,
    pub dependencies: Vec<Dependency>,
    partitions: Partitions,
    layout: OnceLock<Layout>,
}

struct Layout {
    count: usize,
    splits: Vec<Bytes>,
}

impl Node {
    pub fn new(site: Site, operator: Result<Shipped>, dependencies: Vec<Dependency>, parts: Partitions) -> Arc<Self> {
        let id = RddId(next_id());
        Arc::new(Self { id, site, operator, dependencies, partitions: parts, layout: OnceLock::new() })
    }

    /// Settles the partitions of this node and its ancestors, once. It lists inputs, so it runs on the action's
    /// thread and never on the scheduler's.
    pub fn resolve(&self) -> Result<usize> {
        let mut stack = vec![self];
        while let Some(&node) = stack.last() {
            let mut parents = node.dependencies.iter().map(|dependency| &*dependency.parent);
            if let Some(parent) = parents.find(|parent| parent.layout.get().is_none()) {
                stack.push(parent);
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
        let (count, splits) = match &self.partitions {
            Partitions::Inherited => (self.dependencies[0].parent.partition_count(), Vec::new()),
            Partitions::Fixed(count) => (self.site.check_partitions(*count)?, Vec::new()),
            Partitions::Splits(list) => list().map(|splits| (splits.len(), splits))?,
        };
        Ok(Layout { count, splits })
    }

    fn layout(&self) -> &Layout {
        self.layout.get().expect("a node is resolved before it is scheduled")
    }

    pub fn partition_count(&self) -> usize {
        self.layout().count
    }

    /// Empty unless this node is a source.
    pub fn splits(&self) -> &[Bytes] {
        &self.layout().splits
    }
}

/// Unlinks ancestors in a loop, because a long lineage would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.dependencies);
        while let Some(dependency) = orphans.pop() {
            if let Some(mut parent) = Arc::into_inner(dependency.parent) {
                orphans.append(&mut parent.dependencies);
            }
        }
    }
}
