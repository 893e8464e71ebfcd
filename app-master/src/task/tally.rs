//! What a task's closures add to accumulators, kept apart by operator and partition.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use stokehold_scheduler::{Contribution, Origin, VariableId};

use crate::codec::{self, CodecError};
use crate::data::Data;

trait Subtotal: Any {
    fn encode(&self) -> Result<Vec<u8>, CodecError>;
}

impl<T: Data> Subtotal for T {
    fn encode(&self) -> Result<Vec<u8>, CodecError> {
        codec::encode(self)
    }
}

/// One for each accumulator that an operator was given.
type Subtotals = Vec<(VariableId, Option<Box<dyn Subtotal>>)>;

thread_local! {
    /// Those of the innermost running operator that has any.
    static RUNNING: RefCell<Subtotals> = const { RefCell::new(Vec::new()) };
}

/// Gives `add` the running operator's subtotal.
pub(crate) fn add_in_task<T: Data + Default>(accumulator: VariableId, add: impl FnOnce(&mut T)) {
    RUNNING.with_borrow_mut(|subtotals| {
        let (_, subtotal) = subtotals.iter_mut().find(|(id, _)| *id == accumulator).expect(
            "an accumulator can be added to only by the closure that it was given to, on the task's own thread",
        );
        let subtotal: &mut dyn Any = &mut **subtotal.get_or_insert_with(|| Box::new(T::default()));
        add(subtotal.downcast_mut().expect("an accumulator has one type"));
    });
}

/// The runs that have ended in one task.
#[derive(Default)]
pub(crate) struct Tallies(RefCell<Vec<Run>>);

struct Run {
    origin: Origin,
    partition: usize,
    progress: u64,
    subtotals: Subtotals,
}

impl Tallies {
    /// `None` for the usual operator, which has no accumulators.
    pub fn start(self: &Rc<Self>, origin: Origin, partition: usize, accumulators: &[VariableId]) -> Option<Tally> {
        let subtotals: Subtotals = accumulators.iter().map(|&id| (id, None)).collect();
        (!subtotals.is_empty())
            .then(|| Tally { task: Rc::clone(self), run: Run { origin, partition, progress: 0, subtotals } })
    }

    /// A task that failed still reports the partitions that it finished: if one was cached, no retry computes it.
    pub fn report(&self, succeeded: bool) -> Result<Vec<Contribution>, CodecError> {
        RUNNING.take();
        let mut contributions = Vec::new();
        for Run { origin, partition, progress, subtotals } in self.0.take() {
            for (accumulator, subtotal) in subtotals.iter().filter(|_| succeeded || progress == Contribution::WHOLE) {
                let value =
                    subtotal.as_ref().map(|subtotal| Subtotal::encode(&**subtotal)).transpose()?.map(Into::into);
                contributions.push(Contribution { accumulator: *accumulator, origin, partition, progress, value });
            }
        }
        Ok(contributions)
    }
}

/// One run of one operator over one partition. Dropping it ends the run.
pub(crate) struct Tally {
    task: Rc<Tallies>,
    run: Run,
}

impl Tally {
    /// Credits this run with whatever `work` adds. A panic loses that, along with its task.
    pub fn during<R>(this: &mut Option<Self>, work: impl FnOnce() -> R) -> R {
        let outer = this.as_mut().map(|this| RUNNING.replace(std::mem::take(&mut this.run.subtotals)));
        let outcome = work();
        if let (Some(this), Some(outer)) = (this, outer) {
            this.run.subtotals = RUNNING.replace(outer);
        }
        outcome
    }

    /// Notes a batch of that many records. An empty one is the end.
    pub fn advance(&mut self, records: usize) {
        self.run.progress = if records == 0 { Contribution::WHOLE } else { self.run.progress + records as u64 };
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let subtotals = std::mem::take(&mut self.run.subtotals);
        self.task.0.borrow_mut().push(Run { subtotals, ..self.run });
    }
}
