//! Starting jobs, and waiting for their results on the caller's thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use stokehold_scheduler::{
    CallSite, Error, Event, JobId, JobListener, JobSubmitted, Node, Result, Round, Shipped, Shuffle, StorageLevel,
    Update,
};

use crate::events::Events;
use crate::task::ChunkReader;

/// What an engine can ask of a driver. It does not keep the driver alive, so a lineage may hold one.
#[derive(Clone)]
pub struct Jobs {
    pub(super) events: Events,
    pub max_result_size: u64,
}

impl Jobs {
    /// Resolves `node` and opens a job on it, which computes nothing until it is given a round.
    pub fn start(&self, node: &Arc<Node>, site: CallSite) -> Result<JobWaiter> {
        static NEXT_JOB: AtomicU64 = AtomicU64::new(0);
        node.resolve()?;
        let (id, (listener, updates)) = (JobId(NEXT_JOB.fetch_add(1, Ordering::Relaxed)), JobListener::channel());
        let submitted = JobSubmitted { job: id, rdd: Arc::clone(node), site, max_result_size: self.max_result_size };
        self.events.send(Event::JobSubmitted(submitted, listener));
        Ok(JobWaiter { id, events: self.events.clone(), updates, ended: false })
    }

    pub fn cancel(&self, job: JobId) {
        self.events.send(Event::JobCancelled(job));
    }

    pub fn cancel_all(&self) {
        self.events.send(Event::AllJobsCancelled);
    }

    /// A shuffle whose map tasks end in `writer`. Its files are deleted when it is dropped.
    pub fn new_shuffle(&self, writer: Result<Shipped>) -> Arc<Shuffle> {
        let events = self.events.clone();
        Shuffle::new(writer, move |shuffle| events.send(Event::ShuffleDropped(shuffle)))
    }

    /// Has tasks cache the node's partitions, until it is unpersisted or dropped.
    pub fn persist(&self, node: &Arc<Node>, level: StorageLevel) {
        let (events, id) = (self.events.clone(), node.id);
        events.send(Event::Persisted(id, Arc::downgrade(node), level));
        node.on_drop(move || events.send(Event::Unpersisted(id)));
    }

    pub fn unpersist(&self, node: &Node) {
        self.events.send(Event::Unpersisted(node.id));
    }
}

/// Dropping it ends the job, and kills any tasks that are running for it.
pub struct JobWaiter {
    pub id: JobId,
    events: Events,
    updates: mpsc::Receiver<Update>,
    ended: bool,
}

impl JobWaiter {
    /// Runs a round, and gives `receive` each task's result as it comes, with a number that orders it among the
    /// others. Until the round has succeeded any may be computed again, and the later result then replaces the earlier.
    ///
    /// Later rounds see the same version of every shuffle as this one, or fail. After an error there must be no more.
    pub fn run(&mut self, round: Round, mut receive: impl FnMut(usize, ChunkReader) -> Result<()>) -> Result<()> {
        let last = round.last;
        self.events.send(Event::RoundSubmitted(self.id, round));
        loop {
            let Update { results, end } = self.next_update()?;
            if let Some(outcome) = &end {
                self.ended = last || outcome.is_err();
                outcome.clone()?;
            }
            for (portion, result) in results {
                receive(portion, ChunkReader::of_result(result))?;
            }
            if end.is_some() {
                return Ok(());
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
            self.events.send(Event::JobCancelled(self.id));
            while self.next_update().is_ok() {}
        }
    }
}
