//! Opening a partition of a persisted RDD: from this executor's cache, from another's, or by computing and storing it.

use std::fmt::Display;

use super::{Batches, CachedBlock, Partition, Persistence, Stream};
use crate::block::{BlockId, ChunkError, Lookup, ReadError, Spool, SpoolWriter};
use crate::data::Data;
use crate::ids::CacheId;
use crate::scheduler::{TaskFailure, TaskResult};

type Opened<'a, T> = TaskResult<Box<dyn Stream<T> + 'a>>;

pub(super) fn open<'a, T: Data>(partition: Partition<'a>, persistence: Persistence) -> Opened<'a, T> {
    let (task, cached) = (partition.task, CachedPartition { partition, persistence });
    let known = task.inputs.cached.get(&partition.place());
    let claim = match task.store.cache.look_up(cached.key(), || task.check_killed())? {
        Lookup::Miss(claim) => claim,
        Lookup::Hit(block) => {
            if known.is_none() {
                task.store.cache.announce(cached.key());
            }
            return Ok(cached.replay(&block, None));
        }
    };
    match known.map_or_else(|| Err(cached.lost("it was evicted")), |block| cached.fetch(block)) {
        Err(TaskFailure::CacheLost { .. }) if !persistence.complete => {}
        outcome => return outcome,
    }

    // The whole partition is stored before any of it is read, so that every other reader finds it.
    let mut parent = partition.compute::<T>()?;
    let mut writer = SpoolWriter::new(task.store, &task.memory.budget, cached.block_id(), persistence.level);
    let mut batch = Vec::new();
    while writer.fits() && parent.pull(&mut batch)? {
        writer.push(&batch)?;
    }
    let (block, fits) = writer.finish()?;
    let stream = cached.replay(&block, (!fits).then_some(parent));
    if fits {
        claim.fulfil(block, persistence.level);
    }
    Ok(stream)
}

#[derive(Clone, Copy)]
struct CachedPartition<'a> {
    partition: Partition<'a>,
    persistence: Persistence,
}

impl<'a> CachedPartition<'a> {
    fn key(self) -> (CacheId, usize) {
        (self.persistence.id, self.partition.index)
    }

    fn block_id(self) -> BlockId {
        BlockId::Cached(self.persistence.id, self.partition.index)
    }

    fn lost(self, cause: impl Display) -> TaskFailure {
        TaskFailure::CacheLost {
            rdd: self.persistence.id.rdd,
            partition: self.partition.index,
            cause: cause.to_string(),
        }
    }

    /// Reads a local block, and then the `rest` of a partition that did not fit.
    fn replay<T: Data>(self, block: &Spool, mut rest: Option<Batches<'a, T>>) -> Box<dyn Stream<T> + 'a> {
        let mut stored = Some(block.replay());
        Box::new(move |out: &mut Vec<T>| {
            match stored.as_mut().map(|stored| stored.read_chunk(out)) {
                Some(Err(ChunkError::Codec(error))) => return Err(error.into()),
                Some(Err(ChunkError::Damaged(cause))) => {
                    self.partition.task.store.cache.discard(self.key());
                    return Err(self.lost(cause));
                }
                _ if !out.is_empty() => return Ok(()),
                _ => stored = None,
            }
            rest.as_mut().map_or(Ok(()), |rest| rest.pull(out).map(drop))
        })
    }

    /// Reads the first chunk at once, while the partition can still be computed instead.
    fn fetch<T: Data>(self, block: &CachedBlock) -> Opened<'a, T> {
        let failure = move |error| match error {
            ReadError::Codec(error) => error.into(),
            unavailable => self.lost(unavailable),
        };
        let blocks = Vec::from_iter((block.size > 0).then_some((&block.location, self.block_id())));
        let mut sections = self.partition.task.blocks.fetch(blocks, 0);
        let mut first = Vec::new();
        sections.read_chunk(&mut first).map_err(failure)?;
        Ok(Box::new(move |out: &mut Vec<T>| {
            if first.is_empty() {
                return sections.read_chunk(out).map_err(failure);
            }
            *out = std::mem::take(&mut first);
            Ok(())
        }))
    }
}
