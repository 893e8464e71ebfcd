//! Runs tasks, one thread per slot.

mod panics;
pub(crate) mod process;

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::block::{BlockClient, BlockId, BlockLocation, BlockStore, BlockWriter};
use crate::ids::{TaskId, TaskSetId};
use crate::memory::{MemoryBudget, TaskMemory};
use crate::net::ToExecutor;
use crate::plan::{LoadedPlan, TaskContext};
use crate::scheduler::{
    ResultTask, ShuffleMapTask, StatusUpdate, TaskDescription, TaskFailure, TaskKind, TaskOutput, TaskResult,
};
use crate::shuffle::MapStatus;

/// A larger result is left in the block store for the driver to fetch.
const MAX_DIRECT_RESULT: usize = 1 << 20;
/// Operators pull from each other, so a long chain is a deep stack. Only the pages that are used take memory.
const TASK_STACK: usize = 64 << 20;

/// Dropping it kills its tasks and deletes its blocks.
pub(crate) struct Executor {
    shared: Arc<Shared>,
    plans: Mutex<HashMap<TaskSetId, Arc<LazyPlan>>>,
    queue: crossbeam_channel::Sender<QueuedTask>,
}

struct Shared {
    location: BlockLocation,
    store: Arc<BlockStore>,
    blocks: Arc<BlockClient>,
    budget: Arc<MemoryBudget>,
    kill_switches: Mutex<HashMap<TaskId, Arc<AtomicBool>>>,
    report: Box<dyn Fn(StatusUpdate) + Send + Sync>,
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
        report: impl Fn(StatusUpdate) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (kill_switches, report) = (Mutex::default(), Box::new(report));
        let shared = Arc::new(Shared { location, store, blocks, budget, kill_switches, report });
        let (queue, tasks) = crossbeam_channel::unbounded();
        for slot in 0..slots {
            let (shared, tasks) = (Arc::clone(&shared), tasks.clone());
            let thread = thread::Builder::new().name(format!("stokehold-task-{slot}")).stack_size(TASK_STACK);
            thread.spawn(move || tasks.into_iter().for_each(|task| shared.run(task)))?;
        }
        Ok(Self { shared, plans: Mutex::default(), queue })
    }

    /// Returns without waiting for any task.
    pub fn handle(&self, message: ToExecutor) {
        match message {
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
            ToExecutor::DropPlan(set) => _ = self.plans.lock().remove(&set),
            ToExecutor::DropBlock(block) => self.shared.store.remove(|id| id == block),
            ToExecutor::DropShuffle(shuffle) => {
                self.shared.store.remove(|id| matches!(id, BlockId::MapOutput(of, _) if of == shuffle));
            }
        }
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
        let (id, running) = (task.description.id, Cell::new(None));
        let outcome = panics::catch(|| self.compute(task, &running));
        self.kill_switches.lock().remove(&id);
        (self.report)(StatusUpdate { task: id, outcome, failed_node: running.get() });
    }

    fn compute(&self, task: QueuedTask, running: &Cell<Option<usize>>) -> TaskResult<TaskOutput> {
        let TaskDescription { id, kind, partition, ref splits, .. } = task.description;
        let plan = task.plan.as_ref().ok_or_else(|| TaskFailure::Fatal("the task came before its plan".into()))?;
        let plan = plan.loaded.get_or_init(|| LoadedPlan::load(&plan.bytes)).as_ref().map_err(Clone::clone)?;
        let (blocks, memory) = (&*self.blocks, &TaskMemory::new(Arc::clone(&self.budget)));
        let context = TaskContext { id, partition, plan, splits, blocks, memory, killed: &task.killed, running };
        let write = |block, sections| {
            let mut out = BlockWriter::new(&self.store, block, sections);
            context.run(&mut out)?;
            out.end()?;
            context.check_killed().map(|()| out)
        };
        match kind {
            TaskKind::ShuffleMap(ShuffleMapTask { shuffle, reducers }) => {
                let block = write(BlockId::MapOutput(shuffle, id), reducers)?.store()?;
                Ok(TaskOutput::Map(MapStatus::new(self.location.clone(), id, &block)))
            }
            TaskKind::Result(ResultTask) => {
                let block = BlockId::Result(id);
                let mut out = write(block, 1)?;
                Ok(match out.take_if_small(MAX_DIRECT_RESULT) {
                    Some(bytes) => TaskOutput::Direct(bytes.into()),
                    None => TaskOutput::Indirect { location: self.location.clone(), block, size: out.store()?.size },
                })
            }
        }
    }
}
