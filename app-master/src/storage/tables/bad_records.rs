//! The records that readers leave out.
//!
//! A reader only counts them, in an accumulator, so retries count nothing twice. They are found again when they are
//! asked for, by a second RDD over the partitions that had any.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use stokehold_scheduler::{CallSite, Result};
use stokehold_tables::BadRecord;

use super::format::Format;
use super::write::save_table;
use crate::context::Context;
use crate::rdd::{AnyRdd, Rdd};
use crate::shared::Accumulator;
use crate::storage::Output;

/// Makes the RDD of one reader's bad records, in those of its partitions that are wanted.
type Finder = Box<dyn Fn(Box<dyn Fn(usize) -> bool + Send + Sync>) -> Arc<AnyRdd> + Send + Sync>;
/// A reader's number, a partition that it has read to its end, and the bad records in that.
type Finished = BTreeSet<(usize, usize, u64)>;

/// The records that some readers leave out. Get one from [`Context::bad_records`], and give it to
/// [`skip_bad_records`](super::Table::skip_bad_records). Clones share it.
///
/// Its methods are exact whenever they are called. They are cheapest after the job, when only the partitions that had
/// bad records are parsed again. So the input must still be there then.
#[derive(Clone)]
pub struct BadRecords {
    context: Context,
    finished: Accumulator<Finished>,
    readers: Arc<Mutex<Vec<Finder>>>,
}

impl Context {
    /// A new place for bad records. There is an example at [`Table`](super::Table).
    pub fn bad_records(&self) -> BadRecords {
        BadRecords { context: self.clone(), finished: self.accumulator(), readers: Arc::default() }
    }
}

impl BadRecords {
    /// How many there are in all the input. It runs a job only for partitions that none has yet read to their end.
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        let finished = self.finished.value()?;
        let (known, unread) = (finished.iter().map(|&(.., bad)| bad).sum::<u64>(), self.found(finished, |_| false));
        Ok(known + if unread.num_partitions()? > 0 { unread.count()? } else { 0 })
    }

    /// All of them, in the order of the readers and of their files.
    pub fn records(&self) -> Result<Rdd<BadRecord>> {
        Ok(self.found(self.finished.value()?, |bad| bad > 0))
    }

    /// Saves [`records`](Self::records) as JSON lines. The folder holds only `_SUCCESS` if there are none.
    #[track_caller]
    pub fn save(&self, folder: impl Into<Output>) -> Result<()> {
        save_table(&self.records()?, CallSite::caller("save"), folder.into(), Format::JsonLines)
    }

    /// Those of the partitions that are unread, or for whose count `reads_again` holds.
    fn found(&self, finished: Finished, reads_again: fn(u64) -> bool) -> Rdd<BadRecord> {
        let finished = Arc::new(finished);
        let of_reader = |(reader, find): (usize, &Finder)| {
            let finished = Arc::clone(&finished);
            Rdd::new(find(Box::new(move |partition| {
                finished.range((reader, partition, 0)..(reader, partition + 1, 0)).all(|&(.., bad)| reads_again(bad))
            })))
        };
        let each = Vec::from_iter(self.readers.lock().iter().enumerate().map(of_reader));
        self.context.union(&each)
    }

    pub(super) fn register(&self, finder: Finder) -> Counter {
        let mut readers = self.readers.lock();
        readers.push(finder);
        Counter { reader: readers.len() - 1, finished: self.finished.clone() }
    }
}

impl fmt::Debug for BadRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BadRecords").finish_non_exhaustive()
    }
}

/// What a reader's tasks report to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Counter {
    reader: usize,
    finished: Accumulator<Finished>,
}

impl Counter {
    pub fn finish(self, partition: usize, bad: u64) {
        self.finished.add(Finished::from([(self.reader, partition, bad)]));
    }
}
