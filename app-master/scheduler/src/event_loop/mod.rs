//! Feeds the schedulers with events, and carries out what they decide. Like them, it is told the time.

mod environment;
mod leaving;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::Bytes;

pub use environment::{Environment, Request};

use crate::blocks::{BlockId, StorageLevel};
use crate::dag::{DagAction, DagEvent, DagScheduler, JobSubmitted, Round, Sizing};
use crate::departures::{Departures, Standing, WhyLeaving};
use crate::error::Error;
use crate::executors::{ExecutorLink, Executors};
use crate::ids::{ExecutorId, JobId, RddId, ShuffleId, TaskId, VariableId};
use crate::lineage::Node;
use crate::listener::JobListener;
use crate::messages::{ToDriver, ToExecutor};
use crate::settings::{ClusterSettings, Limits};
use crate::task::{Culprit, Delivery, ExecutorLoss, StatusUpdate, TaskFailure, TaskOutput, TaskSet};
use crate::tasks::{TaskAction, TaskEnd, TaskScheduler};
use crate::variables::{Variable, VariableKind};

pub enum Event {
    JobSubmitted(JobSubmitted, JobListener),
    RoundSubmitted(JobId, Round),
    JobCancelled(JobId),
    AllJobsCancelled,
    Persisted(RddId, Weak<Node>, StorageLevel),
    Unpersisted(RddId),
    ShuffleDropped(ShuffleId),
    VariableDropped(VariableId),
    ExecutorAdded(ExecutorId, ExecutorLink),
    StandingChanged(ExecutorId, Standing),
    /// Its connection has broken, or it has made another. Nothing is lost by that.
    ExecutorReachable(ExecutorId, bool),
    ExecutorLost(ExecutorId, ExecutorLoss),
    /// No executor will come, so the running jobs fail, and if that is `for_good` so do all later ones.
    NoExecutors {
        cause: String,
        for_good: bool,
    },
    FromExecutor(ExecutorId, ToDriver),
    ResultFetched {
        task: TaskId,
        executor: ExecutorId,
        bytes: Result<Bytes, String>,
    },
    Stop,
}

pub struct EventLoop<E> {
    pub(crate) dag: DagScheduler,
    pub(crate) tasks: TaskScheduler,
    departures: Departures,
    /// The latest executors to have gone, and what became of them.
    gone: VecDeque<(ExecutorId, String)>,
    executors: Executors,
    listeners: BTreeMap<JobId, JobListener>,
    /// The broadcasts and accumulators that some plan has named.
    variables: HashMap<VariableId, Weak<Variable>>,
    no_executors: Option<Error>,
    environment: E,
}

impl<E: Environment> EventLoop<E> {
    pub fn new(limits: Limits, settings: ClusterSettings, environment: E) -> Self {
        let (tasks, executors) =
            (TaskScheduler::new(settings.speculation), Executors::new(limits, settings.idle_timeout));
        let mut dag = DagScheduler::default();
        dag.sizing = Sizing::within(limits);
        let (departures, gone, listeners, variables, no_executors) = Default::default();
        Self { dag, tasks, departures, gone, executors, listeners, variables, no_executors, environment }
    }

    /// When to [`dispatch`](Self::dispatch) again, if no event comes first.
    pub fn next_deadline(&self) -> Option<Instant> {
        let spare = self.executors.spare().map(|(due, _)| due);
        [self.tasks.next_deadline(), self.executors.next_recall(), spare].into_iter().flatten().min()
    }

    /// Acts on all the events since the last call: lets executors go, and fills the slots of the rest.
    pub fn dispatch(&mut self, now: Instant) {
        for action in self.tasks.take_actions(now) {
            match action {
                TaskAction::Kill(executor, task) => self.executors.send(executor, ToExecutor::Kill(task)),
                TaskAction::Exclude(executor) => self.start_leaving(executor, WhyLeaving::Excluded, now),
                TaskAction::AvoidNodes(nodes) => self.environment.request(Request::AvoidNodes(nodes)),
            }
        }
        self.executors.backlog = self.tasks.backlog();
        self.environment.set_backlog(self.tasks.backlog());
        self.see_off_executors(now);
        self.executors.recall_overdue(now);
        if self.tasks.has_pending_tasks() {
            for launch in self.tasks.resource_offers(self.executors.offers(), now) {
                let (task, on) = (&launch.task, launch.executor);
                self.environment
                    .record(|ledger, now| ledger.task_started(task.id, task.set.stage, &task.portion, on, now));
                self.executors.launch(launch, now);
            }
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::JobSubmitted(job, listener) => match &self.no_executors {
                Some(error) => listener.finish(Err(error.clone())),
                None => {
                    self.environment.record(|ledger, now| ledger.job_started(job.job, job.site, now));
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
                self.executors.drop_broadcast(variable);
            }
            Event::ShuffleDropped(shuffle) => {
                self.environment.record(|ledger, _| ledger.shuffle_dropped(shuffle));
                self.tell_dag(DagEvent::ShuffleDropped(shuffle));
            }
            Event::ExecutorAdded(executor, link) => {
                self.departures.moves().for_each(|(gone, keeper)| (link.send)(ToExecutor::Moved(gone, keeper.clone())));
                (link.send)(ToExecutor::Gone(self.gone.iter().map(|(gone, _)| *gone).collect()));
                self.executors.add(executor, link, now);
            }
            Event::StandingChanged(executor, standing) => self.standing_changed(executor, standing, now),
            Event::ExecutorReachable(executor, reachable) => self.executors.set_reachable(executor, reachable),
            Event::ExecutorLost(executor, loss) => {
                tracing::warn!("{}", loss.cause);
                self.lose_executor(executor, &loss);
            }
            Event::NoExecutors { cause, for_good } => {
                let error = Error::Driver(cause);
                self.no_executors = for_good.then(|| error.clone());
                self.fail_all_jobs(&error);
            }
            // What an executor said before it was given up on may still be on its way.
            Event::FromExecutor(executor, _) if !self.executors.has(executor) => {}
            Event::FromExecutor(executor, ToDriver::Status(updates)) => {
                self.executors.free_slots(executor, &updates, now);
                self.departures.look_again(executor);
                updates.into_iter().for_each(|update| self.status_update(executor, update));
            }
            Event::FromExecutor(executor, ToDriver::HandOver(keeper, news)) => self.handed_over(executor, keeper, news),
            Event::ResultFetched { task, executor, bytes } => {
                self.executors.send(executor, ToExecutor::DropBlock(BlockId::Result(task)));
                let excused = self.departures.is_leaving(executor) || self.dag.excused.contains(&executor);
                let failure = |error| if excused { TaskFailure::Killed } else { TaskFailure::Error(error) };
                let lost = |error| TaskEnd::Failed { failure: failure(error), culprit: Culprit::default() };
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
                self.environment.watch_variable(variable);
                Arc::downgrade(variable)
            });
        }
        self.tasks.submit(set);
    }

    fn status_update(&mut self, executor: ExecutorId, update: StatusUpdate) {
        let StatusUpdate { task, outcome, run_time, culprit, contributions, cache_news, metrics } = update;
        self.environment.record(|ledger, now| ledger.task_ended(task, outcome.as_ref().err(), metrics, run_time, now));
        if outcome.is_ok() {
            self.tasks.task_took(task, run_time);
        }
        for contribution in contributions {
            let variable = self.variables.get(&contribution.accumulator).and_then(Weak::upgrade);
            if let Some(VariableKind::Accumulator(contributions)) = variable.as_deref().map(|variable| &variable.kind) {
                contributions.record(task, contribution);
            }
        }
        if let Some((location, news)) = cache_news.filter(|_| self.executors.has(executor)) {
            self.tell_dag(DagEvent::CacheChanged(location, news));
        }
        if let (Ok(TaskOutput::Result { raw_size, .. }), Some((set, portion))) = (&outcome, self.tasks.running(task)) {
            self.tell_dag(DagEvent::ResultAnnounced { set, portion, size: *raw_size });
        }
        let wanted = self.tasks.running(task).is_some();
        match outcome {
            Ok(TaskOutput::Map(_, status)) if wanted => self.task_ended(task, TaskEnd::Mapped(status)),
            Ok(TaskOutput::Map(shuffle, _)) => {
                self.executors.send(executor, ToExecutor::DropBlock(BlockId::MapOutput(shuffle, task)));
            }
            Ok(TaskOutput::Result { delivery, .. }) => match delivery {
                Delivery::Direct(bytes) => self.task_ended(task, TaskEnd::Returned(bytes)),
                Delivery::Indirect(location) if wanted => self.environment.fetch_result(task, location),
                Delivery::Indirect(_) => self.executors.send(executor, ToExecutor::DropBlock(BlockId::Result(task))),
            },
            Err(failure) => {
                tracing::debug!(%task, %executor, %failure, "task failed");
                let failure = match failure {
                    TaskFailure::FetchFailed { executor, .. } if wanted && self.has_moved_since(executor, task) => {
                        TaskFailure::Killed
                    }
                    TaskFailure::FetchFailed { executor, cause } => {
                        TaskFailure::FetchFailed { executor, cause: self.fate_of(executor).unwrap_or(cause) }
                    }
                    failure => failure,
                };
                self.task_ended(task, TaskEnd::Failed { failure, culprit });
            }
        }
    }

    fn task_ended(&mut self, task: TaskId, end: TaskEnd) {
        if let Some(event) = self.tasks.task_ended(task, end) {
            self.tell_dag(event);
        }
    }

    fn tell_dag(&mut self, event: DagEvent) {
        let actions = self.dag.handle(event);
        self.dag.news.drain(..).for_each(|news| self.environment.record(|ledger, now| ledger.hear(news, now)));
        for action in actions {
            match action {
                DagAction::Submit(set) => self.submit(set),
                DagAction::Retire(set) => self.tasks.retire(set),
                DagAction::Skip(set, portion) => self.tasks.skip(set, portion),
                DagAction::Close(set) => {
                    for (executor, task) in self.tasks.close(set) {
                        self.executors.send(executor, ToExecutor::Kill(task));
                    }
                    self.executors.drop_plan(set);
                }
                DagAction::Deliver(job, portion, result) => {
                    if let Some(listener) = self.listeners.get_mut(&job) {
                        listener.deliver(portion, result);
                    }
                }
                DagAction::EndRound(job) => {
                    self.environment.clear_terminal();
                    self.listeners.entry(job).and_modify(JobListener::end_round);
                }
                DagAction::Finish(job, outcome) => {
                    self.environment.record(|ledger, now| ledger.job_ended(job, &outcome, now));
                    self.environment.clear_terminal();
                    if let Some(listener) = self.listeners.remove(&job) {
                        listener.finish(outcome);
                    }
                }
                DagAction::DropShuffle(shuffle) => {
                    self.executors.send_to_all(|| ToExecutor::DropShuffle(shuffle));
                    self.delete_kept(shuffle);
                }
                DagAction::DropCache(cache) => self.executors.send_to_all(|| ToExecutor::DropCache(cache)),
            }
        }
    }
}
