//! The clock and the user, and what must hold.

use std::collections::BTreeSet;
use std::sync::mpsc;

use fastrand::Rng;
use stokehold_protocol::{ExecutorGroup, ExitCause, Grant, Wish};

use super::executor::Executor;
use super::faults::{FAULTS, Fault, HARMLESS};
use super::manager::{Manager, container};
use super::network::Direction;
use super::workload::{Records, Workload};
use super::*;
use crate::allocation::Allocation;
use crate::blocks::{Keeper, OutputId, StorageLevel};
use crate::dag::Sizing;
use crate::event_loop::{Event, Request};
use crate::ids::{RddId, ShuffleId};
use crate::listener::Update;
use crate::messages::ToDriver;
use crate::settings::{ClusterSettings, Limits};
use crate::tests::wired::{Sent, Wired};

pub const NODES: u64 = 3;
/// How long an executor may be silent.
pub const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_STEPS: u64 = 100_000;

pub enum Happening {
    AtDriver(Event),
    Frame {
        id: ExecutorId,
        connection: u32,
        direction: Direction,
        bytes: Vec<u8>,
    },
    /// Or with `true`, it tries its fetch again.
    TaskEnds(ExecutorId, TaskId, bool),
    HandOverGoesOn(ExecutorId, Keeper, Vec<OutputId>),
    WishArrives(Wish),
    ReplyArrives(u64, Option<Grant>),
    Starts(ExecutorId),
    Dials(ExecutorId),
    Dies(ExecutorId, ExitCause),
    ExitNoted(ExecutorId, ExitCause),
    GivenUp(ExecutorId),
    JobStarts,
}

pub struct World {
    pub rng: Rng,
    pub driver: Wired,
    pub allocation: Allocation,
    pub manager: Manager,
    pub workload: Workload,
    pub executors: BTreeMap<ExecutorId, Executor>,
    pub kept: BTreeMap<(Keeper, OutputId), Vec<Records>>,
    pub jobs: BTreeMap<JobId, (RddId, mpsc::Receiver<Update>)>,
    pub cancelled: Vec<JobId>,
    pub task_micros: u64,
    pub next_task_fails: bool,
    pub next_upload_fails: bool,
    pub blind_digests: bool,
    /// Executors only leave in good order, and nothing is cached or copied.
    pub is_calm: bool,
    pub harm: u32,
    pub mapped: BTreeSet<(ShuffleId, usize, Option<usize>)>,
    /// The output that each task with a fetch failure had asked for.
    pub unfetched: BTreeMap<TaskId, (ExecutorId, OutputId)>,
    pub limits: Limits,
    /// Each strikes after that many steps.
    faults: BTreeMap<u64, Fault>,
    jobs_left: usize,
    start: Instant,
    schedule: BTreeMap<(Duration, u64), Happening>,
    scheduled: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let limits = Limits { min: rng.u32(..3), max: Some(rng.u32(2..6)), slots_per_executor: rng.usize(1..3) };
        let kinds = &FAULTS[..rng.choice([HARMLESS, 9, 16, 18, 18, 19]).unwrap()];
        let faults = (0..rng.u8(..12)).map(|_| (rng.u64(5..250), *rng.choice(kinds).unwrap())).collect();
        let idle_timeout = Duration::from_millis(rng.choice([20, 200, 10_000]).unwrap());
        let settings =
            ClusterSettings { speculation: kinds.len() > HARMLESS && rng.bool(), idle_timeout, timeout: TIMEOUT };
        let (mut driver, workload) = (Wired::new(limits, settings), Workload::new(&mut rng));
        if rng.bool() {
            driver.event_loop.dag.sizing =
                Sizing { least_tasks: rng.usize(1..4), bundle_bytes: 6, least_share_records: 1 };
        }
        for rdd in workload.rdds.iter().filter(|_| kinds.len() > HARMLESS && rng.u8(..4) == 0) {
            driver.tell(Event::Persisted(rdd.id, Arc::downgrade(rdd), StorageLevel::Memory));
        }
        let (executors, kept, jobs, cancelled, mapped, unfetched, schedule) = Default::default();
        let (next_task_fails, next_upload_fails, blind_digests, harm, manager, scheduled) = Default::default();
        let (task_micros, jobs_left) = (rng.choice([200, 5_000, 50_000]).unwrap(), rng.usize(1..5));
        let (is_calm, start) = (kinds.len() == HARMLESS, driver.now);
        Self {
            rng,
            driver,
            allocation: Allocation::new(limits, ExecutorGroup::default(), settings.start_timeout()),
            manager,
            workload,
            executors,
            kept,
            jobs,
            cancelled,
            task_micros,
            next_task_fails,
            next_upload_fails,
            blind_digests,
            is_calm,
            harm,
            mapped,
            unfetched,
            limits,
            faults,
            jobs_left,
            start,
            schedule,
            scheduled,
        }
    }

    pub fn executor(&mut self, id: ExecutorId) -> &mut Executor {
        self.executors.get_mut(&id).unwrap()
    }

    pub fn now(&self) -> Duration {
        self.driver.now - self.start
    }

    pub fn at(&mut self, time: Duration, happening: Happening) {
        self.scheduled += 1;
        self.schedule.insert((time, self.scheduled), happening);
    }

    pub fn after(&mut self, delay: Duration, happening: Happening) {
        self.at(self.now() + delay, happening);
    }

    pub fn latency(&mut self) -> Duration {
        let most = if self.rng.u8(..20) == 0 { 200_000 } else { 1000 };
        Duration::from_micros(self.rng.u64(1..most))
    }

    /// Returns how many things happened, and how long that took.
    pub fn run(mut self) -> (u64, Duration) {
        for _ in 0..self.rng.usize(1..=self.jobs_left) {
            self.start_job_soon();
        }
        self.run_until_quiet();
        assert!(self.jobs.is_empty() && self.jobs_left == 0, "a job hangs");
        self.faults.clear();
        let rdds = self.workload.rdds.iter().map(|rdd| Event::Unpersisted(rdd.id));
        let shuffles = self.workload.is_random.keys().map(|&shuffle| Event::ShuffleDropped(shuffle));
        for event in rdds.chain(shuffles).collect::<Vec<_>>() {
            self.after(Duration::ZERO, Happening::AtDriver(event));
        }
        self.run_until_quiet();

        let event_loop = &self.driver.event_loop;
        assert!(event_loop.dag.is_idle() && event_loop.tasks.backlog() == 0, "the schedulers kept something");
        let left: Vec<_> = self.executors.values().filter(|executor| executor.is_reachable()).collect();
        assert_eq!(left.len(), self.limits.min as usize, "the executors did not return to their minimum");
        assert!(left.iter().all(|executor| executor.holds_nothing()), "an executor kept something");
        // News of an upload can be lost with its executor. Such a file goes when the application ends.
        assert!(self.kept.is_empty() || !self.is_calm, "a keeper kept something");
        (self.scheduled, self.now())
    }

    fn run_until_quiet(&mut self) {
        for step in 0..MAX_STEPS {
            if let Some(fault) = self.faults.remove(&step) {
                self.inject(fault);
            }
            let mut deadline = self.driver.event_loop.next_deadline();
            // The driver would look at an executor with a cache for ever, so the user moves on.
            deadline.take_if(|_| self.schedule.is_empty() && self.jobs.is_empty() && self.has_caches());
            let deadline = deadline.into_iter().chain(self.allocation.next_deadline()).min().map(|it| it - self.start);
            match self.schedule.first_key_value().map(|(&(time, _), _)| time) {
                Some(time) if deadline.is_none_or(|deadline| time <= deadline) => {
                    self.driver.now = self.driver.now.max(self.start + time);
                    let (_, happening) = self.schedule.pop_first().unwrap();
                    self.happen(happening);
                }
                _ => match deadline {
                    Some(deadline) => {
                        self.driver.wait(deadline.saturating_sub(self.now()));
                        let verdict = self.allocation.expire(self.driver.now);
                        self.announce(verdict);
                    }
                    None => return,
                },
            }
            self.carry_out_what_was_sent();
            self.check_finished_jobs();
            self.ask_if_needed();
        }
        panic!(
            "the run does not end, with {} jobs and {} tasks",
            self.jobs.len(),
            self.driver.event_loop.tasks.backlog()
        );
    }

    fn has_caches(&self) -> bool {
        self.executors.keys().any(|&id| self.driver.event_loop.dag.caches.has_blocks_on(id))
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::AtDriver(event) => self.tell_driver(event),
            Happening::Frame { id, connection, direction, bytes } => {
                self.frame_arrives(id, connection, direction, &bytes)
            }
            Happening::TaskEnds(id, task, tries_again) => self.end_task(id, task, tries_again),
            Happening::HandOverGoesOn(id, keeper, outputs) => self.hand_over_next(id, keeper, outputs),
            Happening::WishArrives(wish) => self.hear_wish(wish),
            Happening::ReplyArrives(sequence, grant) => self.hear_reply(sequence, grant),
            Happening::Starts(id) => self.start_program(id),
            Happening::Dials(id) => self.dial(id),
            Happening::Dies(id, cause) => self.kill(id, cause),
            Happening::ExitNoted(id, cause) => self.note_exit(id, cause),
            Happening::GivenUp(id) => {
                let verdict = self.allocation.give_up_on(container(id), "was silent");
                self.announce(verdict);
            }
            Happening::JobStarts => {
                let rdd = self.workload.pick(&mut self.rng);
                let (job, updates) = self.driver.submit(rdd);
                self.jobs.insert(job, (rdd.id, updates));
            }
        }
    }

    /// A failure to fetch an output that the driver has already written off must cost no other output.
    pub fn tell_driver(&mut self, event: Event) {
        let listed = |world: &Self, source| world.driver.event_loop.dag.outputs.outputs_of(source).collect::<Vec<_>>();
        let old_news = match &event {
            Event::FromExecutor(_, ToDriver::Status(updates)) if updates.len() == 1 => {
                self.unfetched.get(&updates[0].task)
            }
            _ => None,
        };
        let old_news = old_news.map(|&(source, output)| (source, output, listed(self, source)));
        self.driver.tell(event);
        self.carry_out_what_was_sent();
        if let Some((source, _, before)) = old_news.filter(|(_, output, before)| !before.contains(output)) {
            assert!(listed(self, source) == before || !self.is_in_use(source), "old news cost newer outputs");
        }
    }

    fn is_in_use(&self, id: ExecutorId) -> bool {
        !self.executors[&id].dead && !self.allocation.wish().release.contains(&container(id))
    }

    fn carry_out_what_was_sent(&mut self) {
        while let Ok(sent) = self.driver.sent.try_recv() {
            match sent {
                Sent::To(id, message) => self.send_to_executor(id, message),
                Sent::Request(Request::Release(id)) => {
                    self.allocation.set_backlog(self.driver.event_loop.tasks.backlog());
                    self.allocation.release(container(id));
                }
                Sent::Request(Request::AvoidNodes(nodes)) => self.allocation.avoid(&nodes),
                Sent::Request(Request::DeleteKept(keeper, shuffle)) => {
                    self.kept.retain(|(at, output), _| (at, output.shuffle) != (&keeper, shuffle));
                }
                Sent::FetchResult(task, executor) => {
                    let holder = Some(&self.executors[&executor]).filter(|holder| holder.is_reachable());
                    let lost = format!("cannot fetch a block from executor {executor}");
                    let (bytes, delay) =
                        (holder.map(|holder| holder.results[&task].clone()).ok_or(lost), self.latency());
                    self.after(delay, Happening::AtDriver(Event::ResultFetched { task, executor, bytes }));
                }
            }
        }
    }

    fn start_job_soon(&mut self) {
        if self.jobs_left > 0 {
            self.jobs_left -= 1;
            let delay = self.latency() + Duration::from_millis(self.rng.choice([0, 25, 300]).unwrap());
            self.after(delay, Happening::JobStarts);
        }
    }

    fn check_finished_jobs(&mut self) {
        let ended = self.jobs.iter().filter_map(|(&job, (rdd, updates))| Some((job, *rdd, updates.try_recv().ok()?)));
        for (job, rdd, Update { results, end }) in ended.collect::<Vec<_>>() {
            match end.expect("these results are too small to come early") {
                Ok(()) => {
                    let latest = BTreeMap::from_iter(results).into_values();
                    let mut records: Records =
                        latest.flat_map(|it| postcard::from_bytes::<Records>(&it.bytes).unwrap()).collect();
                    records.sort();
                    assert!(records == self.workload.records[&rdd], "job {job} returned wrong records");
                }
                Err(Error::Cancelled) => assert!(self.cancelled.contains(&job)),
                // It was checked when it was announced.
                Err(error) if error.to_string().contains("without registering") => {}
                Err(error) => assert!(self.harm >= 4, "job {job} failed without cause: {error}"),
            }
            self.jobs.remove(&job);
            self.start_job_soon();
        }
    }
}
