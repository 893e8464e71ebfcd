//! Both schedulers wired together as the event loop wires them, with the test playing the executors.
//!
//! The tests named `scenario_NN` are the situations in which Spark's scheduler is the reference.

mod caching;
mod exclusion;
mod leaving;
mod pace;
mod recovery;
mod rounds;
mod simulation;
mod stages;
mod tasks;
mod wired;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::blocks::BlockLocation;
use crate::dag::{DagAction, DagEvent, DagScheduler, JobSubmitted, Round};
use crate::error::Error;
use crate::ids::{CacheId, ExecutorId, JobId, NodeId, TaskId};
use crate::lineage::{CallSite, Dependency, Node, Partitions, Shipped, Shuffle};
use crate::map_status::{BlockSummary, MapStatus};
use crate::task::{Culprit, ExecutorLoss, TaskFailure, TaskKind};
use crate::tasks::{Host, Launch, TaskAction, TaskEnd, TaskScheduler, WorkerOffer};

type TaskResult<T> = Result<T, TaskFailure>;

const A: ExecutorId = ExecutorId(1);
const B: ExecutorId = ExecutorId(2);
const C: ExecutorId = ExecutorId(3);

/// Executors 1, 11, 21 and so on share a node.
fn host(executor: ExecutorId) -> Host {
    Host { executor, node: NodeId(executor.0 % 10) }
}

fn code() -> Shipped {
    Shipped::default()
}

fn source(partitions: usize) -> Arc<Node> {
    Node::new(CallSite::caller("source"), Ok(code()), Vec::new(), Partitions::Fixed(partitions))
}

fn shuffled(parent: &Arc<Node>, partitions: usize) -> Arc<Node> {
    let dependency = Dependency { parent: Arc::clone(parent), shuffle: Some(Shuffle::new(Ok(code()), |_| {})) };
    Node::new(CallSite::caller("shuffle"), Ok(code()), vec![dependency], Partitions::Fixed(partitions))
}

fn zipped(parents: &[&Arc<Node>]) -> Arc<Node> {
    let parents = parents.iter().map(|parent| Dependency { parent: Arc::clone(parent), shuffle: None });
    Node::new(CallSite::caller("zip"), Ok(code()), parents.collect(), Partitions::Inherited)
}

#[derive(Default)]
struct Rig {
    dag: DagScheduler,
    tasks: TaskScheduler,
    jobs: u64,
    /// The task whose result each partition of each job holds.
    results: BTreeMap<(JobId, usize), TaskId>,
    ended: BTreeMap<JobId, Result<(), Error>>,
    rounds_ended: usize,
    killed: Vec<TaskId>,
    dropped_caches: Vec<CacheId>,
    start: Option<Instant>,
    elapsed: Duration,
}

impl Rig {
    fn submit(&mut self, rdd: &Arc<Node>) -> JobId {
        let job = self.open(rdd);
        self.tell(DagEvent::RoundSubmitted(
            job,
            Round { partitions: 0..rdd.partition_count(), consumer: code(), last: true },
        ));
        job
    }

    fn round(&mut self, job: JobId, partitions: Range<usize>) {
        self.tell(DagEvent::RoundSubmitted(job, Round { partitions, consumer: code(), last: false }));
    }

    fn open(&mut self, rdd: &Arc<Node>) -> JobId {
        let job = JobId(self.jobs);
        self.jobs += 1;
        rdd.resolve().unwrap();
        let site = CallSite::caller("action");
        self.tell(DagEvent::JobSubmitted(JobSubmitted { job, rdd: Arc::clone(rdd), site, max_result_size: 1000 }));
        job
    }

    fn cancel(&mut self, job: JobId) {
        self.tell(DagEvent::JobCancelled(job, Error::Cancelled));
    }

    fn tell(&mut self, event: DagEvent) {
        for action in self.dag.handle(event) {
            match action {
                DagAction::Submit(set) => self.tasks.submit(set),
                DagAction::Retire(set) => self.tasks.retire(set),
                DagAction::Skip(set, partition) => self.tasks.skip(set, partition),
                DagAction::Close(set) => self.killed.extend(self.tasks.close(set).iter().map(|(_, task)| task)),
                DagAction::Deliver(job, partition, result) => _ = self.results.insert((job, partition), result.task),
                DagAction::Finish(job, outcome) => assert!(self.ended.insert(job, outcome).is_none()),
                DagAction::EndRound(_) => self.rounds_ended += 1,
                DagAction::DropCache(cache) => self.dropped_caches.push(cache),
                DagAction::DropShuffle(_) => {}
            }
        }
    }

    fn offer(&mut self, slots: &[(ExecutorId, usize)]) -> Vec<Launch> {
        let offers = slots.iter().map(|&(executor, slots)| WorkerOffer {
            host: host(executor),
            slots,
            tasks: 0,
            may_queue: false,
        });
        let now = self.now();
        self.tasks.resource_offers(offers.collect(), now)
    }

    fn now(&mut self) -> Instant {
        *self.start.get_or_insert_with(Instant::now) + self.elapsed
    }

    fn actions(&mut self) -> Vec<TaskAction> {
        let now = self.now();
        self.tasks.take_actions(now)
    }

    /// Offers ample room on these executors, and expects exactly `N` tasks.
    #[track_caller]
    fn launch<const N: usize>(&mut self, executors: &[ExecutorId]) -> [Launch; N] {
        let launches = self.offer(&executors.iter().map(|&executor| (executor, 100)).collect::<Vec<_>>());
        assert_eq!(launches.len(), N);
        launches.try_into().ok().unwrap()
    }

    #[track_caller]
    fn run<const N: usize>(&mut self, executors: &[ExecutorId]) -> [usize; N] {
        self.launch(executors).map(|launch| {
            self.succeed(&launch);
            launch.task.portion.partitions.start
        })
    }

    fn end(&mut self, launch: &Launch, end: TaskEnd) {
        if let Some(event) = self.tasks.task_ended(launch.task.id, end) {
            self.tell(event);
        }
    }

    fn succeed(&mut self, launch: &Launch) {
        self.succeed_with_digest(launch, 0);
    }

    fn succeed_with_digest(&mut self, launch: &Launch, digest: u64) {
        let end = match launch.task.kind {
            TaskKind::Result(_) => TaskEnd::Returned(Bytes::new()),
            TaskKind::ShuffleMap(map) => {
                let location = BlockLocation { executor: launch.executor, address: None };
                let block =
                    BlockSummary { size: 100, records: 1, digest, occupied: (0..map.reducers as u32).collect() };
                TaskEnd::Mapped(MapStatus::new(location, launch.task.id, block, Vec::new()))
            }
        };
        self.end(launch, end);
    }

    fn fail(&mut self, launch: &Launch, failure: TaskFailure) {
        self.end(launch, TaskEnd::Failed { failure, culprit: Culprit::default() });
    }

    fn fail_to_fetch(&mut self, launch: &Launch, executor: ExecutorId) {
        self.fail(launch, TaskFailure::FetchFailed { executor, cause: "refused".into() });
    }

    fn lose(&mut self, executor: ExecutorId, counts: bool) {
        for event in self.tasks.executor_lost(executor, &ExecutorLoss { cause: "killed for memory".into(), counts }) {
            self.tell(event);
        }
    }

    #[track_caller]
    fn assert_all_succeeded(&self) {
        assert_eq!(self.ended.values().filter(|outcome| outcome.is_ok()).count() as u64, self.jobs);
        self.assert_idle();
    }

    #[track_caller]
    fn assert_failed(&self, job: JobId, message: &str) {
        let error = self.ended[&job].as_ref().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }

    #[track_caller]
    fn assert_idle(&self) {
        assert!(self.dag.is_idle() && self.tasks.backlog() == 0);
    }
}
