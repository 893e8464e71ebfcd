//! Opening a partition of a persisted RDD, which is computed and stored first if no cache has it.

use stokehold_runtime::{CachedPartition, TaskResult};
use stokehold_scheduler::Persistence;

use super::partition::Partition;
use crate::batch::{Chunker, NewBatch, Stream};
use crate::shipping::{Remote, miswired};

pub(super) fn open_cached(partition: &Partition, persistence: Persistence) -> TaskResult<Stream> {
    let format = partition.plan_node().cache_format.as_ref().ok_or_else(miswired)?;
    let new_batch: NewBatch = Remote::receive(&format.bytes)?.call(&());
    let mut writer = match partition.task.handle.cached(partition.place(), persistence)? {
        CachedPartition::Found(chunks) => return Ok(Stream::decoded(chunks, new_batch)),
        CachedPartition::Missing(writer) => writer,
    };
    // The whole partition is stored before any of it is read, so that every other reader finds it.
    let (mut parent, mut batch, mut chunker) = (partition.compute()?, new_batch(), Chunker::default());
    while writer.spool.fits() && parent.pull(&mut *batch)? {
        chunker.push(&*batch, batch.len(), &mut |chunk| writer.spool.write(chunk))?;
    }
    chunker.finish(&mut |chunk| writer.spool.write(chunk))?;
    let rest = (!writer.spool.fits()).then_some(parent);
    let stored = Stream::decoded(writer.finish()?, new_batch);
    Ok(Stream::chain([stored].into_iter().chain(rest).map(Ok)))
}
