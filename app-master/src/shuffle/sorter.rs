//! A stable sort of any amount of pairs. Sorting, grouping and joining all rest on it, and so does a combiner's spill.

use std::rc::Rc;

use super::merge::Merge;
use super::order::Order;
use super::run::{Run, RunWriter};
use crate::data::Data;
use crate::memory::{Reservation, SpillFile, heap_size, prefetch_heap};
use crate::plan::TaskContext;
use crate::scheduler::TaskResult;

/// A pair behind its key's prefix.
pub(super) type Entry<K, V> = (u64, (K, V));

pub(crate) struct Sorter<'a, K, V, O> {
    entries: Vec<Entry<K, V>>,
    bytes: usize,
    reservation: Reservation<'a>,
    runs: Runs<'a, O>,
}

impl<'a, K: Data, V: Data, O: Order<K>> Sorter<'a, K, V, O> {
    pub fn new(task: &'a TaskContext<'a>, order: O) -> Self {
        Self { entries: Vec::new(), bytes: 0, reservation: task.memory.reservation(), runs: Runs::new(task, order) }
    }

    /// Empties `batch` into the sorter.
    pub fn absorb(&mut self, batch: &mut Vec<(K, V)>) -> TaskResult<()> {
        let order = self.runs.order;
        // Entries take twice their room while their vector moves, and while they are sorted.
        self.bytes += 2 * size_of::<Entry<K, V>>() * batch.len() + batch.iter().map(heap_size).sum::<usize>();
        self.entries.extend(batch.drain(..).map(|pair| (order.prefix(&pair.0), pair)));
        if !self.reservation.try_cover(self.bytes) {
            self.runs.spill(std::mem::take(&mut self.entries), &mut self.reservation)?;
            self.bytes = 0;
        }
        Ok(())
    }

    pub fn finish(self) -> TaskResult<Sorted<'a, K, V, O>> {
        self.runs.finish(self.entries, self.reservation)
    }
}

/// What has been spilled so far, in the order in which it came.
pub(super) struct Runs<'a, O> {
    task: &'a TaskContext<'a>,
    order: O,
    runs: Vec<Run<'a>>,
}

impl<'a, O> Runs<'a, O> {
    pub fn new(task: &'a TaskContext<'a>, order: O) -> Self {
        Self { task, order, runs: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn spill<K: Data, V: Data>(&mut self, entries: Vec<Entry<K, V>>, held: &mut Reservation) -> TaskResult<()>
    where
        O: Order<K>,
    {
        if !entries.is_empty() {
            let file = match self.runs.last() {
                Some(run) => Rc::clone(&run.file),
                None => Rc::new(SpillFile::create(&self.task.memory.budget)?),
            };
            let mut run = RunWriter::new(self.task, file, held.allowance());
            let mut sorted = sort(entries, self.order);
            while let Some(pair) = take_next(&mut sorted) {
                run.push(&pair)?;
            }
            self.runs.push(run.finish()?);
        }
        held.release();
        Ok(())
    }

    /// Once anything has been spilled the rest is too, which leaves the memory to the operators further on.
    pub fn finish<K: Data, V: Data>(
        mut self,
        rest: Vec<Entry<K, V>>,
        mut reservation: Reservation<'a>,
    ) -> TaskResult<Sorted<'a, K, V, O>>
    where
        O: Order<K>,
    {
        if self.is_empty() {
            return Ok(Sorted { source: Source::Memory(sort(rest, self.order)), reservation });
        }
        self.spill(rest, &mut reservation)?;
        let merge = Merge::of_all(self.task, self.runs, self.order, &mut reservation)?;
        Ok(Sorted { source: Source::Disk(merge), reservation })
    }
}

fn sort<K, V>(mut entries: Vec<Entry<K, V>>, order: impl Order<K>) -> std::vec::IntoIter<Entry<K, V>> {
    entries.sort_by(|a, b| order.compare((a.0, &a.1.0), (b.0, &b.1.0)));
    entries.into_iter()
}

/// What sorted pairs own is scattered over the heap, so it is fetched some pairs ahead.
#[inline]
fn take_next<K: Data, V: Data>(sorted: &mut std::vec::IntoIter<Entry<K, V>>) -> Option<(K, V)> {
    const LEAD: usize = 16;
    if let Some((_, pair)) = sorted.as_slice().get(LEAD) {
        prefetch_heap(pair);
    }
    sorted.next().map(|(_, pair)| pair)
}

/// A sorter's output. It gives up its memory and files with its last pair, since a task keeps its operators open.
pub(crate) struct Sorted<'a, K, V, O> {
    source: Source<'a, K, V, O>,
    reservation: Reservation<'a>,
}

enum Source<'a, K, V, O> {
    Memory(std::vec::IntoIter<Entry<K, V>>),
    Disk(Merge<'a, K, V, O>),
}

impl<K: Data, V: Data, O: Order<K>> Sorted<'_, K, V, O> {
    /// That of the next key.
    #[inline]
    pub fn prefix(&self) -> Option<u64> {
        match &self.source {
            Source::Memory(entries) => entries.as_slice().first().map(|entry| entry.0),
            Source::Disk(merge) => merge.prefix(),
        }
    }

    #[inline]
    pub fn next(&mut self) -> TaskResult<Option<(K, V)>> {
        let pair = match &mut self.source {
            Source::Memory(entries) => take_next(entries),
            Source::Disk(merge) => merge.next()?,
        };
        if self.prefix().is_none() {
            self.close();
        }
        Ok(pair)
    }

    /// The next pair, if its key has this prefix.
    #[inline]
    pub fn next_at(&mut self, prefix: u64) -> TaskResult<Option<(K, V)>> {
        if self.prefix() == Some(prefix) { self.next() } else { Ok(None) }
    }

    /// Reads all the pairs with this prefix, for an error that must say how large they are.
    #[cold]
    pub fn weigh_rest_at(&mut self, prefix: u64) -> TaskResult<usize> {
        let values = std::iter::from_fn(|| self.next_at(prefix).transpose());
        values.map(|pair| pair.map(|(_, value)| size_of::<V>() + heap_size(&value))).sum()
    }

    #[cold]
    fn close(&mut self) {
        self.source = Source::Memory(Default::default());
        self.reservation.release();
    }
}
