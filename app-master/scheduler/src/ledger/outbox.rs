//! Rows that wait for the next report, in bounded memory however fast work ends or long the manager is away.

use std::collections::{BTreeMap, VecDeque};

use stokehold_protocol::history::WorkState;

/// Unfinished work, which can be shown as a row.
pub(super) trait Work {
    type Row;

    fn row(&mut self) -> Self::Row;
}

struct Live<W> {
    work: W,
    changed: bool,
    announced: bool,
}

pub(super) struct Outbox<W: Work> {
    /// The most rows of each of the four sorts below in one report.
    limit: usize,
    live: BTreeMap<u64, Live<W>>,
    /// Ends of work that the manager shows as unfinished. None is dropped; they are no more than were once live.
    owed: VecDeque<W::Row>,
    /// Of the other ends, the first failures are kept, because they are the likeliest cause, and the last of the rest.
    failures: Vec<W::Row>,
    others: VecDeque<W::Row>,
}

impl<W: Work> Outbox<W> {
    pub fn new(limit: usize) -> Self {
        Self { limit, live: BTreeMap::new(), owed: VecDeque::new(), failures: Vec::new(), others: VecDeque::new() }
    }

    pub fn start(&mut self, id: u64, work: W) {
        self.live.insert(id, Live { work, changed: true, announced: false });
    }

    pub fn get(&self, id: u64) -> Option<&W> {
        self.live.get(&id).map(|live| &live.work)
    }

    pub fn change(&mut self, id: u64) -> Option<&mut W> {
        let live = self.live.get_mut(&id)?;
        live.changed = true;
        Some(&mut live.work)
    }

    pub fn live(&mut self) -> impl Iterator<Item = &mut W> {
        self.live.values_mut().map(|live| &mut live.work)
    }

    /// Returns the work, and whether a report has shown it.
    pub fn remove(&mut self, id: u64) -> Option<(W, bool)> {
        self.live.remove(&id).map(|live| (live.work, live.announced))
    }

    pub fn push_ended(&mut self, row: W::Row, state: WorkState, announced: bool) {
        if announced {
            self.owed.push_back(row);
        } else if state == WorkState::Failed && self.failures.len() < self.limit {
            self.failures.push(row);
        } else {
            if self.others.len() == self.limit {
                self.others.pop_front();
            }
            self.others.push_back(row);
        }
    }

    /// The rows of the next report. What does not fit waits for the one after.
    pub fn take(&mut self) -> Vec<W::Row> {
        let mut rows = std::mem::take(&mut self.failures);
        rows.extend(self.owed.drain(..self.owed.len().min(self.limit)).chain(self.others.drain(..)));
        let changed = self.live.values_mut().filter(|live| live.changed).take(self.limit);
        rows.extend(changed.map(|live| {
            (live.changed, live.announced) = (false, true);
            live.work.row()
        }));
        rows
    }
}
