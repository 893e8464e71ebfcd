//! Runs tasks, one thread per slot.

pub mod process;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use stokehold_scheduler::{
    BlockId, HandOverNews, Keeper, OutputId, StatusUpdate, TaskDescription, TaskFailure, TaskId, TaskSetId, ToDriver,
    ToExecutor,
};

use crate::task::{Engine, Services, SharedPlan, TASK_STACK, TaskHandle};

/// Dropping it kills its tasks and deletes its blocks.
pub struct Executor {
    shared: Arc<Shared>,
    plans: Mutex<HashMap<TaskSetId, Arc<LazyPlan>>>,
    queue: crossbeam_channel::Sender<QueuedTask>,
    queued: crossbeam_channel::Receiver<QueuedTask>,
}

struct Shared {
    engine: Engine,
    services: Arc<Services>,
    slots: usize,
    /// One for each task that is running or queued.
    kill_switches: Mutex<HashMap<TaskId, Arc<AtomicBool>>>,
    /// Updates that wait until the queue is empty. Locked while sending, so that news of the cache stays in order.
    held: Mutex<Vec<StatusUpdate>>,
    report: Box<dyn Fn(ToDriver) + Send + Sync>,
}

/// Decoded by the first task that needs it, so that a large one does not hold up the executor's messages.
type LazyPlan = LazyLock<DecodedPlan, Box<dyn FnOnce() -> DecodedPlan + Send>>;
type DecodedPlan = Result<Arc<SharedPlan>, String>;

struct QueuedTask {
    description: TaskDescription,
    plan: Option<Arc<LazyPlan>>,
    killed: Arc<AtomicBool>,
}

impl Executor {
    pub fn start(
        engine: Engine,
        slots: usize,
        services: Services,
        report: impl Fn(ToDriver) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let cache = Arc::downgrade(&services.store);
        services.budget.set_evictor(move || cache.upgrade().is_some_and(|store| store.evict_one(None)));
        let (kill_switches, held, report) = (Mutex::default(), Mutex::default(), Box::new(report));
        let shared = Arc::new(Shared { engine, services: services.into(), slots, kill_switches, held, report });
        let (queue, tasks) = crossbeam_channel::unbounded();
        for slot in 0..slots {
            let (shared, tasks) = (Arc::clone(&shared), tasks.clone());
            let thread = thread::Builder::new().name(format!("stokehold-task-{slot}")).stack_size(TASK_STACK);
            thread.spawn(move || tasks.into_iter().for_each(|task| shared.run(task)))?;
        }
        Ok(Self { shared, plans: Mutex::default(), queue, queued: tasks })
    }

    /// Returns without waiting for any task.
    pub fn handle(&self, message: ToExecutor) {
        let Services { store, blocks, broadcasts, .. } = &*self.shared.services;
        match message {
            ToExecutor::Broadcast { id, size, piece } => broadcasts.append(id, &piece, size),
            ToExecutor::Plan(set, bytes) => {
                self.plans.lock().insert(set, Arc::new(LazyPlan::new(Box::new(move || SharedPlan::decode(&bytes)))));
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
                if let Some(keepers) = &blocks.keepers {
                    keepers.redirect(executor, keeper);
                }
            }
            ToExecutor::Gone(executors) => executors.into_iter().for_each(|gone| blocks.write_off(gone)),
            ToExecutor::DropPlan(set) => _ = self.plans.lock().remove(&set),
            ToExecutor::DropBlock(block) => store.remove(block..=block),
            ToExecutor::DropShuffle(shuffle) => {
                let written_by = |task| BlockId::MapOutput(shuffle, TaskId(task));
                store.remove(written_by(0)..=written_by(u64::MAX));
            }
            ToExecutor::DropCache(cache) => store.cache.remove_all(cache),
            ToExecutor::DropBroadcast(id) => broadcasts.remove(id),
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
        self.shared.services.store.close();
    }
}

impl Shared {
    fn run(&self, QueuedTask { description, plan, killed }: QueuedTask) {
        let (id, start) = (description.id, Instant::now());
        let update = match plan.map_or_else(|| Err("the task came before its plan".into()), |plan| (**plan).clone()) {
            Ok(plan) => TaskHandle::run(self.engine, description, plan, Arc::clone(&self.services), killed),
            Err(cause) => StatusUpdate { outcome: Err(TaskFailure::Fatal(cause)), ..StatusUpdate::unstarted(id) },
        };
        let (run_time, mut held) = (start.elapsed(), self.held.lock());
        let news = self.services.store.cache.take_news();
        let cache_news = (!news.is_empty()).then(|| (self.services.location.clone(), news));
        held.push(StatusUpdate { run_time, cache_news, ..update });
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
            let keepers =
                self.services.blocks.keepers.as_ref().ok_or_else(|| io::Error::other("it is not on a cluster"))?;
            if keepers.hand_over(keeper, &self.services.store, output)? {
                tell(HandOverNews::Kept(output));
            }
            io::Result::Ok(())
        });
        tell(HandOverNews::Ended(outcome.map_err(|error| error.to_string())));
    }
}
