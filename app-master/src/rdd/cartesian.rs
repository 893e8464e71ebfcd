//! Every pair of two RDDs' records.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::{Rdd, StorageLevel};
use crate::block::{BlockId, ChunkError, Replay, Spool, SpoolWriter};
use crate::data::Data;
use crate::plan::{Batch, Operator, Partition, Partitions, Site, Stream};
use crate::scheduler::{TaskFailure, TaskResult};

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
        let parents = vec![self.dependency(), other.dependency()];
        Rdd::new(&self.context, Site::caller("cartesian"), Cartesian(PhantomData), parents, Partitions::Product)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Cartesian<T, U>(PhantomData<(T, U)>);

impl<T: Data, U: Data> Operator for Cartesian<T, U> {
    type Out = (T, U);

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<(T, U)> + 'a> {
        let mut right = Rewindable::<U>::gather(partition)?;
        let mut left = partition.parent::<T>(0)?.one_by_one();
        let mut current = left.next()?;
        Ok(move |out: &mut Vec<(T, U)>| {
            let mut batch = Batch::default();
            while let Some(record) = current.as_ref().filter(|_| !batch.is_full()) {
                let before = out.len();
                batch.fill(out, &mut right.rest()?.iter().map(|other| (record.clone(), other.clone())));
                right.position += out.len() - before;
                if out.len() == before {
                    current = left.next()?;
                    right.rewind();
                }
            }
            Ok(())
        })
    }
}

/// The right partition, computed once: a single batch as it is, and anything longer in a spool.
struct Rewindable<U> {
    spooled: Option<(Spool, Replay)>,
    batch: Vec<U>,
    position: usize,
}

impl<U: Data> Rewindable<U> {
    fn gather(partition: Partition) -> TaskResult<Self> {
        let (task, mut parent) = (partition.task, partition.parent::<U>(1)?);
        let (mut first, mut batch) = (Vec::new(), Vec::new());
        if !(parent.pull(&mut first)? && parent.pull(&mut batch)?) {
            return Ok(Self { spooled: None, batch: first, position: 0 });
        }
        let mut writer =
            SpoolWriter::new(task.store, &task.memory.budget, BlockId::Private, StorageLevel::MemoryAndDisk);
        [first, batch].into_iter().try_for_each(|batch| writer.push(&batch))?;
        parent.for_each(|batch| writer.push(batch))?;
        let (spool, _) = writer.finish()?;
        let replay = spool.replay();
        Ok(Self { spooled: Some((spool, replay)), batch: Vec::new(), position: 0 })
    }

    /// Some of the records from `position` on, or none at the end.
    fn rest(&mut self) -> TaskResult<&[U]> {
        if let Some((_, replay)) = self.spooled.as_mut().filter(|_| self.position == self.batch.len()) {
            self.batch.clear();
            self.position = 0;
            replay.read_chunk(&mut self.batch).map_err(|error| match error {
                ChunkError::Codec(error) => error.into(),
                ChunkError::Damaged(error) => TaskFailure::Error(format!("cannot read a scratch file: {error}")),
            })?;
        }
        Ok(&self.batch[self.position..])
    }

    fn rewind(&mut self) {
        self.position = 0;
        if let Some((spool, replay)) = &mut self.spooled {
            *replay = spool.replay();
        }
    }
}
