//! The two ends of one job's results: the loop sends them, and the action's thread waits for them.

use std::sync::mpsc;

use serde::de::DeserializeOwned;

use super::dag::JobSubmitted;
use super::event_loop::{Event, Events};
use super::result_getter::TaskResultGetter;
use super::task::EncodedResult;
use crate::error::{Error, Result};
use crate::ids::JobId;

/// Results are held back until they are this many bytes, so that tiny tasks do not each wake the waiter.
const WORTH_WAKING: usize = 64 << 10;

struct Update {
    results: Vec<(usize, EncodedResult)>,
    end: Option<Result<()>>,
}

pub(crate) struct JobListener {
    updates: mpsc::Sender<Update>,
    held: Vec<(usize, EncodedResult)>,
    held_bytes: usize,
}

impl JobListener {
    pub(super) fn deliver(&mut self, partition: usize, result: EncodedResult) {
        self.held_bytes += result.bytes.len();
        self.held.push((partition, result));
        if self.held_bytes >= WORTH_WAKING {
            self.send(None);
        }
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

/// Dropping it before the job has ended cancels the job.
pub(crate) struct JobWaiter<'a> {
    events: &'a Events,
    unfinished: Option<JobId>,
    partitions: usize,
    updates: mpsc::Receiver<Update>,
}

impl<'a> JobWaiter<'a> {
    pub fn submit(events: &'a Events, job: JobSubmitted) -> Self {
        let (sender, updates) = mpsc::channel();
        let waiter = Self { events, unfinished: Some(job.job), partitions: job.rdd.partition_count(), updates };
        events.send(Event::JobSubmitted(job, JobListener { updates: sender, held: Vec::new(), held_bytes: 0 }));
        waiter
    }

    /// What each task wrote, in partition order. Nothing is returned before the whole job has succeeded, so until
    /// then the scheduler is free to compute any partition again.
    pub fn wait<T: DeserializeOwned>(mut self) -> Result<Vec<Vec<T>>> {
        let mut partitions: Vec<Vec<T>> = std::iter::repeat_with(Vec::new).take(self.partitions).collect();
        loop {
            let update = self.updates.recv().map_err(|_| Error::Driver("the driver's scheduler has stopped".into()))?;
            if let Some(outcome) = update.end {
                self.unfinished = None;
                outcome?;
            }
            for (partition, result) in update.results {
                partitions[partition] = TaskResultGetter::decode(&result)?;
            }
            if self.unfinished.is_none() {
                return Ok(partitions);
            }
        }
    }
}

impl Drop for JobWaiter<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.unfinished {
            self.events.send(Event::JobCancelled(job));
        }
    }
}
