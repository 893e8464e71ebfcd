//! Moving records without changing them.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Partitioner;
use super::input::Input;
use super::partitioning::Target;
use crate::block::BlockWriter;
use crate::data::{Data, Key};
use crate::plan::{Batches, Operator, Partition, Partitions, Sink, Site, Stream, TaskContext};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::shuffle::{ShuffleWriter, partition_by_hash};

impl<T: Data> Rdd<T> {
    /// Deals the records evenly into that many partitions, through a shuffle.
    ///
    /// No record is lost or doubled by a retry, even if the input comes in another order the second time.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(0..100, 1).repartition(4);
    /// assert_eq!((numbers.num_partitions()?, numbers.count()?), (4, 100));
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Rdd<T> {
        let dealt = vec![self.shuffled_by(Deal(PhantomData))];
        Rdd::new(&self.context, Site::caller("repartition"), Receive(PhantomData), dealt, Partitions::Fixed(partitions))
    }
}

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// Moves each pair to the partition that `partitioner` names for its key, unless it has placed them already.
    /// Later operators on the same keys then need no shuffle.
    ///
    /// ```
    /// use stokehold::{Context, RangePartitioner};
    ///
    /// let pairs = Context::local()?.parallelize([(30, 'a'), (5, 'b'), (20, 'c')], 2);
    /// assert_eq!(pairs.partition_by(8).num_partitions()?, 8);
    /// assert_eq!(pairs.partition_by(RangePartitioner::new([10])).values().collect()?, ['b', 'a', 'c']);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn partition_by(&self, partitioner: impl Partitioner<K>) -> Rdd<(K, V)> {
        let target = Target::of(partitioner);
        match Input::at(&target, self) {
            (Input::InPlace, _) => self.clone(),
            (Input::Shuffled, input) => {
                target.rdd(self, Site::caller("partition_by"), Receive(PhantomData), vec![input])
            }
        }
    }
}

/// Round robin. It depends on the order of its input, but a rerun that deals otherwise has another digest, and then
/// everything that read the first deal is computed again.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Deal<T>(pub PhantomData<T>);

impl<T: Data> Sink for Deal<T> {
    type In = T;

    fn consume(&self, records: Batches<T>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()> {
        let reducers = out.sections();
        let mut turns = (partition_by_hash(&task.partition, reducers)..reducers).chain((0..reducers).cycle());
        let mut writer = ShuffleWriter::new(task, reducers);
        records.for_each(|batch| batch.iter().zip(&mut turns).try_for_each(|(record, to)| writer.push(to, record)))?;
        writer.finish(out)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Receive<T>(PhantomData<T>);

impl<T: Data> Operator for Receive<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        partition.shuffled(0)
    }
}
