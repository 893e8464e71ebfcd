//! What an operator implements, and what it is given while a task runs.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shipping::Received;
use super::{Input, Plan, Shipped, Split};
use crate::block::{BlockClient, BlockWriter};
use crate::codec;
use crate::data::Data;
use crate::error::Result;
use crate::ids::TaskId;
use crate::memory::TaskMemory;
use crate::scheduler::{TaskFailure, TaskResult};
use crate::shuffle::ShuffleReader;

/// Records per batch: enough to hide a dynamic call and a cache miss, few enough to stay in the first-level cache.
pub(crate) const BATCH: usize = 256;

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

trait DynOperator<T>: Send + Sync {
    fn open_boxed<'a>(&'a self, partition: Partition<'a>) -> TaskResult<Box<dyn Stream<T> + 'a>>;
}

impl<O: Operator> DynOperator<O::Out> for O {
    fn open_boxed<'a>(&'a self, partition: Partition<'a>) -> TaskResult<Box<dyn Stream<O::Out> + 'a>> {
        Ok(Box::new(self.open(partition)?))
    }
}

type DynSink = Box<dyn Fn(&TaskContext, &mut BlockWriter) -> TaskResult<()> + Send + Sync>;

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
    plan: Plan,
    operators: Vec<Received>,
    sink: Received,
}

impl LoadedPlan {
    pub fn load(bytes: &Bytes) -> TaskResult<Self> {
        let plan: Plan = codec::decode(bytes)?;
        let receive = |shipped: &Shipped| shipped.receive().map_err(TaskFailure::Fatal);
        let operators = plan.nodes.iter().map(|node| receive(&node.operator)).collect::<TaskResult<_>>()?;
        Ok(Self { operators, sink: receive(&plan.sink)?, plan })
    }
}

fn miswired() -> TaskFailure {
    TaskFailure::Fatal("the plan's operators do not fit together, which is a bug in stokehold".into())
}

/// One running task.
pub(crate) struct TaskContext<'a> {
    pub id: TaskId,
    pub partition: usize,
    pub plan: &'a LoadedPlan,
    pub splits: &'a [Split],
    pub blocks: &'a BlockClient,
    pub memory: &'a TaskMemory,
    pub killed: &'a AtomicBool,
    /// The node that is running, or `None` for the sink. A failure leaves it pointing at the culprit.
    pub running: &'a Cell<Option<usize>>,
}

impl<'a> TaskContext<'a> {
    pub fn run(&self, out: &mut BlockWriter) -> TaskResult<()> {
        self.plan.sink.downcast_ref::<DynSink>().ok_or_else(miswired)?(self, out)
    }

    pub fn check_killed(&self) -> TaskResult<()> {
        if self.killed.load(Ordering::Relaxed) { Err(TaskFailure::Killed) } else { Ok(()) }
    }

    fn open<T: Data>(&'a self, node: usize, index: usize) -> TaskResult<Batches<'a, T>> {
        let operator = self.plan.operators[node].downcast_ref::<Box<dyn DynOperator<T>>>().ok_or_else(miswired)?;
        let stream = self.inside(node, || operator.open_boxed(Partition { task: self, node, index }))?;
        Ok(Batches { task: self, node, stream })
    }

    fn inside<R>(&self, node: usize, work: impl FnOnce() -> TaskResult<R>) -> TaskResult<R> {
        self.check_killed()?;
        let caller = self.running.replace(Some(node));
        work().inspect(|_| self.running.set(caller))
    }
}

/// One partition of one node, about to be computed.
#[derive(Clone, Copy)]
pub(crate) struct Partition<'a> {
    pub task: &'a TaskContext<'a>,
    node: usize,
    pub index: usize,
}

impl<'a> Partition<'a> {
    /// Opens the same partition of the parent behind the given dependency.
    pub fn parent<T: Data>(self, dependency: usize) -> TaskResult<Batches<'a, T>> {
        let Input::Node(parent) = self.input(dependency) else { return Err(miswired()) };
        self.task.open(parent, self.index)
    }

    /// Opens what the map tasks behind the given dependency wrote for this partition.
    pub fn shuffled<T: Data>(self, dependency: usize) -> TaskResult<impl Stream<T> + 'a> {
        self.shuffled_section(dependency, self.index)
    }

    /// Like [`shuffled`](Self::shuffled), for any section: this is how all partitions read one small, shared input.
    pub fn shuffled_section<T: Data>(self, dependency: usize, section: usize) -> TaskResult<impl Stream<T> + 'a> {
        let Input::Shuffle(shuffle) = self.input(dependency) else { return Err(miswired()) };
        ShuffleReader::open(self.task, shuffle, &self.task.plan.plan.map_outputs[&shuffle], section)
    }

    /// The description that the driver listed for this partition of a source.
    pub fn split<S: DeserializeOwned>(self) -> TaskResult<S> {
        let split = self.task.splits.iter().find(|split| (split.node, split.partition) == (self.node, self.index));
        Ok(codec::decode(&split.ok_or_else(miswired)?.description)?)
    }

    fn input(self, dependency: usize) -> Input {
        self.task.plan.plan.nodes[self.node].inputs[dependency]
    }
}

/// An open parent. Pulling from it also notices a kill and keeps track of which operator is running.
pub(crate) struct Batches<'a, T> {
    task: &'a TaskContext<'a>,
    node: usize,
    stream: Box<dyn Stream<T> + 'a>,
}

impl<T> Batches<'_, T> {
    /// Replaces `batch` with the next one. False at the end.
    pub fn pull(&mut self, batch: &mut Vec<T>) -> TaskResult<bool> {
        batch.clear();
        self.task.inside(self.node, || self.stream.fill(batch))?;
        Ok(!batch.is_empty())
    }

    pub fn for_each(mut self, mut visit: impl FnMut(&mut Vec<T>) -> TaskResult<()>) -> TaskResult<()> {
        let mut batch = Vec::new();
        while self.pull(&mut batch)? {
            visit(&mut batch)?;
        }
        Ok(())
    }
}
