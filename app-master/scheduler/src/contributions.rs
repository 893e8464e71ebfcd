//! The driver's books of one accumulator: an entry per operator and partition, so that nothing counts twice.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::ids::{JobId, RddId, ShuffleId, TaskId, VariableId};

/// The operator or consumer whose closure added to an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Origin {
    Rdd(RddId),
    Shuffle(ShuffleId),
    Job(JobId),
}

/// All that one run over one partition added to one accumulator.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contribution {
    pub accumulator: VariableId,
    pub origin: Origin,
    pub partition: usize,
    /// How many records the run had yielded when its reader stopped, as `take` does, or [`Self::WHOLE`].
    pub progress: u64,
    /// `None` if it added nothing.
    pub value: Option<Bytes>,
}

impl Contribution {
    pub const WHOLE: u64 = u64::MAX;
}

#[derive(Default)]
pub struct Contributions(Mutex<Books>);

#[derive(Default)]
struct Books {
    entries: BTreeMap<(Origin, usize), Entry>,
    unread: BTreeSet<(Origin, usize)>,
    /// An entry has changed since it was read.
    revised: bool,
}

struct Entry {
    rank: (u64, TaskId),
    value: Option<Bytes>,
}

impl Contributions {
    /// Of the runs over a partition, the one that got furthest counts, and of those the latest.
    pub fn record(&self, task: TaskId, Contribution { origin, partition, progress, value, .. }: Contribution) {
        let (books, key, rank) = (&mut *self.0.lock(), (origin, partition), (progress, task));
        match books.entries.get(&key) {
            Some(entry) if entry.rank > rank => return,
            Some(entry) => books.revised |= entry.value != value && !books.unread.contains(&key),
            None => _ = books.unread.insert(key),
        }
        books.entries.insert(key, Entry { rank, value });
    }

    /// Given the total of the last call, returns a total to start from and the values to merge into it, in order.
    pub fn read_since<T: Default>(&self, total: Option<T>) -> (T, Vec<Bytes>) {
        let books = &mut *self.0.lock();
        let (unread, revised) = (std::mem::take(&mut books.unread), std::mem::take(&mut books.revised));
        match total.filter(|_| !revised) {
            Some(total) => (total, unread.iter().filter_map(|key| books.entries[key].value.clone()).collect()),
            None => (T::default(), books.entries.values().filter_map(|entry| entry.value.clone()).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(ledger: &Contributions, task: u64, partition: usize, progress: u64, value: &'static str) {
        let (accumulator, origin, value) = (VariableId(0), Origin::Rdd(RddId(0)), Some(value.into()));
        ledger.record(TaskId(task), Contribution { accumulator, origin, partition, progress, value });
    }

    #[test]
    fn a_repeat_is_not_read_again_and_a_revision_restarts_the_total() {
        let ledger = Contributions::default();
        record(&ledger, 1, 1, Contribution::WHOLE, "b");
        record(&ledger, 2, 0, Contribution::WHOLE, "a");
        assert_eq!(ledger.read_since(Some(7)), (7, vec!["a".into(), "b".into()]));
        record(&ledger, 3, 0, Contribution::WHOLE, "a");
        assert_eq!(ledger.read_since(Some(7)), (7, vec![]));
        record(&ledger, 4, 0, Contribution::WHOLE, "c");
        assert_eq!(ledger.read_since(Some(7)), (0, vec!["c".into(), "b".into()]));
    }

    #[test]
    fn neither_a_shorter_run_nor_a_late_report_replaces_an_entry() {
        let ledger = Contributions::default();
        record(&ledger, 5, 0, Contribution::WHOLE, "whole");
        record(&ledger, 6, 0, 256, "part");
        record(&ledger, 4, 0, Contribution::WHOLE, "late");
        assert_eq!(ledger.read_since::<u8>(None).1, ["whole"]);
    }
}
