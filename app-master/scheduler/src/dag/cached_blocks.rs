//! Which RDDs are persisted, and where their blocks are.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use crate::blocks::{BlockLocation, CacheNews, StorageLevel};
use crate::ids::{CacheId, ExecutorId, RddId};
use crate::lineage::Node;
use crate::plan::{CachedBlock, Persistence};

/// It may lag behind the executors, so a task must be ready to find a block gone.
#[derive(Default)]
pub struct CacheTracker {
    rdds: BTreeMap<RddId, PersistedRdd>,
    versions: u64,
}

struct PersistedRdd {
    node: Weak<Node>,
    id: CacheId,
    level: StorageLevel,
    blocks: HashMap<usize, CachedBlock>,
}

impl CacheTracker {
    /// A new level applies to the blocks that are stored from now on.
    pub fn persist(&mut self, rdd: RddId, node: Weak<Node>, level: StorageLevel) {
        self.versions += 1;
        let id = CacheId { rdd, version: self.versions };
        self.rdds.entry(rdd).or_insert_with(|| PersistedRdd { node, id, level, blocks: HashMap::new() }).level = level;
    }

    /// Returns the blocks to drop.
    pub fn unpersist(&mut self, rdd: RddId) -> Option<CacheId> {
        self.rdds.remove(&rdd).map(|rdd| rdd.id)
    }

    /// Keeps the RDD persisted, but starts again with no blocks. Returns the old ones, to drop.
    pub fn void(&mut self, rdd: RddId) -> Option<CacheId> {
        let PersistedRdd { node, id, level, .. } = self.rdds.remove(&rdd)?;
        self.persist(rdd, node, level);
        Some(id)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Arc<Node>> {
        self.rdds.values().filter_map(|rdd| rdd.node.upgrade())
    }

    pub fn persistence(&self, node: &Node) -> Option<Persistence> {
        let PersistedRdd { id, level, blocks, .. } = self.rdds.get(&node.id)?;
        Some(Persistence { id: *id, level: *level, complete: blocks.len() == node.partition_count() })
    }

    pub fn block(&self, rdd: RddId, partition: usize) -> Option<&CachedBlock> {
        self.rdds.get(&rdd)?.blocks.get(&partition)
    }

    /// Returns blocks to drop, if a late task has stored some that are no longer wanted.
    pub fn hear(&mut self, location: &BlockLocation, news: CacheNews) -> Option<CacheId> {
        let (CacheNews::Stored { cache, partition, .. } | CacheNews::Dropped { cache, partition }) = news;
        let Some(rdd) = self.rdds.get_mut(&cache.rdd).filter(|rdd| rdd.id == cache) else { return Some(cache) };
        if let CacheNews::Stored { size, .. } = news {
            rdd.blocks.insert(partition, CachedBlock { location: location.clone(), size });
        } else if rdd.blocks.get(&partition).is_some_and(|block| block.location.executor == location.executor) {
            rdd.blocks.remove(&partition);
        }
        None
    }

    pub fn forget(&mut self, rdd: RddId, partition: usize) {
        self.rdds.entry(rdd).and_modify(|rdd| _ = rdd.blocks.remove(&partition));
    }

    pub fn has_blocks_on(&self, executor: ExecutorId) -> bool {
        self.rdds.values().flat_map(|rdd| rdd.blocks.values()).any(|block| block.location.executor == executor)
    }

    pub fn lose_executor(&mut self, executor: ExecutorId) {
        self.rdds.values_mut().for_each(|rdd| rdd.blocks.retain(|_, block| block.location.executor != executor));
    }
}
