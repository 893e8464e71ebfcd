//! A partitioner on its way to the map tasks, and at work in them.

use std::any::type_name;

use serde::{Deserialize, Serialize};

use super::Partitioner;
use crate::block::BlockWriter;
use crate::codec;
use crate::data::{Data, Key};
use crate::plan::{Shipped, TaskContext};
use crate::scheduler::{TaskFailure, TaskResult};
use crate::shuffle::{ShuffleWriter, partition_by_hash};

type Locate<K> = Box<dyn Fn(&K) -> TaskResult<usize> + Send + Sync>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Route {
    Hash,
    /// Arrives as a [`Locate`]. Transformations cannot fail, so one that could not be encoded fails the first task.
    Partitioner(Result<Shipped, String>),
}

impl Route {
    pub fn by<K: Key, P: Partitioner<K>>(partitioner: &P) -> Self {
        let shipped = Shipped::new(&(partitioner, partitioner.num_partitions()), |bytes| {
            let (partitioner, count): (P, usize) = codec::decode(bytes)?;
            let locate: Locate<K> = Box::new(move |key| match partitioner.partition_of(key) {
                partition if partition < count => Ok(partition),
                partition => Err(TaskFailure::Fatal(format!(
                    "`{}` put a key in partition {partition}, but has only {count} partitions",
                    type_name::<P>()
                ))),
            });
            Ok(Box::new(locate))
        });
        Self::Partitioner(shipped.map_err(|error| error.to_string()))
    }

    pub fn open<'a, K: Key>(&self, task: &'a TaskContext<'a>, out: &BlockWriter) -> TaskResult<Router<'a, K>> {
        let receive = |shipped: &Shipped| {
            let locate = shipped.receive()?.downcast::<Locate<K>>();
            locate.map(|locate| *locate).map_err(|_| "the partitioner is for another type of key".to_owned())
        };
        let locate = match self {
            Self::Hash => None,
            Self::Partitioner(shipped) => {
                Some(shipped.as_ref().map_err(Clone::clone).and_then(receive).map_err(TaskFailure::Fatal)?)
            }
        };
        Ok(Router { locate, reducers: out.sections(), writer: ShuffleWriter::new(task, out.sections()) })
    }
}

/// Writes each pair for its key's reducer.
pub(crate) struct Router<'a, K> {
    locate: Option<Locate<K>>,
    reducers: usize,
    writer: ShuffleWriter<'a>,
}

impl<K: Key> Router<'_, K> {
    #[inline]
    pub fn push<V: Data>(&mut self, pair: &(K, V)) -> TaskResult<()> {
        let reducer = match &self.locate {
            None => partition_by_hash(&pair.0, self.reducers),
            Some(locate) => locate(&pair.0)?,
        };
        self.writer.push(reducer, pair)
    }

    pub fn finish(self, out: &mut BlockWriter) -> TaskResult<()> {
        self.writer.finish(out)
    }
}
