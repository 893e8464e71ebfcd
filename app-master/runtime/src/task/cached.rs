//! Opening a partition of a persisted node: from this executor's cache, from another's, or by storing it first.

use std::fmt::Display;
use std::sync::Arc;

use stokehold_scheduler::{BlockId, CacheId, Persistence, Place, StorageLevel, TaskFailure};

use super::chunks::ChunkReader;
use super::{Services, TaskHandle};
use crate::block::{Claim, Lookup, SectionId, Spool, SpoolWriter};
use crate::failure::TaskResult;

pub enum CachedPartition {
    Found(ChunkReader),
    /// This task is to compute it. Others that want it wait meanwhile.
    Missing(CacheWriter),
}

pub struct CacheWriter {
    pub spool: SpoolWriter,
    task: TaskHandle,
    claim: Claim,
    key: (CacheId, usize),
    level: StorageLevel,
}

impl TaskHandle {
    pub fn cached(&self, place: Place, persistence: Persistence) -> TaskResult<CachedPartition> {
        let (Services { store, blocks, budget, .. }, level) = (&*self.0.services, persistence.level);
        let (key, known) = ((persistence.id, place.partition), self.0.description.inputs.cached.get(&place));
        let claim = match store.cache.look_up(key, || self.check_killed())? {
            Lookup::Miss(claim) => claim,
            Lookup::Hit(block) => {
                if known.is_none() {
                    store.cache.announce(key);
                }
                return self.replay(key, &block).map(CachedPartition::Found);
            }
        };
        let id = BlockId::Cached(key.0, key.1);
        let fetched = known.ok_or_else(|| lost(key, "it was evicted").into()).and_then(|block| {
            let sections =
                blocks.fetch(Vec::from_iter((block.size > 0).then_some((&block.location, SectionId::only(id)))));
            ChunkReader::new(sections, move |error| lost(key, error)).read_ahead()
        });
        if fetched.is_ok() || persistence.complete {
            return fetched.map(CachedPartition::Found);
        }
        let spool = SpoolWriter::new(store, budget, id, level);
        Ok(CachedPartition::Missing(CacheWriter { spool, task: self.clone(), claim, key, level }))
    }

    fn replay(&self, key: (CacheId, usize), block: &Spool) -> TaskResult<ChunkReader> {
        let cache = Arc::clone(&self.0.services.store.cache);
        let damaged = move |cause| {
            cache.discard(key);
            lost(key, cause)
        };
        Ok(ChunkReader::new(block.replay().map_err(&damaged)?, move |error| damaged(error.cause)))
    }
}

impl CacheWriter {
    /// Keeps the partition if it [fits](SpoolWriter::fits). Either way, it returns what was written.
    pub fn finish(self) -> TaskResult<ChunkReader> {
        let (fits, block) = (self.spool.fits(), self.spool.finish());
        let chunks = self.task.replay(self.key, &block)?;
        if fits {
            self.claim.fulfil(block, self.level);
        }
        Ok(chunks)
    }
}

fn lost((cache, partition): (CacheId, usize), cause: impl Display) -> TaskFailure {
    TaskFailure::CacheLost { rdd: cache.rdd, partition, cause: cause.to_string() }
}
