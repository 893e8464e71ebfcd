//! The whole event loop on a clock of the test's, with all that they send caught.

use std::sync::mpsc;

use stokehold_protocol::{AppId, ContainerId};

use super::*;
use crate::blocks::Keeper;
use crate::departures::Standing;
use crate::event_loop::{Environment, Event, EventLoop, Request};
use crate::executors::ExecutorLink;
use crate::ledger::Ledger;
use crate::listener::{JobListener, Update};
use crate::messages::{ToDriver, ToExecutor};
use crate::settings::{ClusterSettings, Limits};
use crate::task::{Delivery, StatusUpdate, TaskDescription, TaskOutput};
use crate::variables::Variable;

pub enum Sent {
    To(ExecutorId, ToExecutor),
    Request(Request),
    FetchResult(TaskId, ExecutorId),
}

pub struct Outbox(mpsc::Sender<Sent>, std::cell::RefCell<Ledger>);

impl Environment for Outbox {
    fn request(&self, request: Request) {
        _ = self.0.send(Sent::Request(request));
    }

    fn fetch_result(&self, task: TaskId, location: BlockLocation) {
        _ = self.0.send(Sent::FetchResult(task, location.executor));
    }

    fn record(&self, change: impl FnOnce(&mut Ledger, jiff::Timestamp)) {
        change(&mut self.1.borrow_mut(), jiff::Timestamp::now());
    }

    fn set_backlog(&self, _: usize) {}
    fn write_off(&self, _: ExecutorId) {}
    fn watch_variable(&self, _: &Variable) {}
    fn clear_terminal(&self) {}
}

pub struct Wired {
    pub event_loop: EventLoop<Outbox>,
    pub now: Instant,
    pub sent: mpsc::Receiver<Sent>,
    outbox: mpsc::Sender<Sent>,
    jobs: u64,
}

pub fn keeper(node: NodeId) -> Keeper {
    Keeper { address: format!("n{node}:1").into(), key: [0; 32] }
}

impl Wired {
    pub fn new(limits: Limits, settings: ClusterSettings) -> Self {
        let (outbox, sent) = mpsc::channel();
        let ledger = Ledger::new(ContainerId { app: AppId(0), attempt: 0, index: 0 });
        Self {
            event_loop: EventLoop::new(limits, settings, Outbox(outbox.clone(), ledger.into())),
            now: Instant::now(),
            sent,
            outbox,
            jobs: 0,
        }
    }

    pub fn tell(&mut self, event: Event) {
        self.event_loop.handle(event, self.now);
        self.event_loop.dispatch(self.now);
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
        self.event_loop.dispatch(self.now);
    }

    pub fn add_executor(&mut self, host: Host, slots: usize) {
        self.link(host, slots);
        self.tell(Event::StandingChanged(
            host.executor,
            Standing { keepers: vec![keeper(host.node)], has_notice: false },
        ));
    }

    pub fn link(&mut self, Host { executor, node }: Host, slots: usize) {
        let outbox = self.outbox.clone();
        let send = Box::new(move |message| _ = outbox.send(Sent::To(executor, message)));
        self.tell(Event::ExecutorAdded(executor, ExecutorLink { slots, node, send }));
    }

    pub fn submit(&mut self, rdd: &Arc<Node>) -> (JobId, mpsc::Receiver<Update>) {
        let (job, (listener, updates)) = (JobId(self.jobs), JobListener::channel());
        self.jobs += 1;
        let (partitions, site) = (0..rdd.resolve().unwrap(), CallSite::caller("action"));
        self.tell(Event::JobSubmitted(
            JobSubmitted { job, rdd: Arc::clone(rdd), site, max_result_size: u64::MAX },
            listener,
        ));
        self.tell(Event::RoundSubmitted(job, Round { partitions, consumer: code().blind(), last: true }));
        (job, updates)
    }

    /// The tasks that have been launched since the last call, and all else that has been sent.
    pub fn take(&mut self) -> (Vec<(ExecutorId, TaskDescription)>, Vec<Sent>) {
        let (mut launches, mut rest) = (Vec::new(), Vec::new());
        for sent in self.sent.try_iter() {
            match sent {
                Sent::To(executor, ToExecutor::Launch(task)) => launches.push((executor, task)),
                Sent::To(_, ToExecutor::Plan(..) | ToExecutor::DropPlan(_) | ToExecutor::Gone(_)) => {}
                other => rest.push(other),
            }
        }
        (launches, rest)
    }

    pub fn report(&mut self, executor: ExecutorId, task: TaskId, outcome: TaskResult<TaskOutput>, run_time: Duration) {
        let update = StatusUpdate { outcome, run_time, ..StatusUpdate::unstarted(task) };
        self.tell(Event::FromExecutor(executor, ToDriver::Status(vec![update])));
    }

    pub fn succeed(&mut self, (executor, task): &(ExecutorId, TaskDescription), run_time: Duration) {
        let output = match task.kind {
            TaskKind::Result(_) => TaskOutput::Result { raw_size: 0, delivery: Delivery::Direct(Bytes::new()) },
            TaskKind::ShuffleMap(map) => {
                let location = BlockLocation { executor: *executor, address: None };
                let block =
                    BlockSummary { size: 100, records: 1, digest: 0, occupied: (0..map.reducers as u32).collect() };
                TaskOutput::Map(map.shuffle, MapStatus::new(location, task.id, block, Vec::new()))
            }
        };
        self.report(*executor, task.id, Ok(output), run_time);
    }
}
