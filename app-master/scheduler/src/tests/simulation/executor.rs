//! A simulated executor. It follows the plans that the driver really sends.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::network::Line;
use super::workload::{Records, Shape, hash_of, source_partition};
use super::world::{Happening, TIMEOUT};
use super::*;
use crate::blocks::{BlockId, CacheNews, Keeper, OutputId};
use crate::ids::{RddId, ShuffleId, TaskSetId};
use crate::map_status::HotKey;
use crate::messages::{HandOverNews, ToDriver, ToExecutor};
use crate::plan::{Persistence, Place, Plan};
use crate::task::{Delivery, ShuffleMapTask, StatusUpdate, TaskDescription, TaskOutput};

#[derive(Default)]
pub struct Executor {
    pub slots: usize,
    pub dead: bool,
    /// Nobody can reach it, and what it says arrives after the driver has given up on it.
    pub cut_off: bool,
    pub sick: bool,
    pub node: NodeId,
    /// Once it has notice, the node whose keeper it is to use.
    pub notice: Option<NodeId>,
    pub has_started: bool,
    pub has_joined: bool,
    /// By the manager.
    pub is_known_dead: bool,
    pub line: Line,
    pub outputs: BTreeMap<OutputId, Vec<Records>>,
    pub results: BTreeMap<TaskId, Bytes>,
    pub cache: BTreeMap<(CacheId, usize), Records>,
    pub news: Vec<CacheNews>,
    plans: BTreeMap<TaskSetId, Arc<Plan>>,
    moved: BTreeMap<ExecutorId, Keeper>,
    gone: BTreeSet<ExecutorId>,
    queue: VecDeque<Task>,
    running: BTreeMap<TaskId, Task>,
    held: Vec<StatusUpdate>,
}

struct Task {
    description: TaskDescription,
    plan: Arc<Plan>,
    killed: bool,
    /// It reads its input when it starts, and reports when it ends.
    records: TaskResult<Records>,
    run_time: Duration,
    /// How long it has been dialling an executor that does not answer.
    waited: Duration,
}

impl Executor {
    pub fn new(slots: usize, node: NodeId) -> Self {
        Self { slots, node, ..Self::default() }
    }

    pub fn is_reachable(&self) -> bool {
        !self.dead && !self.cut_off
    }

    pub fn holds_nothing(&self) -> bool {
        let tasks = self.queue.len() + self.running.len() + self.held.len();
        tasks + self.outputs.len() + self.results.len() + self.cache.len() + self.plans.len() == 0
    }
}

impl World {
    pub fn receive(&mut self, id: ExecutorId, message: ToExecutor) {
        let executor = self.executor(id);
        match message {
            _ if !executor.is_reachable() => return,
            ToExecutor::Plan(set, bytes) => {
                _ = executor.plans.insert(set, Arc::new(postcard::from_bytes(&bytes).unwrap()))
            }
            ToExecutor::Launch(description) => {
                let (plan, records) = (Arc::clone(&executor.plans[&description.set]), Err(TaskFailure::Killed));
                let (killed, run_time, waited) = Default::default();
                executor.queue.push_back(Task { description, plan, killed, records, run_time, waited });
            }
            ToExecutor::Kill(task) => {
                let tasks = executor.queue.iter_mut().chain(executor.running.values_mut());
                tasks.for_each(|it| it.killed |= it.description.id == task);
            }
            ToExecutor::Recall => {
                executor.held.extend(executor.queue.drain(..).map(|task| StatusUpdate::unstarted(task.description.id)));
                self.flush(id);
            }
            ToExecutor::HandOver(keeper, outputs) => self.hand_over_next(id, keeper, outputs),
            ToExecutor::Moved(gone, keeper) => _ = executor.moved.insert(gone, keeper),
            ToExecutor::Gone(gone) => executor.gone.extend(gone),
            ToExecutor::DropPlan(set) => _ = executor.plans.remove(&set),
            ToExecutor::DropBlock(BlockId::MapOutput(shuffle, task)) => {
                _ = executor.outputs.remove(&OutputId { shuffle, task })
            }
            ToExecutor::DropBlock(BlockId::Result(task)) => _ = executor.results.remove(&task),
            ToExecutor::DropShuffle(shuffle) => executor.outputs.retain(|output, _| output.shuffle != shuffle),
            ToExecutor::DropCache(cache) => executor.cache.retain(|key, _| key.0 != cache),
            ToExecutor::DropBlock(_) | ToExecutor::Broadcast { .. } | ToExecutor::DropBroadcast(_) => unreachable!(),
        }
        self.start_tasks(id);
    }

    fn start_tasks(&mut self, id: ExecutorId) {
        while self.executors[&id].running.len() < self.executors[&id].slots
            && let Some(mut task) = self.executor(id).queue.pop_front()
        {
            let most = self.task_micros * if self.rng.u8(..16) == 0 { 100 } else { 1 };
            task.run_time = Duration::from_micros(self.rng.u64(1..=most));
            self.run_task(id, task);
        }
    }

    fn run_task(&mut self, id: ExecutorId, mut task: Task) {
        self.unfetched.remove(&task.description.id);
        let partitions = task.description.portion.partitions.clone();
        let computed = partitions.map(|partition| self.compute(id, &task, task.plan.last_rdd(), partition));
        task.records = computed.collect::<TaskResult<Vec<_>>>().map(|partitions| partitions.concat());
        let pause = if self.is_dialling(id, &task) { task.waited.max(TIMEOUT / 1024) } else { Duration::ZERO };
        task.waited += pause;
        self.after(task.run_time.max(pause), Happening::TaskEnds(id, task.description.id, !pause.is_zero()));
        self.executor(id).running.insert(task.description.id, task);
    }

    /// Whether its fetch has failed in a way that it tries again.
    fn is_dialling(&self, id: ExecutorId, task: &Task) -> bool {
        let Err(TaskFailure::FetchFailed { executor, .. }) = &task.records else { return false };
        let has_answer = self.executors[executor].is_reachable() || self.executors[&id].gone.contains(executor);
        !has_answer && !self.executors[&id].dead && task.waited < TIMEOUT
    }

    fn compute(&mut self, id: ExecutorId, task: &Task, rdd: RddId, partition: usize) -> TaskResult<Records> {
        let (place, Some(persistence)) = task.plan.find(rdd, partition) else {
            return self.derive(id, task, rdd, partition);
        };
        let (cache, known) = (persistence.id, task.description.inputs.cached.get(&place));
        let stored = CacheNews::Stored { cache, partition, size: 1 };
        if let Some(records) = self.executor(id).cache.get(&(cache, partition)).cloned() {
            self.executor(id).news.extend(known.is_none().then_some(stored));
            return Ok(records);
        }
        let holder = known.map(|block| &self.executors[&block.location.executor]).filter(|it| it.is_reachable());
        match holder.and_then(|holder| holder.cache.get(&(cache, partition))) {
            Some(records) => Ok(records.clone()),
            None if persistence.complete => Err(TaskFailure::CacheLost { rdd, partition, cause: "gone".into() }),
            None => self.derive(id, task, rdd, partition).inspect(|records| {
                self.executor(id).cache.insert((cache, partition), records.clone());
                self.executor(id).news.push(stored);
            }),
        }
    }

    fn derive(&mut self, id: ExecutorId, task: &Task, rdd: RddId, partition: usize) -> TaskResult<Records> {
        let (shuffle, share) = match self.workload.shapes[&rdd] {
            Shape::Source { first } => return Ok(source_partition(first, partition).collect()),
            Shape::Zipped([left, right]) => {
                return Ok(
                    [self.compute(id, task, left, partition)?, self.compute(id, task, right, partition)?].concat()
                );
            }
            Shape::Shuffled(shuffle) => (shuffle, task.description.portion.share.as_deref()),
        };
        let (mut records, cut) = (Vec::new(), share.and_then(|share| share.cut.as_ref()));
        let maps = task.plan.map_outputs(shuffle).iter().enumerate();
        let maps = maps.filter(|(map, _)| cut.is_none_or(|cut| cut.maps.contains(map))).map(|(_, status)| status);
        for status in maps.filter(|status| status.rank_of(partition).is_some()) {
            let (executor, output) = (status.location.executor, OutputId { shuffle, task: status.task });
            let sections = match self.executors[&id].moved.get(&executor) {
                Some(keeper) => self.kept.get(&(keeper.clone(), output)),
                None => {
                    self.executors[&executor].outputs.get(&output).filter(|_| self.executors[&executor].is_reachable())
                }
            };
            let Some(sections) = sections else {
                self.unfetched.insert(task.description.id, (executor, output));
                return Err(TaskFailure::FetchFailed { executor, cause: "gone".into() });
            };
            records.extend(&sections[partition]);
        }
        records.retain(|&record| share.is_none_or(|share| share.hashes.contains(&hash_of(record))));
        Ok(records)
    }

    pub fn end_task(&mut self, id: ExecutorId, task: TaskId, tries_again: bool) {
        let ended = self.executor(id).running.remove(&task).unwrap();
        if tries_again {
            return self.run_task(id, ended);
        }
        let Task { description, killed, records, run_time, .. } = ended;
        let location = BlockLocation { executor: id, address: None };
        let outcome = match records {
            _ if self.executor(id).dead => return,
            _ if killed => Err(TaskFailure::Killed),
            _ if self.executor(id).sick || std::mem::take(&mut self.next_task_fails) => {
                Err(TaskFailure::Error("flaky".into()))
            }
            records => records.map(|records| self.write(&location, &description, records)),
        };
        let executor = self.executor(id);
        let cache_news = (!executor.news.is_empty()).then(|| (location, std::mem::take(&mut executor.news)));
        executor.held.push(StatusUpdate { outcome, run_time, cache_news, ..StatusUpdate::unstarted(task) });
        if executor.queue.is_empty() {
            self.flush(id);
        }
        self.start_tasks(id);
    }

    fn flush(&mut self, id: ExecutorId) {
        let updates = std::mem::take(&mut self.executor(id).held);
        self.send_to_driver(id, ToDriver::Status(updates));
    }

    fn write(&mut self, location: &BlockLocation, task: &TaskDescription, records: Records) -> TaskOutput {
        let TaskKind::ShuffleMap(ShuffleMapTask { shuffle, reducers }) = task.kind else {
            let bytes = Bytes::from(postcard::to_allocvec(&records).unwrap());
            if self.rng.u8(..4) > 0 {
                return TaskOutput::Result { raw_size: 1, delivery: Delivery::Direct(bytes) };
            }
            self.executor(location.executor).results.insert(task.id, bytes);
            return TaskOutput::Result { raw_size: 1, delivery: Delivery::Indirect(location.clone()) };
        };
        let is_first_run = self.mapped.insert((
            shuffle,
            task.portion.partitions.start,
            task.portion.share.as_ref().map(|it| it.number),
        ));
        assert!(is_first_run || !self.is_calm, "a map task ran again though nothing was lost");
        let mut sections = vec![Vec::new(); reducers];
        for record in records {
            let reducer =
                if self.workload.is_random[&shuffle] { self.rng.usize(..reducers) } else { record as usize % reducers };
            sections[reducer].push(record);
        }
        let digest =
            if self.blind_digests { 0 } else { BuildHasherDefault::<DefaultHasher>::new().hash_one(&sections) };
        let occupied = (0..).zip(&sections).filter(|(_, it)| !it.is_empty()).map(|(reducer, _)| reducer).collect();
        let block = BlockSummary { size: 1, records: sections.concat().len() as u64, digest, occupied };
        let hot_keys = sections.iter().enumerate().filter_map(|(reducer, section)| {
            let hash = hash_of(*section.first()?);
            Some(HotKey { reducer, hash, records: section.iter().filter(|&&it| hash_of(it) == hash).count() as u64 })
        });
        let hot_keys = hot_keys.collect();
        self.executor(location.executor).outputs.insert(OutputId { shuffle, task: task.id }, sections);
        TaskOutput::Map(shuffle, MapStatus::new(location.clone(), task.id, block, hot_keys))
    }

    pub fn hand_over_next(&mut self, id: ExecutorId, keeper: Keeper, mut outputs: Vec<OutputId>) {
        let news = match outputs.pop() {
            _ if !self.executors[&id].is_reachable() => return,
            None => HandOverNews::Ended(Ok(())),
            Some(_) if std::mem::take(&mut self.next_upload_fails) => HandOverNews::Ended(Err("full".into())),
            Some(output) => {
                let delay = self.latency();
                self.after(delay, Happening::HandOverGoesOn(id, keeper.clone(), outputs));
                let Some(sections) = self.executors[&id].outputs.get(&output) else { return };
                self.kept.insert((keeper.clone(), output), sections.clone());
                HandOverNews::Kept(output)
            }
        };
        self.send_to_driver(id, ToDriver::HandOver(keeper, news));
    }
}

/// What a simulated executor needs of a plan.
impl Plan {
    fn last_rdd(&self) -> RddId {
        self.nodes[self.nodes.len() - 1].rdd
    }

    fn find(&self, rdd: RddId, partition: usize) -> (Place, Option<Persistence>) {
        let node = self.nodes.iter().position(|node| node.rdd == rdd).unwrap();
        (Place { node, partition }, self.nodes[node].persistence)
    }

    fn map_outputs(&self, shuffle: ShuffleId) -> &[Arc<MapStatus>] {
        &self.map_outputs[&shuffle]
    }
}
