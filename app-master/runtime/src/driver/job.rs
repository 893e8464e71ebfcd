//! The two ends of one job's results: the loop sends them, and the action's thread waits for them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use super::event_loop::{Event, Events};
use super::job::{JobSubmitted, Round};
use super::job_group::Membership;
use super::result_getter::TaskResultGetter;
use super::task::EncodedResult;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::ids::JobId;
use crate::plan::{Node, Sink, Site, ship_sink};

/// Results are held back until they are this many bytes, so that tiny tasks do not each wake the waiter.
const WORTH_WAKING: usize = 64 << 10;

pub(super) struct Update {
    pub results: Vec<(usize, EncodedResult)>,
    /// Set when a round has ended.
    pub end: Option<Result<()>>,
}

pub(crate) struct JobListener {
    updates: mpsc::Sender<Update>,
    held: Vec<(usize, EncodedResult)>,
    held_bytes: usize,
}

impl JobListener {
    pub(super) fn channel() -> (Self, mpsc::Receiver<Update>) {
        let (updates, receiver) = mpsc::channel();
        (Self { updates, held: Vec::new(), held_bytes: 0 }, receiver)
    }

    pub(super) fn deliver(&mut self, partition: usize, result: EncodedResult) {
        self.held_bytes += result.bytes.len();
        self.held.push((partition, result));
        if self.held_bytes >= WORTH_WAKING {
            self.send(None);
        }
    }

    pub(super) fn end_round(&mut self) {
        self.send(Some(Ok(())));
    }

    pub(super) fn finish(mut self, outcome: Result<()>) {
        self.send(Some(outcome));
    }

    fn send(&mut self, end: Option<Result<()>>) {
        self.held_bytes = 0;
        // A waiter that has left has cancelled the job too.
        _ = self.updates.send(Update { results: std::mem::take(&mut self.held), end });
    }
}

/// The way to start jobs. Unlike a `Context` it does not keep the driver alive, so a lineage may hold one.
#[derive(Clone)]
pub(crate) struct Jobs {
    pub events: Events,
    pub max_result_size: u64,
}

impl Jobs {
    /// Resolves `rdd` and opens a job on it, which computes nothing until it is given a round.
    pub fn start(&self, rdd: &Arc<Node>, site: Site) -> Result<JobWaiter> {
        static NEXT_JOB: AtomicU64 = AtomicU64::new(0);
        rdd.resolve()?;
        let job = JobId(NEXT_JOB.fetch_add(1, Ordering::Relaxed));
        let (listener, updates) = JobListener::channel();
        let submitted = JobSubmitted { job, rdd: Arc::clone(rdd), site, max_result_size: self.max_result_size };
        self.events.send(Event::JobSubmitted(submitted, listener));
        let groups = Membership::of_this_thread(job);
        let waiter = JobWaiter { job, events: self.events.clone(), updates, groups, ended: false };
        waiter.groups.join(&self.events).map(|()| waiter)
    }
}

/// Dropping it ends the job, and kills any tasks that are running for it.
pub(crate) struct JobWaiter {
    job: JobId,
    events: Events,
    updates: mpsc::Receiver<Update>,
    groups: Membership,
    ended: bool,
}

impl JobWaiter {
    /// Feeds those partitions to `sink`, and returns the `U`s that it wrote for each. Later rounds see the same
    /// version of every shuffle as this one, or fail. After an error there must be no more.
    pub fn round<U: Data>(&mut self, partitions: Range<usize>, sink: &impl Sink) -> Result<Vec<Vec<U>>> {
        self.wait(Round { partitions, sink: ship_sink(sink)?, last: false })
    }

    /// A last [`round`](Self::round). By its return, the scheduler holds nothing of the job.
    pub fn finish<U: Data>(mut self, partitions: Range<usize>, sink: &impl Sink) -> Result<Vec<Vec<U>>> {
        self.wait(Round { partitions, sink: ship_sink(sink)?, last: true })
    }

    /// Nothing is returned before the whole round has succeeded, so until then any partition may be computed again.
    fn wait<U: Data>(&mut self, round: Round) -> Result<Vec<Vec<U>>> {
        let (first, last) = (round.partitions.start, round.last);
        let mut partitions: Vec<Vec<U>> = round.partitions.clone().map(|_| Vec::new()).collect();
        self.events.send(Event::RoundSubmitted(self.job, round));
        loop {
            let Update { results, end } = self.next_update()?;
            if let Some(outcome) = &end {
                self.ended = last || outcome.is_err();
                outcome.clone()?;
            }
            for (partition, result) in results {
                partitions[partition - first] = TaskResultGetter::decode(&result)?;
            }
            if end.is_some() {
                return Ok(partitions);
            }
        }
    }

    fn next_update(&self) -> Result<Update> {
        self.updates.recv().map_err(|_| Error::Driver("the driver's scheduler has stopped".into()))
    }
}

impl Drop for JobWaiter {
    /// Waits until the scheduler has let go of the lineage, so that what the user drops next is really freed.
    fn drop(&mut self) {
        if !self.ended {
            self.events.send(Event::JobCancelled(self.job));
            while self.next_update().is_ok() {}
        }
    }
}
