//! The driver's one thread of control: it feeds the schedulers, and does what they decide.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::dag::{DagAction, DagEvent, DagScheduler};
use super::job::{JobSubmitted, Round};
use super::job_waiter::JobListener;
use super::result_getter::TaskResultGetter;
use super::task::{Delivery, StatusUpdate, TaskFailure, TaskOutput, TaskSet};
use super::task_scheduler::{ExecutorLoss, TaskEnd, TaskScheduler};
use crate::backend::{ExecutorLink, SchedulerBackend};
use crate::block::{BlockId, ReadError};
use crate::error::{Error, Result};
use crate::ids::{ExecutorId, JobId, RddId, ShuffleId, TaskId, VariableId};
use crate::net::ToExecutor;
use crate::plan::Node;
use crate::rdd::StorageLevel;
use crate::shared::{Variable, VariableKind};

/// Indirect results that are fetched at once.
const RESULT_FETCHERS: usize = 8;

pub(crate) enum Event {
    JobSubmitted(JobSubmitted, JobListener),
    RoundSubmitted(JobId, Round),
    JobCancelled(JobId),
    AllJobsCancelled,
    Persisted(RddId, Weak<Node>, StorageLevel),
    Unpersisted(RddId),
    ShuffleDropped(ShuffleId),
    VariableDropped(VariableId),
    ExecutorAdded(ExecutorId, ExecutorLink),
    /// It gets no more tasks. `ExecutorLost` follows once the cause is known.
    ExecutorDisconnected(ExecutorId),
    ExecutorLost(ExecutorId, ExecutorLoss),
    /// No executor will ever come, so every job fails with this message.
    NoExecutors(String),
    Status(ExecutorId, StatusUpdate),
    ResultFetched {
        task: TaskId,
        executor: ExecutorId,
        bytes: Result<Bytes, ReadError>,
    },
    Stop,
}

#[derive(Clone)]
pub(crate) struct Events(mpsc::UnboundedSender<Event>);

impl Events {
    /// Once the loop has stopped, events are dropped, which a job's waiter notices.
    pub fn send(&self, event: Event) {
        _ = self.0.send(event);
    }
}

/// A running event loop. Dropping it stops the loop and its backend.
pub(crate) struct Driver {
    pub events: Events,
    thread: Option<JoinHandle<()>>,
}

impl Driver {
    /// `backend` is called inside the loop's own runtime, where it may spawn tasks.
    pub fn start(backend: impl FnOnce(&Events) -> io::Result<SchedulerBackend>) -> Result<Self> {
        let start = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = Background(Some(runtime.enable_all().max_blocking_threads(RESULT_FETCHERS).build()?));
            let (sender, receiver) = mpsc::unbounded_channel();
            let events = Events(sender);
            let event_loop = {
                let _inside = runtime.0.as_ref().map(|runtime| runtime.enter());
                EventLoop::new(backend(&events)?, events.clone())
            };
            let run = move || runtime.run(event_loop.run(receiver));
            let thread = thread::Builder::new().name("stokehold-driver".into()).spawn(run)?;
            Ok(Self { events, thread: Some(thread) })
        };
        start().map_err(|error: io::Error| Error::Driver(format!("cannot start the driver: {error}")))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.events.send(Event::Stop);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A runtime whose drop never blocks, and so is allowed inside the user's own runtime.
struct Background(Option<tokio::runtime::Runtime>);

impl Background {
    fn run(self, work: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = &self.0 {
            // As a task, it is woken by the connections' tasks without a trip through the kernel.
            _ = runtime.block_on(runtime.spawn(work));
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

struct EventLoop {
    dag: DagScheduler,
    tasks: TaskScheduler,
    backend: SchedulerBackend,
    results: TaskResultGetter,
    listeners: HashMap<JobId, JobListener>,
    /// The broadcasts and accumulators that some plan has named.
    variables: HashMap<VariableId, Weak<Variable>>,
    no_executors: Option<Error>,
    events: Events,
}

impl EventLoop {
    fn new(backend: SchedulerBackend, events: Events) -> Self {
        let results = TaskResultGetter { blocks: Arc::clone(&backend.blocks), events: events.clone() };
        let (dag, tasks, listeners, variables) = Default::default();
        Self { dag, tasks, backend, results, listeners, variables, no_executors: None, events }
    }

    async fn run(mut self, mut receiver: mpsc::UnboundedReceiver<Event>) {
        let mut events = Vec::new();
        loop {
            // The loop holds a sender itself, so this returns only with events.
            let received = receiver.recv_many(&mut events, 256);
            match self.tasks.next_deadline() {
                Some(deadline) => _ = tokio::time::timeout_at(deadline.into(), received).await,
                None => _ = received.await,
            }
            for event in events.drain(..) {
                if matches!(event, Event::Stop) {
                    return;
                }
                self.handle(event);
            }
            if self.tasks.has_pending_tasks() {
                for launch in self.tasks.resource_offers(self.backend.offers(), Instant::now()) {
                    self.backend.launch(launch);
                }
            }
            self.backend.set_backlog(self.tasks.backlog());
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::JobSubmitted(job, listener) => match &self.no_executors {
                Some(error) => listener.finish(Err(error.clone())),
                None => {
                    self.listeners.insert(job.job, listener);
                    self.tell_dag(DagEvent::JobSubmitted(job));
                }
            },
            Event::RoundSubmitted(job, round) => self.tell_dag(DagEvent::RoundSubmitted(job, round)),
            Event::JobCancelled(job) => self.tell_dag(DagEvent::JobCancelled(job, Error::Cancelled)),
            Event::AllJobsCancelled => self.fail_all_jobs(&Error::Cancelled),
            Event::Persisted(rdd, node, level) => self.tell_dag(DagEvent::Persisted(rdd, node, level)),
            Event::Unpersisted(rdd) => self.tell_dag(DagEvent::Unpersisted(rdd)),
            Event::VariableDropped(variable) => {
                self.variables.remove(&variable);
                self.backend.drop_broadcast(variable);
            }
            Event::ShuffleDropped(shuffle) => self.tell_dag(DagEvent::ShuffleDropped(shuffle)),
            Event::ExecutorAdded(executor, link) => self.backend.add_executor(executor, link),
            Event::ExecutorDisconnected(executor) => self.backend.remove_executor(executor),
            Event::ExecutorLost(executor, loss) => {
                tracing::warn!("{}", loss.cause);
                self.backend.remove_executor(executor);
                self.tasks.executor_lost(executor, &loss).into_iter().for_each(|event| self.tell_dag(event));
            }
            Event::NoExecutors(cause) => {
                let error = self.no_executors.insert(Error::Driver(cause)).clone();
                self.fail_all_jobs(&error);
            }
            Event::Status(executor, update) => self.status_update(executor, update),
            Event::ResultFetched { task, executor, bytes } => {
                self.backend.send(executor, ToExecutor::DropBlock(BlockId::Result(task)));
                let lost = |error| TaskEnd::Failed { failure: TaskFailure::Error(format!("{error}")), node: None };
                self.task_ended(task, bytes.map_or_else(lost, TaskEnd::Returned));
            }
            Event::Stop => {}
        }
    }

    fn fail_all_jobs(&mut self, error: &Error) {
        let jobs: Vec<_> = self.listeners.keys().copied().collect();
        jobs.into_iter().for_each(|job| self.tell_dag(DagEvent::JobCancelled(job, error.clone())));
    }

    fn submit(&mut self, set: TaskSet) {
        for variable in &set.plan.variables {
            self.variables.entry(variable.id).or_insert_with(|| {
                let (events, id) = (self.events.clone(), variable.id);
                variable.on_drop(move || events.send(Event::VariableDropped(id)));
                Arc::downgrade(variable)
            });
        }
        self.tasks.submit(set);
    }

    fn status_update(&mut self, executor: ExecutorId, update: StatusUpdate) {
        let StatusUpdate { task, outcome, failed_node, contributions, cache_news } = update;
        self.backend.free_slot(executor);
        for contribution in contributions {
            let variable = self.variables.get(&contribution.accumulator).and_then(Weak::upgrade);
            if let Some(VariableKind::Accumulator(ledger)) = variable.as_deref().map(|variable| &variable.kind) {
                ledger.record(task, contribution);
            }
        }
        if let Some((location, news)) = cache_news.filter(|_| self.backend.has_executor(executor)) {
            self.tell_dag(DagEvent::CacheChanged(location, news));
        }
        if let (Ok(TaskOutput::Result { raw_size, .. }), Some((set, partition))) = (&outcome, self.tasks.running(task))
        {
            self.tell_dag(DagEvent::ResultAnnounced { set, partition, size: *raw_size });
        }
        let wanted = self.tasks.running(task).is_some();
        match outcome {
            Ok(TaskOutput::Map(_, status)) if wanted => self.task_ended(task, TaskEnd::Mapped(status)),
            Ok(TaskOutput::Map(shuffle, _)) => {
                self.backend.send(executor, ToExecutor::DropBlock(BlockId::MapOutput(shuffle, task)));
            }
            Ok(TaskOutput::Result { delivery, .. }) => match delivery {
                Delivery::Direct(bytes) => self.task_ended(task, TaskEnd::Returned(bytes)),
                Delivery::Indirect(location) if wanted => self.results.fetch(task, location),
                Delivery::Indirect(_) => self.backend.send(executor, ToExecutor::DropBlock(BlockId::Result(task))),
            },
            Err(failure) => {
                tracing::debug!(%task, %executor, %failure, "task failed");
                self.task_ended(task, TaskEnd::Failed { failure, node: failed_node });
            }
        }
    }

    fn task_ended(&mut self, task: TaskId, end: TaskEnd) {
        if let Some(event) = self.tasks.task_ended(task, end) {
            self.tell_dag(event);
        }
    }

    fn tell_dag(&mut self, event: DagEvent) {
        for action in self.dag.handle(event) {
            match action {
                DagAction::Submit(set) => self.submit(set),
                DagAction::Retire(set) => self.tasks.retire(set),
                DagAction::Skip(set, partition) => self.tasks.skip(set, partition),
                DagAction::Close(set) => {
                    for (executor, task) in self.tasks.close(set) {
                        self.backend.send(executor, ToExecutor::Kill(task));
                    }
                    self.backend.drop_plan(set);
                }
                DagAction::Deliver(job, partition, result) => {
                    if let Some(listener) = self.listeners.get_mut(&job) {
                        listener.deliver(partition, result);
                    }
                }
                DagAction::EndRound(job) => _ = self.listeners.entry(job).and_modify(JobListener::end_round),
                DagAction::Finish(job, outcome) => {
                    if let Some(listener) = self.listeners.remove(&job) {
                        listener.finish(outcome);
                    }
                }
                DagAction::DropShuffle(shuffle) => self.backend.send_to_all(|| ToExecutor::DropShuffle(shuffle)),
                DagAction::DropCache(cache) => self.backend.send_to_all(|| ToExecutor::DropCache(cache)),
            }
        }
    }
}
