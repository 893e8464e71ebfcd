//! A stable sort of any amount of pairs. Sorting, grouping and joining all rest on it, and so does a combiner's spill.

use std::rc::Rc;

use stokehold_runtime::{Reservation, TaskHandle, TaskResult};

use super::merge::InOrder;
use super::run::Run;
use super::shelves::{Shelves, Ticket};
use crate::batch::{AnyBatch, Stream};
use crate::task::Partition;

/// Sorts one input of a partition.
pub(crate) fn sorted(partition: &Partition, dependency: usize, shelves: Box<dyn Shelves>) -> TaskResult<Stream> {
    let input = partition.input(dependency, shelves.new_batch())?;
    sort(&partition.task.handle, input, shelves)
}

pub(crate) fn sort(task: &TaskHandle, mut input: Stream, shelves: Box<dyn Shelves>) -> TaskResult<Stream> {
    let (mut batch, overhead, mut bytes) = (shelves.new_batch()(), shelves.overhead(), 0);
    let mut sorter = Sorter::new(task, shelves);
    while input.pull(&mut *batch)? {
        bytes += batch.weight(0..batch.len()) + overhead * batch.len();
        sorter.put(&mut *batch);
        if !sorter.reservation.try_cover(bytes) {
            sorter.spill()?;
            bytes = 0;
        }
    }
    drop(input);
    sorter.finish()
}

/// Whoever fills it covers the pairs with its reservation, or has it spill.
pub(super) struct Sorter {
    task: TaskHandle,
    shelves: Box<dyn Shelves>,
    tickets: Vec<Ticket>,
    pub reservation: Reservation,
    /// What has been spilled so far, in the order in which it came.
    runs: Vec<Run>,
}

impl Sorter {
    pub fn new(task: &TaskHandle, shelves: Box<dyn Shelves>) -> Self {
        Self { task: task.clone(), shelves, tickets: Vec::new(), reservation: task.reservation(), runs: Vec::new() }
    }

    pub fn put(&mut self, batch: &mut dyn AnyBatch) {
        self.shelves.put(0, batch, &mut self.tickets);
    }

    pub fn has_spilled(&self) -> bool {
        !self.runs.is_empty()
    }

    pub fn spill(&mut self) -> TaskResult<()> {
        if !self.tickets.is_empty() {
            let file =
                self.runs.last().map_or_else(|| self.task.spill_file().map(Rc::new), |run| Ok(Rc::clone(&run.file)))?;
            let pairs = self.in_memory();
            self.runs.push(pairs.write_run(&self.task, &mut *self.shelves, file, self.reservation.allowance())?);
            self.shelves.clear(0);
        }
        self.reservation.release();
        Ok(())
    }

    /// Once anything has been spilled the rest is too, which leaves the memory to the operators further on. The stream
    /// gives up its memory and files at its end, since a task keeps its operators open.
    pub fn finish(mut self) -> TaskResult<Stream> {
        let pairs = if self.has_spilled() {
            self.spill()?;
            InOrder::of_all(&self.task, &mut *self.shelves, std::mem::take(&mut self.runs), &mut self.reservation)?
        } else {
            self.in_memory()
        };
        let mut rest = Some((pairs, self));
        Ok(Stream::untyped(move |out| {
            if let Some((pairs, sorter)) = &mut rest {
                sorter.task.check_killed()?;
                if !pairs.pull(&mut *sorter.shelves, out)? {
                    rest = None;
                }
            }
            Ok(())
        }))
    }

    fn in_memory(&mut self) -> InOrder {
        let mut tickets = std::mem::take(&mut self.tickets);
        tickets.sort_unstable();
        self.shelves.sort_ties(&mut tickets);
        InOrder::of_tickets(tickets)
    }
}
