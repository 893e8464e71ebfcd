//! The scheduler's end of one job's results. The action's thread waits at the other.

use std::sync::mpsc;

use crate::error::Result;
use crate::task::EncodedResult;

/// Results are held back until they are this many bytes, so that tiny tasks do not each wake the waiter.
const WORTH_WAKING: usize = 64 << 10;

pub struct Update {
    /// Each with the number of its portion.
    pub results: Vec<(usize, EncodedResult)>,
    /// Set when a round has ended.
    pub end: Option<Result<()>>,
}

pub struct JobListener {
    updates: mpsc::Sender<Update>,
    held: Vec<(usize, EncodedResult)>,
    held_bytes: usize,
}

impl JobListener {
    pub fn channel() -> (Self, mpsc::Receiver<Update>) {
        let (updates, receiver) = mpsc::channel();
        (Self { updates, held: Vec::new(), held_bytes: 0 }, receiver)
    }

    pub(crate) fn deliver(&mut self, portion: usize, result: EncodedResult) {
        self.held_bytes += result.bytes.len();
        self.held.push((portion, result));
        if self.held_bytes >= WORTH_WAKING {
            self.send(None);
        }
    }

    pub(crate) fn end_round(&mut self) {
        self.send(Some(Ok(())));
    }

    pub(crate) fn finish(mut self, outcome: Result<()>) {
        self.send(Some(outcome));
    }

    fn send(&mut self, end: Option<Result<()>>) {
        self.held_bytes = 0;
        // A waiter that has left has cancelled the job too.
        _ = self.updates.send(Update { results: std::mem::take(&mut self.held), end });
    }
}
