//! Runs tasks, one thread per slot.

mod panics;
pub(crate) mod process;

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::block::{BlockClient, BlockId, BlockLocation, BlockStore, BlockWriter, Keeper, OutputId};
use crate::ids::{TaskId, TaskSetId};
use crate::memory::{MemoryBudget, TaskMemory};
use crate::net::{HandOverNews, ToDriver, ToExecutor};
use crate::plan::{LoadedPlan, TaskContext};
use crate::report::meter;
use crate::scheduler::{
    Delivery, ResultTask, ShuffleMapTask, StatusUpdate, TaskDescription, TaskFailure, TaskKind, TaskOutput, TaskResult,
};
use crate::shared::{ReceivedBroadcasts, Tallies};
use crate::shuffle::MapStatus;

/// A larger result is left in the block store for the driver to fetch.
const MAX_DIRECT_RESULT: usize = 1 << 20;
/// Operators pull from each other, so a long chain is a deep stack. Only the pages that are used take memory.
const TASK_STACK: usize = 64 << 20;
/// The part of it that is kept for the innermost operator and the user's closure.
const CLOSURE_STACK: usize = 8 << 20;

/// Dropping it kills its tasks and deletes its blocks.
pub(crate) struct Executor {
    shared: Arc<Shared>,
    plans: Mutex<HashMap<TaskSetId, Arc<LazyPlan>>>,
    broadcasts: Arc<ReceivedBroadcasts>,
    queue: crossbeam_channel::Sender<QueuedTask>,
    queued: crossbeam_channel::Receiver<QueuedTask>,
}

struct Shared {
    location: BlockLocation,
    store: Arc<BlockStore>,
    blocks: Arc<BlockClient>,
    budget: Arc<MemoryBudget>,
    slots: usize,
    /// One for each task that is running or queued.
    kill_switches: Mutex<HashMap<TaskId, Arc<AtomicBool>>>,
    /// Updates that wait until the queue is empty. Locked while sending, so that news of the cache stays in order.
    held: Mutex<Vec<StatusUpdate>>,
    report: Box<dyn Fn(ToDriver) + Send + Sync>,
}

/// Decoded by the first task that needs it, because decoding runs the user's code.
struct LazyPlan {
    bytes: Bytes,
    loaded: OnceLock<TaskResult<LoadedPlan>>,
}

struct QueuedTask {
    description: TaskDescription,
    plan: Option<Arc<LazyPlan>>,
    killed: Arc<AtomicBool>,
}

impl Executor {
    pub fn start(
        location: BlockLocation,
        slots: usize,
        store: Arc<BlockStore>,
        blocks: Arc<BlockClient>,
        budget: Arc<MemoryBudget>,
        report: impl Fn(ToDriver) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let cache = Arc::downgrade(&store);
        budget.set_evictor(move || cache.upgrade().is_some_and(|store| store.evict_one(None)));
        let (kill_switches, held, report) = (Mutex::default(), Mutex::default(), Box::new(report));
        let broadcasts = Arc::<ReceivedBroadcasts>::default();
        let shared = Arc::new(Shared { location, store, blocks, budget, slots, kill_switches, held, report });
        let (queue, tasks) = crossbeam_channel::unbounded();
        for slot in 0..slots {
            let (shared, tasks, broadcasts) = (Arc::clone(&shared), tasks.clone(), Arc::clone(&broadcasts));
            let thread = thread::Builder::new().name(format!("stokehold-task-{slot}")).stack_size(TASK_STACK);
            thread.spawn(move || {
                broadcasts.serve_this_thread();
                tasks.into_iter().for_each(|task| shared.run(task));
            })?;
        }
        Ok(Self { shared, plans: Mutex::default(), broadcasts, queue, queued: tasks })
    }

    /// Returns without waiting for any task.
    pub fn handle(&self, message: ToExecutor) {
        match message {
            ToExecutor::Broadcast { id, size, piece } => self.broadcasts.append(id, &piece, size),
            ToExecutor::Plan(set, bytes) => {
                self.plans.lock().insert(set, Arc::new(LazyPlan { bytes, loaded: OnceLock::new() }));
            }
            ToExecutor::Launch(description) => {
                let plan = self.plans.lock().get(&description.set).cloned();
                let killed = Arc::clone(self.shared.kill_switches.lock().entry(description.id).or_default());
                _ = self.queue.send(QueuedTask { description, plan, killed });
            }
            ToExecutor::Kill(task) => {
                if let Some(killed) = self.shared.kill_switches.lock().get(&task) {
                    killed.store(true, Ordering::Relaxed);
                }
            }
            ToExecutor::Recall => self.give_back_queued_tasks(),
            ToExecutor::HandOver(keeper, outputs) => {
                let (shared, target) = (Arc::clone(&self.shared), keeper.clone());
                let thread = thread::Builder::new().name("stokehold-hand-over".into());
                if let Err(error) = thread.spawn(move || shared.hand_over(&target, outputs)) {
                    (self.shared.report)(ToDriver::HandOver(keeper, HandOverNews::Ended(Err(error.to_string()))));
                }
            }
            ToExecutor::Moved(executor, keeper) => {
                if let Some(keepers) = &self.shared.blocks.keepers {
                    keepers.redirect(executor, keeper);
                }
            }
            ToExecutor::Gone(executors) => executors.into_iter().for_each(|gone| self.shared.blocks.write_off(gone)),
            ToExecutor::DropPlan(set) => _ = self.plans.lock().remove(&set),
            ToExecutor::DropBlock(block) => self.shared.store.remove(block..=block),
            ToExecutor::DropShuffle(shuffle) => {
                let written_by = |task| BlockId::MapOutput(shuffle, TaskId(task));
                self.shared.store.remove(written_by(0)..=written_by(u64::MAX));
            }
            ToExecutor::DropCache(cache) => self.shared.store.cache.remove_all(cache),
            ToExecutor::DropBroadcast(id) => self.broadcasts.remove(id),
        }
    }

    fn give_back_queued_tasks(&self) {
        let mut held = self.shared.held.lock();
        let mut tasks = self.shared.kill_switches.lock();
        while tasks.len() > self.shared.slots
            && let Ok(QueuedTask { description, .. }) = self.queued.try_recv()
        {
            tasks.remove(&description.id);
            held.push(StatusUpdate::unstarted(description.id));
        }
        drop(tasks);
        (self.shared.report)(ToDriver::Status(std::mem::take(&mut *held)));
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.shared.kill_switches.lock().values().for_each(|killed| killed.store(true, Ordering::Relaxed));
        self.shared.store.close();
    }
}

impl Shared {
    fn run(&self, task: QueuedTask) {
        let (id, tallies, running) = (task.description.id, Tallies::default(), Cell::new(None));
        let start = Instant::now();
        let outcome = panics::catch(|| self.compute(task, &tallies, &running));
        let (outcome, contributions) = match panics::catch(|| Ok(tallies.report(outcome.is_ok())?)) {
            Ok(contributions) => (outcome, contributions),
            Err(failure) => (outcome.and(Err(failure)), Vec::new()),
        };
        let (run_time, failed_node) = (start.elapsed(), running.get());
        let mut held = self.held.lock();
        let news = self.store.cache.take_news();
        let cache_news = (!news.is_empty()).then(|| (self.location.clone(), news));
        held.push(StatusUpdate {
            task: id,
            outcome,
            run_time,
            failed_node,
            contributions,
            cache_news,
            metrics: meter::take(),
        });
        let mut tasks = self.kill_switches.lock();
        tasks.remove(&id);
        // Otherwise the driver knows that it has sent more tasks than slots, and recalls them if no update comes soon.
        if tasks.len() < self.slots {
            drop(tasks);
            (self.report)(ToDriver::Status(std::mem::take(&mut *held)));
        }
    }

    fn hand_over(&self, keeper: &Keeper, outputs: Vec<OutputId>) {
        let tell = |news| (self.report)(ToDriver::HandOver(keeper.clone(), news));
        let outcome = outputs.into_iter().try_for_each(|output| {
            let keepers = self.blocks.keepers.as_ref().ok_or_else(|| io::Error::other("it is not on a cluster"))?;
            if keepers.hand_over(keeper, &self.store, output)? {
                tell(HandOverNews::Kept(output));
            }
            io::Result::Ok(())
        });
        tell(HandOverNews::Ended(outcome.map_err(|error| error.to_string())));
    }

    fn compute(&self, task: QueuedTask, tallies: &Tallies, running: &Cell<Option<usize>>) -> TaskResult<TaskOutput> {
        let TaskDescription { id, kind, partition, ref inputs, .. } = task.description;
        let plan = task.plan.as_ref().ok_or_else(|| TaskFailure::Fatal("the task came before its plan".into()))?;
        let plan = plan.loaded.get_or_init(|| LoadedPlan::load(&plan.bytes)).as_ref().map_err(Clone::clone)?;
        let (blocks, memory) = (&*self.blocks, &TaskMemory::new(Arc::clone(&self.budget)));
        let (store, killed, stack_floor) =
            (&*self.store, &*task.killed, (&raw const id).addr() - (TASK_STACK - CLOSURE_STACK));
        let context =
            TaskContext { id, partition, plan, inputs, store, blocks, memory, tallies, killed, stack_floor, running };
        let write = |block, sections| {
            let mut out = BlockWriter::new(&self.store, block, sections);
            context.run(&mut out)?;
            out.end()?;
            context.check_killed().map(|()| out)
        };
        match kind {
            TaskKind::ShuffleMap(ShuffleMapTask { shuffle, reducers }) => {
                let out = write(BlockId::MapOutput(shuffle, id), reducers)?;
                let (records, block) = (out.written, out.store()?);
                meter::count(|task| (task.records_written, task.shuffle_written_bytes) = (records, block.size));
                Ok(TaskOutput::Map(shuffle, MapStatus::new(self.location.clone(), id, &block)))
            }
            TaskKind::Result(ResultTask) => {
                let mut out = write(BlockId::Result(id), 1)?;
                let raw_size = out.raw_len();
                let delivery = match out.take_if_small(MAX_DIRECT_RESULT) {
                    Some(bytes) => Delivery::Direct(bytes.into()),
                    None => out.store().map(|_| Delivery::Indirect(self.location.clone()))?,
                };
                Ok(TaskOutput::Result { raw_size, delivery })
            }
        }
    }
}
