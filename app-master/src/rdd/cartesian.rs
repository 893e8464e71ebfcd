//! Every pair of two RDDs' records.

use stokehold_runtime::{Chunk, ChunkReader, Spool, TaskResult};
use stokehold_scheduler::{CallSite, Partitions};

use super::Rdd;
use crate::batch::{BatchLimit, Chunker, Stream, new_batch};
use crate::data::Data;
use crate::task::{Partition, ship_operator};

impl<T: Data> Rdd<T> {
    /// Pairs every record with every record of `other`. It has a partition for each pair of partitions, and each
    /// computes its two afresh, so [`cache`](Self::cache) inputs that are costly.
    ///
    /// ```
    /// let ctx = stokehold::Context::local()?;
    /// let squares = ctx.parallelize(['a', 'b'], 2).cartesian(&ctx.parallelize([1, 2], 1));
    /// assert_eq!(squares.collect()?, [('a', 1), ('a', 2), ('b', 1), ('b', 2)]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn cartesian<U: Data>(&self, other: &Rdd<U>) -> Rdd<(T, U)> {
        let operator = ship_operator(&(), |_, partition| pairs::<T, U>(partition));
        Rdd::new(self.any.paired(&other.any, CallSite::caller("cartesian"), operator, Partitions::Product))
    }
}

fn pairs<T: Data, U: Data>(partition: &Partition) -> TaskResult<Stream> {
    let mut right = Rewindable::<U>::gather(partition)?;
    let mut left = partition.parent(0)?.one_by_one::<T>();
    let mut current = left.next()?;
    Ok(Stream::of(move |out: &mut Vec<(T, U)>| {
        let mut limit = BatchLimit::default();
        while let Some(record) = current.as_ref().filter(|_| !limit.is_full()) {
            let before = out.len();
            limit.fill(out, &mut right.rest()?.iter().map(|other| (record.clone(), other.clone())));
            right.position += out.len() - before;
            if out.len() == before {
                current = left.next()?;
                right.rewind()?;
            }
        }
        Ok(())
    }))
}

/// The right partition, computed once: a single batch as it is, and anything longer in a spool.
struct Rewindable<U> {
    spooled: Option<(Spool, Stream)>,
    batch: Vec<U>,
    position: usize,
}

impl<U: Data> Rewindable<U> {
    fn gather(partition: &Partition) -> TaskResult<Self> {
        let (mut parent, mut first, mut batch) = (partition.parent(1)?, Vec::<U>::new(), Vec::<U>::new());
        if !(parent.pull(&mut first)? && parent.pull(&mut batch)?) {
            return Ok(Self { spooled: None, batch: first, position: 0 });
        }
        let (mut writer, mut chunker) = (partition.task.handle.spool(), Chunker::default());
        let write = &mut |chunk: Chunk| writer.write(chunk);
        chunker.push(&first, first.len(), write)?;
        while !batch.is_empty() {
            chunker.push(&batch, batch.len(), write)?;
            parent.pull(&mut batch)?;
        }
        chunker.finish(write)?;
        let spool = writer.finish();
        let replay = Self::replay(&spool)?;
        Ok(Self { spooled: Some((spool, replay)), batch, position: 0 })
    }

    fn replay(spool: &Spool) -> TaskResult<Stream> {
        Ok(Stream::decoded(ChunkReader::of_spool(spool)?, new_batch::<U>))
    }

    /// Some of the records from `position` on, or none at the end.
    fn rest(&mut self) -> TaskResult<&[U]> {
        if let Some((_, replay)) = self.spooled.as_mut().filter(|_| self.position == self.batch.len()) {
            self.position = 0;
            replay.pull(&mut self.batch)?;
        }
        Ok(&self.batch[self.position..])
    }

    fn rewind(&mut self) -> TaskResult<()> {
        self.position = 0;
        if let Some((spool, replay)) = &mut self.spooled {
            *replay = Self::replay(spool)?;
        }
        Ok(())
    }
}
