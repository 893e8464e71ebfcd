//! What an operator is given: one partition of its node, and the way to that partition's inputs.

use serde::de::DeserializeOwned;
use stokehold_runtime::{Selection, TaskResult};
use stokehold_scheduler::{Input, JoinShare, Origin, Place, PlanNode};

use super::Task;
use super::cached::open_cached;
use super::tally::Tally;
use crate::batch::{NewBatch, Stream};
use crate::codec;
use crate::shipping::miswired;

#[derive(Clone)]
pub(crate) struct Partition {
    pub task: Task,
    node: usize,
    pub index: usize,
}

impl Partition {
    /// How many partitions the node has.
    pub fn count(&self) -> usize {
        self.plan_node().route.partitions
    }

    /// Opens the partition that this one reads of the parent behind that dependency.
    pub fn parent(&self, dependency: usize) -> TaskResult<Stream> {
        self.open_parent(self.plan_node().route.reads(self.index)[dependency])
    }

    /// All the partitions that this one reads, one after another.
    pub fn parents(&self) -> Stream {
        let (this, reads) = (self.clone(), self.plan_node().route.reads(self.index));
        Stream::chain(reads.into_iter().map(move |read| this.open_parent(read)))
    }

    /// For a join, the part of this partition that it is to compute, unless that is all of it.
    pub fn share(&self) -> Option<&JoinShare> {
        self.task.handle.portion().share.as_deref().filter(|share| share.join == self.plan_node().rdd)
    }

    pub fn is_shuffled(&self, dependency: usize) -> bool {
        matches!(self.plan_node().route.inputs[dependency], Input::Shuffle(_))
    }

    /// Opens a dependency, whether or not it comes through a shuffle.
    pub fn input(&self, dependency: usize, new_batch: NewBatch) -> TaskResult<Stream> {
        self.selected_input(dependency, Selection::ALL, new_batch)
    }

    /// The same, without fetching what `selection` lets it leave out.
    pub fn selected_input(&self, dependency: usize, selection: Selection, new_batch: NewBatch) -> TaskResult<Stream> {
        if self.is_shuffled(dependency) {
            self.fetch(dependency, self.index, selection, new_batch)
        } else {
            self.parent(dependency)
        }
    }

    /// Opens any section of a shuffle. This is how all partitions read one small, shared input.
    pub fn section(&self, dependency: usize, section: usize, new_batch: NewBatch) -> TaskResult<Stream> {
        self.fetch(dependency, section, Selection::ALL, new_batch)
    }

    fn fetch(
        &self,
        dependency: usize,
        section: usize,
        selection: Selection,
        new_batch: NewBatch,
    ) -> TaskResult<Stream> {
        let Input::Shuffle(shuffle) = self.plan_node().route.inputs[dependency] else { return Err(miswired()) };
        Ok(Stream::decoded(self.task.handle.read_shuffle(shuffle, section..section + 1, selection), new_batch))
    }

    /// The description that the driver listed for this partition of a source.
    pub fn split<S: DeserializeOwned>(&self) -> TaskResult<S> {
        Ok(codec::decode(self.task.handle.split(self.place()).ok_or_else(miswired)?)?)
    }

    pub(super) fn open(task: &Task, node: usize, index: usize) -> TaskResult<Stream> {
        let this = Self { task: task.clone(), node, index };
        let Some(persistence) = this.plan_node().persistence else { return this.compute() };
        let stream = task.inside(node, || open_cached(&this, persistence))?;
        Ok(this.watch(stream, None, persistence.complete))
    }

    /// Runs the node's operator, whatever is cached.
    pub(super) fn compute(&self) -> TaskResult<Stream> {
        let (state, node) = (&self.task.state, self.plan_node());
        let (operator, code) =
            state.code.operators[self.node].as_ref().zip(node.operator.as_ref()).ok_or_else(miswired)?;
        let mut tally = state.tallies.start(Origin::Rdd(node.rdd), self.index, &code.accumulators);
        let stream = Tally::during(&mut tally, || self.task.inside(self.node, || operator.call(self)))?;
        Ok(self.watch(stream, tally, node.route.inputs.is_empty()))
    }

    /// Credits each pull to this node, and counts its records. Those of a source or a cache are the task's input.
    fn watch(&self, mut stream: Stream, mut tally: Option<Tally>, is_input: bool) -> Stream {
        let (task, node) = (self.task.clone(), self.node);
        Stream::untyped(move |out| {
            Tally::during(&mut tally, || task.inside(node, || stream.pull(out)))?;
            tally.iter_mut().for_each(|tally| tally.advance(out.len()));
            let (records, feeds_the_consumer) = (out.len() as u64, task.state.running.get().is_none());
            if is_input || feeds_the_consumer {
                task.handle.count(|metrics| {
                    metrics.records_read += records * u64::from(is_input);
                    metrics.records_written += records * u64::from(feeds_the_consumer);
                });
            }
            Ok(())
        })
    }

    fn open_parent(&self, (input, index): (Input, usize)) -> TaskResult<Stream> {
        let Input::Node(parent) = input else { return Err(miswired()) };
        Self::open(&self.task, parent, index)
    }

    pub(super) fn place(&self) -> Place {
        Place { node: self.node, partition: self.index }
    }

    pub(super) fn plan_node(&self) -> &PlanNode {
        &self.task.handle.plan().nodes[self.node]
    }
}
