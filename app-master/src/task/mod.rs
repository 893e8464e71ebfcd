//! A running task, and what it gives its operators.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::DeserializeOwned;

use super::operator::miswired;
use super::route::{Input, Route};
use super::{LoadedPlan, Place, Stream, TaskInputs, cached};
use crate::block::{BlockClient, BlockStore, BlockWriter};
use crate::codec;
use crate::data::Data;
use crate::ids::TaskId;
use crate::memory::TaskMemory;
use crate::report::meter;
use crate::scheduler::{TaskFailure, TaskResult};
use crate::shared::{Origin, Tallies, Tally};
use crate::shuffle::ShuffleReader;

/// One running task.
pub(crate) struct TaskContext<'a> {
    pub id: TaskId,
    pub partition: usize,
    pub plan: &'a LoadedPlan,
    pub inputs: &'a TaskInputs,
    pub store: &'a BlockStore,
    pub blocks: &'a BlockClient,
    pub memory: &'a TaskMemory,
    pub tallies: &'a Tallies,
    pub killed: &'a AtomicBool,
    /// The address below which the stack is too full to enter another operator.
    pub stack_floor: usize,
    /// The node that is running, or `None` for the sink. A failure leaves it pointing at the culprit.
    pub running: &'a Cell<Option<usize>>,
}

impl<'a> TaskContext<'a> {
    pub fn run(&self, out: &mut BlockWriter) -> TaskResult<()> {
        let plan = &self.plan.plan;
        let mut tally = self.tallies.start(plan.sink_origin, self.partition, &plan.sink.accumulators);
        Tally::during(&mut tally, || self.plan.sink()?(self, out))?;
        tally.iter_mut().for_each(|tally| tally.advance(0));
        Ok(())
    }

    pub fn check_killed(&self) -> TaskResult<()> {
        if self.killed.load(Ordering::Relaxed) { Err(TaskFailure::Killed) } else { Ok(()) }
    }

    pub(super) fn open<T: Data>(&'a self, node: usize, index: usize) -> TaskResult<Batches<'a, T>> {
        let partition = Partition { task: self, node, index };
        let Some(persistence) = self.plan.plan.nodes[node].persistence else { return partition.compute() };
        let stream = self.inside(node, || cached::open(partition, persistence))?;
        Ok(Batches { task: self, node, stream, tally: None, is_input: persistence.complete })
    }

    fn inside<R>(&self, node: usize, work: impl FnOnce() -> TaskResult<R>) -> TaskResult<R> {
        self.check_killed()?;
        let caller = self.running.replace(Some(node));
        if (&raw const caller).addr() < self.stack_floor {
            return Err(too_deep());
        }
        work().inspect(|_| self.running.set(caller))
    }
}

#[cold]
fn too_deep() -> TaskFailure {
    let cause = "too many operators follow each other without a shuffle for a task's stack; \
                 `checkpoint` the RDD every few thousand";
    TaskFailure::Fatal(cause.into())
}

/// One partition of one node, about to be computed.
#[derive(Clone, Copy)]
pub(crate) struct Partition<'a> {
    pub task: &'a TaskContext<'a>,
    node: usize,
    pub index: usize,
}

impl<'a> Partition<'a> {
    /// How many partitions the node has.
    pub fn count(self) -> usize {
        self.route().partitions
    }

    /// Opens the partition that this one reads of the parent behind the given dependency.
    pub fn parent<T: Data>(self, dependency: usize) -> TaskResult<Batches<'a, T>> {
        self.open(self.route().reads(self.index)[dependency])
    }

    /// Opens all the partitions that this one reads, each when the iterator reaches it.
    pub fn parents<T: Data>(self) -> impl Iterator<Item = TaskResult<Batches<'a, T>>> {
        self.route().reads(self.index).into_iter().map(move |read| self.open(read))
    }

    /// Opens what the map tasks behind the given dependency wrote for this partition.
    pub fn shuffled<T: Data>(self, dependency: usize) -> TaskResult<impl Stream<T> + 'a> {
        self.shuffled_section(dependency, self.index)
    }

    /// Like [`shuffled`](Self::shuffled), for any section: this is how all partitions read one small, shared input.
    pub fn shuffled_section<T: Data>(self, dependency: usize, section: usize) -> TaskResult<impl Stream<T> + 'a> {
        let Input::Shuffle(shuffle) = self.route().inputs[dependency] else { return Err(miswired()) };
        ShuffleReader::open(self.task, shuffle, &self.task.plan.plan.map_outputs[&shuffle], section)
    }

    /// The description that the driver listed for this partition of a source.
    pub fn split<S: DeserializeOwned>(self) -> TaskResult<S> {
        Ok(codec::decode(self.task.inputs.splits.get(&self.place()).ok_or_else(miswired)?)?)
    }

    pub(super) fn place(self) -> Place {
        Place { node: self.node, partition: self.index }
    }

    /// Runs the node's operator, whatever is cached.
    pub(super) fn compute<T: Data>(self) -> TaskResult<Batches<'a, T>> {
        let Self { task, node, index } = self;
        let (operator, accumulators) = task.plan.operator::<T>(node)?;
        let mut tally = task.tallies.start(Origin::Rdd(task.plan.plan.nodes[node].rdd), index, accumulators);
        let stream = Tally::during(&mut tally, || task.inside(node, || operator.open_boxed(self)))?;
        Ok(Batches { task, node, stream, tally, is_input: self.route().inputs.is_empty() })
    }

    fn open<T: Data>(self, (input, index): (Input, usize)) -> TaskResult<Batches<'a, T>> {
        let Input::Node(parent) = input else { return Err(miswired()) };
        self.task.open(parent, index)
    }

    fn route(self) -> &'a Route {
        &self.task.plan.plan.nodes[self.node].route
    }
}

/// An open parent. Pulling from it also notices a kill, and keeps track of which operator is running.
pub(crate) struct Batches<'a, T> {
    task: &'a TaskContext<'a>,
    node: usize,
    stream: Box<dyn Stream<T> + 'a>,
    tally: Option<Tally<'a>>,
    /// Whether its records come from a source or a cache.
    is_input: bool,
}

impl<'a, T> Batches<'a, T> {
    /// Replaces `batch` with the next one. False at the end.
    pub fn pull(&mut self, batch: &mut Vec<T>) -> TaskResult<bool> {
        batch.clear();
        Tally::during(&mut self.tally, || self.task.inside(self.node, || self.stream.fill(batch)))?;
        self.tally.iter_mut().for_each(|tally| tally.advance(batch.len()));
        let (records, feeds_the_sink) = (batch.len() as u64, self.task.running.get().is_none());
        meter::count(|task| {
            task.records_read += records * u64::from(self.is_input);
            task.records_written += records * u64::from(feeds_the_sink);
        });
        Ok(!batch.is_empty())
    }

    pub fn for_each(mut self, mut visit: impl FnMut(&mut Vec<T>) -> TaskResult<()>) -> TaskResult<()> {
        let mut batch = Vec::new();
        while self.pull(&mut batch)? {
            visit(&mut batch)?;
        }
        Ok(())
    }

    pub fn one_by_one(self) -> OneByOne<'a, T> {
        OneByOne { parent: self, batch: Default::default() }
    }
}

/// A parent's records one at a time, for operators that may stop in the middle of a batch.
pub(crate) struct OneByOne<'a, T> {
    parent: Batches<'a, T>,
    batch: std::vec::IntoIter<T>,
}

impl<T> OneByOne<'_, T> {
    #[inline]
    pub fn next(&mut self) -> TaskResult<Option<T>> {
        Ok(self.rest()?.next())
    }

    /// What is left of the current batch, or else the next batch. Empty at the end.
    #[inline]
    pub fn rest(&mut self) -> TaskResult<&mut std::vec::IntoIter<T>> {
        if self.is_between_batches() {
            self.refill()?;
        }
        Ok(&mut self.batch)
    }

    pub fn is_between_batches(&self) -> bool {
        self.batch.len() == 0
    }

    #[cold]
    fn refill(&mut self) -> TaskResult<()> {
        // Collecting a spent iterator gives its allocation back.
        let mut batch = std::mem::take(&mut self.batch).collect();
        self.parent.pull(&mut batch)?;
        self.batch = batch.into_iter();
        Ok(())
    }
}
