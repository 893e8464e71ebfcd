//! The seam between the runtime and an engine: one handle for each running task.

mod broadcasts;
mod cached;
mod chunks;
mod reducers;

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use stokehold_protocol::history::Metrics;
use stokehold_scheduler::{
    BlockId, BlockLocation, Contribution, Culprit, Delivery, HotKey, Input, MapStatus, Place, Plan, Portion, ShuffleId,
    StatusUpdate, StorageLevel, TaskDescription, TaskFailure, TaskId, TaskKind, TaskOutput,
};

pub use broadcasts::Broadcasts;
pub use cached::{CacheWriter, CachedPartition};
pub use chunks::ChunkReader;
use reducers::ReducerIndex;
pub use reducers::Selection;

use crate::block::{BlockClient, BlockStore, BlockWriter, Chunk, SpoolWriter};
use crate::failure::{TaskResult, catch_panic};
use crate::memory::{MemoryBudget, Reservation, SpillFile, TaskMemory};

/// Does what one task's plan says. It runs on a thread with a stack of [`TASK_STACK`] bytes, and a panic fails the
/// task.
pub type Engine = fn(&TaskHandle) -> TaskResult<()>;

/// Operators pull from each other, so a long chain is a deep stack. Only the pages that are used take memory.
pub const TASK_STACK: usize = 64 << 20;

/// What the tasks of one executor share.
pub(crate) struct Services {
    pub location: BlockLocation,
    pub store: Arc<BlockStore>,
    pub blocks: Arc<BlockClient>,
    pub budget: Arc<MemoryBudget>,
    pub broadcasts: Arc<Broadcasts>,
}

/// What the tasks of one stage attempt share: their plan, and what the engine has made of it.
pub(crate) struct SharedPlan {
    plan: Plan,
    shuffles: BTreeMap<ShuffleId, ReducerIndex>,
    loaded: OnceLock<TaskResult<Arc<dyn Any + Send + Sync>>>,
}

impl SharedPlan {
    pub fn decode(bytes: &[u8]) -> Result<Arc<Self>, String> {
        let plan = Plan::decode(bytes).map_err(|error| format!("cannot read the task's plan: {error}"))?;
        let mut shuffles = BTreeMap::new();
        for route in plan.nodes.iter().map(|node| &node.route) {
            for input in &route.inputs {
                if let Input::Shuffle(shuffle) = input {
                    shuffles.insert(*shuffle, ReducerIndex::new(&plan.map_outputs[shuffle], route.partitions));
                }
            }
        }
        Ok(Arc::new(Self { plan, shuffles, loaded: OnceLock::new() }))
    }
}

/// All that an engine has of the runtime while it runs a task. Clones share the task, and may go to other threads.
#[derive(Clone)]
pub struct TaskHandle(Arc<RunningTask>);

struct RunningTask {
    description: TaskDescription,
    plan: Arc<SharedPlan>,
    services: Arc<Services>,
    killed: Arc<AtomicBool>,
    memory: Arc<TaskMemory>,
    /// `None` once the engine has returned.
    output: Mutex<Option<BlockWriter>>,
    hot_keys: Mutex<Vec<HotKey>>,
    update: Mutex<StatusUpdate>,
}

/// A larger result is left in the block store for the driver to fetch.
const MAX_DIRECT_RESULT: usize = 1 << 20;

impl TaskHandle {
    pub fn id(&self) -> TaskId {
        self.0.description.id
    }

    /// What it computes of the plan's last node.
    pub fn portion(&self) -> &Portion {
        &self.0.description.portion
    }

    pub fn plan(&self) -> &Plan {
        &self.0.plan.plan
    }

    /// Calls `load` for the first task of a plan on this executor, and gives its other tasks the same value.
    pub fn once_per_plan<T: Any + Send + Sync>(&self, load: impl FnOnce() -> TaskResult<T>) -> TaskResult<Arc<T>> {
        let loaded = self.0.plan.loaded.get_or_init(|| Ok(Arc::new(load()?))).clone()?;
        Ok(loaded.downcast().expect("an engine loads one type"))
    }

    /// What the driver listed for that partition of a source.
    pub fn split(&self, place: Place) -> Option<&[u8]> {
        self.0.description.inputs.splits.get(&place).map(|split| &**split)
    }

    pub fn broadcasts(&self) -> &Arc<Broadcasts> {
        &self.0.services.broadcasts
    }

    /// What the map tasks wrote for those reducers: reducer by reducer, and each in the order of the map tasks, so that
    /// a rerun reads the same.
    pub fn read_shuffle(&self, shuffle: ShuffleId, reducers: Range<usize>, selection: Selection) -> ChunkReader {
        let task = self.clone();
        let fetch = move |reducer| {
            let SharedPlan { plan, shuffles, .. } = &*task.0.plan;
            task.0.services.blocks.fetch(shuffles[&shuffle].sections(
                shuffle,
                &plan.map_outputs[&shuffle],
                reducer,
                &selection,
            ))
        };
        ChunkReader::of_shuffle(self.clone(), reducers.map(fetch))
    }

    /// How many sections its output has: one for each reducer of a map task, and one in all for a result.
    pub fn sections(&self) -> usize {
        match self.0.description.kind {
            TaskKind::ShuffleMap(map) => map.reducers,
            TaskKind::Result(_) => 1,
        }
    }

    /// Adds to its output. Sections are written in order, and one that gets no chunk is empty.
    pub fn write(&self, section: usize, chunk: Chunk) -> TaskResult<()> {
        self.0.output.lock().as_mut().ok_or(TaskFailure::Killed)?.write(section, chunk)
    }

    /// Names the sections that it has written after those of the reducers.
    pub fn set_hot_keys(&self, keys: Vec<HotKey>) {
        *self.0.hot_keys.lock() = keys;
    }

    pub fn reservation(&self) -> Reservation {
        self.0.memory.reservation()
    }

    pub fn spill_file(&self) -> TaskResult<SpillFile> {
        SpillFile::create(Arc::clone(&self.0.memory))
    }

    /// For chunks that only this task reads, as often as it likes. See [`ChunkReader::of_spool`].
    pub fn spool(&self) -> SpoolWriter {
        let Services { store, budget, .. } = &*self.0.services;
        SpoolWriter::new(store, budget, BlockId::Private, StorageLevel::MemoryAndDisk)
    }

    /// Call it for a batch or a block, never for a record. Shuffles and spills are counted already.
    pub fn count(&self, add: impl FnOnce(&mut Metrics)) {
        add(&mut self.0.update.lock().metrics);
    }

    /// Fails once the task has been cancelled.
    pub fn check_killed(&self) -> TaskResult<()> {
        if self.0.killed.load(Ordering::Relaxed) { Err(TaskFailure::Killed.into()) } else { Ok(()) }
    }

    /// Tells the driver where it has failed, if it has, and what was added to accumulators.
    pub fn report(&self, culprit: Culprit, contributions: Vec<Contribution>) {
        let mut update = self.0.update.lock();
        (update.culprit, update.contributions) = (culprit, contributions);
    }

    /// Runs a task from start to end.
    pub(crate) fn run(
        engine: Engine,
        description: TaskDescription,
        plan: Arc<SharedPlan>,
        services: Arc<Services>,
        killed: Arc<AtomicBool>,
    ) -> StatusUpdate {
        let (id, memory) = (description.id, TaskMemory::new(Arc::clone(&services.budget)));
        let (output, hot_keys, update) = (Mutex::default(), Mutex::default(), StatusUpdate::unstarted(id).into());
        let task =
            Self(Arc::new(RunningTask { description, plan, services, killed, memory, output, hot_keys, update }));
        let block = match task.0.description.kind {
            TaskKind::ShuffleMap(map) => BlockId::MapOutput(map.shuffle, id),
            TaskKind::Result(_) => BlockId::Result(id),
        };
        *task.0.output.lock() = Some(BlockWriter::new(&task.0.services.store, block));
        let outcome = catch_panic(|| engine(&task));
        let output = task.0.output.lock().take().expect("it is taken once");
        let outcome = outcome.and_then(|()| task.check_killed()).and_then(|()| task.deliver(output));
        task.count(|metrics| metrics.spilled_bytes = task.0.memory.spilled.load(Ordering::Relaxed));
        let update = std::mem::replace(&mut *task.0.update.lock(), StatusUpdate::unstarted(id));
        StatusUpdate { outcome: outcome.map_err(|failure| *failure), ..update }
    }

    fn deliver(&self, mut output: BlockWriter) -> TaskResult<TaskOutput> {
        let (location, records, raw_size) = (self.0.services.location.clone(), output.records, output.raw_size);
        if let TaskKind::ShuffleMap(map) = self.0.description.kind {
            let block = output.store()?;
            self.count(|task| (task.records_written, task.shuffle_written_bytes) = (records, block.size));
            let hot_keys = std::mem::take(&mut *self.0.hot_keys.lock());
            return Ok(TaskOutput::Map(map.shuffle, MapStatus::new(location, self.id(), block, hot_keys)));
        }
        let delivery = match output.take_if_small(MAX_DIRECT_RESULT) {
            Some(bytes) => Delivery::Direct(bytes.into()),
            None => output.store().map(|_| Delivery::Indirect(location))?,
        };
        Ok(TaskOutput::Result { raw_size, delivery })
    }
}
