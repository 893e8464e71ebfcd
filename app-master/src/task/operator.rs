//! What an operator implements, and how it gets to the executors.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shipping::Received;
use super::{Batches, Partition, Plan, Shipped, TaskContext};
use crate::block::BlockWriter;
use crate::codec;
use crate::data::Data;
use crate::error::Result;
use crate::ids::VariableId;
use crate::scheduler::{TaskFailure, TaskResult};

/// One node of a plan. It holds no parents: it opens them through its [`Partition`].
pub(crate) trait Operator: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Out: Data;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<Self::Out> + 'a>;
}

/// The records of one partition, pulled in bounded batches.
pub(crate) trait Stream<T> {
    /// Puts the next batch into `out`, which is empty. Leaves it empty at the end, and on every call after that.
    fn fill(&mut self, out: &mut Vec<T>) -> TaskResult<()>;
}

impl<T, F: FnMut(&mut Vec<T>) -> TaskResult<()>> Stream<T> for F {
    fn fill(&mut self, out: &mut Vec<T>) -> TaskResult<()> {
        self(out)
    }
}

/// The end of a task. A map task's sink writes one section per reducer; a result task's writes a single section.
pub(crate) trait Sink: Serialize + DeserializeOwned + Send + Sync + 'static {
    type In: Data;

    fn consume(&self, records: Batches<Self::In>, out: &mut BlockWriter, task: &TaskContext) -> TaskResult<()>;
}

pub(super) trait DynOperator<T>: Send + Sync {
    fn open_boxed<'a>(&'a self, partition: Partition<'a>) -> TaskResult<Box<dyn Stream<T> + 'a>>;
}

impl<O: Operator> DynOperator<O::Out> for O {
    fn open_boxed<'a>(&'a self, partition: Partition<'a>) -> TaskResult<Box<dyn Stream<O::Out> + 'a>> {
        Ok(Box::new(self.open(partition)?))
    }
}

pub(super) type DynSink = Box<dyn Fn(&TaskContext, &mut BlockWriter) -> TaskResult<()> + Send + Sync>;

pub(crate) fn ship_operator<O: Operator>(operator: &O) -> Result<Shipped> {
    Ok(Shipped::new(operator, |bytes| {
        let operator: Box<dyn DynOperator<O::Out>> = Box::new(codec::decode::<O>(bytes)?);
        Ok(Box::new(operator))
    })?)
}

pub(crate) fn ship_sink<S: Sink>(sink: &S) -> Result<Shipped> {
    Ok(Shipped::new(sink, |bytes| {
        let sink: S = codec::decode(bytes)?;
        let run: DynSink = Box::new(move |task, out| {
            let last = task.plan.operators.len() - 1;
            sink.consume(task.open(last, task.partition)?, out, task)
        });
        Ok(Box::new(run))
    })?)
}

/// A plan whose operators have been decoded.
pub(crate) struct LoadedPlan {
    pub(super) plan: Plan,
    operators: Vec<Option<Received>>,
    sink: Received,
}

impl LoadedPlan {
    pub fn load(bytes: &Bytes) -> TaskResult<Self> {
        let plan: Plan = codec::decode(bytes)?;
        let receive = |shipped: &Shipped| shipped.receive().map_err(TaskFailure::Fatal);
        let operators = plan.nodes.iter().map(|node| node.operator.as_ref().map(receive).transpose());
        Ok(Self { operators: operators.collect::<TaskResult<_>>()?, sink: receive(&plan.sink)?, plan })
    }

    /// The node's operator, and the accumulators that it may add to.
    pub(super) fn operator<T: Data>(&self, node: usize) -> TaskResult<(&dyn DynOperator<T>, &[VariableId])> {
        let (received, shipped) =
            self.operators[node].as_ref().zip(self.plan.nodes[node].operator.as_ref()).ok_or_else(miswired)?;
        Ok((&**received.downcast_ref::<Box<dyn DynOperator<T>>>().ok_or_else(miswired)?, &shipped.accumulators))
    }

    pub(super) fn sink(&self) -> TaskResult<&DynSink> {
        self.sink.downcast_ref().ok_or_else(miswired)
    }
}

pub(super) fn miswired() -> TaskFailure {
    TaskFailure::Fatal("the plan's operators do not fit together, which is a bug in stokehold".into())
}
