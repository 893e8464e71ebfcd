//! The driver's one thread of control: it feeds the schedulers, and does what they decide.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use tokio::sync::mpsc;

use super::dag::{DagAction, DagEvent, DagScheduler, JobSubmitted};
use super::job_waiter::JobListener;
use super::result_getter::TaskResultGetter;
use super::task::{StatusUpdate, TaskFailure, TaskOutput};
use super::task_scheduler::{ExecutorLoss, TaskEnd, TaskScheduler};
use crate::backend::{ExecutorLink, SchedulerBackend};
use crate::block::{BlockId, ReadError};
use crate::error::{Error, Result};
use crate::ids::{ExecutorId, JobId, ShuffleId, TaskId};
use crate::net::ToExecutor;

/// Indirect results that are fetched at once.
const RESULT_FETCHERS: usize = 8;

pub(crate) enum Event {
    JobSubmitted(JobSubmitted, JobListener),
    JobCancelled(JobId),
    ShuffleDropped(ShuffleId),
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
    no_executors: Option<Error>,
}

impl EventLoop {
    fn new(backend: SchedulerBackend, events: Events) -> Self {
        let results = TaskResultGetter { blocks: Arc::clone(&backend.blocks), events };
        let (dag, tasks, listeners) = Default::default();
        Self { dag, tasks, backend, results, listeners, no_executors: None }
    }

    async fn run(mut self, mut receiver: mpsc::UnboundedReceiver<Event>) {
        let mut events = Vec::new();
        while receiver.recv_many(&mut events, 256).await > 0 {
            for event in events.drain(..) {
                if matches!(event, Event::Stop) {
                    return;
                }
                self.handle(event);
            }
            if self.tasks.has_pending_tasks() {
                for launch in self.tasks.resource_offers(self.backend.offers()) {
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
            Event::JobCancelled(job) => {
                self.tell_dag(DagEvent::JobCancelled(job, Error::Driver("the job was cancelled".into())));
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
                let jobs: Vec<_> = self.listeners.keys().copied().collect();
                jobs.into_iter().for_each(|job| self.tell_dag(DagEvent::JobCancelled(job, error.clone())));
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

    fn status_update(&mut self, executor: ExecutorId, StatusUpdate { task, outcome, failed_node }: StatusUpdate) {
        self.backend.free_slot(executor);
        let end = match outcome {
            Ok(TaskOutput::Map(status)) => TaskEnd::Mapped(status),
            Ok(TaskOutput::Direct(bytes)) => TaskEnd::Returned(bytes),
            Ok(TaskOutput::Indirect { location, block, size }) => {
                tracing::debug!(%task, size, "fetching an indirect result");
                return self.results.fetch(task, location, block);
            }
            Err(failure) => {
                tracing::debug!(%task, %executor, %failure, "task failed");
                TaskEnd::Failed { failure, node: failed_node }
            }
        };
        self.task_ended(task, end);
    }

    fn task_ended(&mut self, task: TaskId, end: TaskEnd) {
        if let Some(event) = self.tasks.task_ended(task, end) {
            self.tell_dag(event);
        }
    }

    fn tell_dag(&mut self, event: DagEvent) {
        for action in self.dag.handle(event) {
            match action {
                DagAction::Submit(set) => self.tasks.submit(set),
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
                DagAction::Finish(job, outcome) => {
                    if let Some(listener) = self.listeners.remove(&job) {
                        listener.finish(outcome);
                    }
                }
                DagAction::DropShuffle(shuffle) => self.backend.drop_shuffle(shuffle),
            }
        }
    }
}
