//! Runs a task's plan: this is the engine that the runtime calls.
//!
//! Each node of a plan is an *operator*, a closure that opens one of its partitions as a [`Stream`]. The plan ends in a
//! *consumer*, a closure that pulls the last node's stream and writes the task's output. A task that has several
//! partitions calls it for each in turn, and their output is joined.

mod cached;
mod hot_keys;
mod partition;
mod shuffle_writer;
mod tally;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

use stokehold_runtime::{Chunk, TASK_STACK, TaskHandle, TaskResult, catch_panic};
use stokehold_scheduler::{Culprit, Plan, Result, Shipped, TaskFailure};

pub(crate) use partition::Partition;
use shuffle_writer::ShuffleWriter;
pub(crate) use tally::add_in_task;
use tally::{Tallies, Tally};

use crate::batch::{Chunker, DataBatch, NewBatch, Stream};
use crate::data::{Closure, Data};
use crate::shipping::{BROADCASTS, Remote, ship};

/// The part of a task's stack that is kept for the innermost operator and the user's closure.
const CLOSURE_STACK: usize = 8 << 20;

pub(crate) fn ship_operator<W: Data>(
    value: &W,
    open: impl Fn(Arc<W>, &Partition) -> TaskResult<Stream> + Closure,
) -> Result<Shipped> {
    ship(value, open)
}

pub(crate) fn ship_consumer<W: Data>(
    value: &W,
    consume: impl Fn(Arc<W>, &Task) -> TaskResult<()> + Closure,
) -> Result<Shipped> {
    ship(value, consume)
}

/// A plan whose closures have arrived.
struct LoadedPlan {
    /// `None` for a node that is only read from the cache.
    operators: Vec<Option<Remote<Partition, TaskResult<Stream>>>>,
    consumer: Remote<Task, TaskResult<()>>,
}

impl LoadedPlan {
    fn load(plan: &Plan) -> TaskResult<Self> {
        let operators =
            plan.nodes.iter().map(|node| node.operator.as_ref().map(|code| Remote::receive(&code.bytes)).transpose());
        Ok(Self { operators: operators.collect::<TaskResult<_>>()?, consumer: Remote::receive(&plan.consumer.bytes)? })
    }
}

/// A running task, at one of its partitions. Clones share it.
#[derive(Clone)]
pub(crate) struct Task {
    pub handle: TaskHandle,
    /// Of the plan's last node.
    pub partition: usize,
    state: Rc<State>,
}

struct State {
    code: Arc<LoadedPlan>,
    tallies: Rc<Tallies>,
    /// The address below which the stack is too full to enter another operator.
    stack_floor: usize,
    /// The node that is running, or `None` for the consumer. A failure leaves it pointing at the culprit.
    running: Cell<Option<usize>>,
    /// A consumer writes through one of these two.
    first_section: RefCell<Chunker>,
    shuffle: RefCell<Option<ShuffleWriter>>,
}

pub(crate) fn run_task(handle: &TaskHandle) -> TaskResult<()> {
    BROADCASTS.set(Some(Arc::clone(handle.broadcasts())));
    let (plan, stack_floor) = (handle.plan(), (&raw const handle).addr() - (TASK_STACK - CLOSURE_STACK));
    let code = handle.once_per_plan(|| LoadedPlan::load(plan))?;
    let (tallies, running, first_section, shuffle) = Default::default();
    let state = Rc::new(State { code, tallies, stack_floor, running, first_section, shuffle });
    let (partitions, mut finished) = (handle.portion().partitions.clone(), 0);
    let outcome = catch_panic(|| {
        for partition in partitions.clone() {
            finished = partition - partitions.start;
            let task = Task { handle: handle.clone(), partition, state: Rc::clone(&state) };
            let mut tally = state.tallies.start(plan.consumer_origin, partition, &plan.consumer.accumulators);
            Tally::during(&mut tally, || state.code.consumer.call(&task))?;
            tally.iter_mut().for_each(|tally| tally.advance(0));
        }
        state.first_section.take().finish(&mut |chunk| handle.write(0, chunk))?;
        state.shuffle.take().map_or(Ok(()), ShuffleWriter::finish)
    });
    let (outcome, contributions) = match catch_panic(|| Ok(state.tallies.report(outcome.is_ok())?)) {
        Ok(contributions) => (outcome, contributions),
        Err(failure) => (outcome.and(Err(failure)), Vec::new()),
    };
    handle.report(Culprit { node: state.running.get(), finished }, contributions);
    outcome
}

impl Task {
    /// Opens the last node of the plan, for the consumer.
    pub fn records(&self) -> TaskResult<Stream> {
        Partition::open(self, self.handle.plan().nodes.len() - 1, self.partition)
    }

    /// No other try at any partition of the job has this number.
    pub fn attempt(&self) -> u64 {
        self.handle.id().0 + (((self.partition - self.handle.portion().partitions.start) as u64) << 39)
    }

    /// Where a map task sends its records.
    pub fn shuffle(&self) -> RefMut<'_, ShuffleWriter> {
        RefMut::map(self.state.shuffle.borrow_mut(), |writer| {
            writer.get_or_insert_with(|| ShuffleWriter::new(&self.handle))
        })
    }

    /// Adds to the first section of the task's output.
    pub fn write(&self, batch: &dyn DataBatch) -> TaskResult<()> {
        self.state.first_section.borrow_mut().push(batch, batch.len(), &mut |chunk| self.handle.write(0, chunk))
    }

    /// Writes the first `count` of its [`records`](Self::records) the same way, unless they are over `limit` bytes.
    pub fn write_records(&self, new_batch: NewBatch, mut count: usize, limit: u64) -> TaskResult<()> {
        let (mut chunker, write) =
            (self.state.first_section.borrow_mut(), &mut |chunk: Chunk| self.handle.write(0, chunk));
        let (mut records, mut batch) = (self.records()?, new_batch());
        while count > 0 && records.pull(&mut *batch)? {
            chunker.push(&*batch, count.min(batch.len()), write)?;
            count = count.saturating_sub(batch.len());
            if chunker.size() > limit {
                return Err(TaskFailure::ResultTooLarge { limit }.into());
            }
        }
        Ok(())
    }

    /// Does the work of one node. It notices a kill, and keeps track of which node is running.
    fn inside<R>(&self, node: usize, work: impl FnOnce() -> TaskResult<R>) -> TaskResult<R> {
        self.handle.check_killed()?;
        let caller = self.state.running.replace(Some(node));
        if (&raw const caller).addr() < self.state.stack_floor {
            let cause = "too many operators follow each other without a shuffle for a task's stack; \
                         `checkpoint` the RDD every few thousand";
            return Err(TaskFailure::Fatal(cause.into()).into());
        }
        work().inspect(|_| self.state.running.set(caller))
    }
}
