//! Combining within the budget. A map task empties a full table into its output. A reducer spills it as a sorted run.

use std::cell::Cell;
use std::mem::needs_drop;

use super::Sorted;
use super::order::{ByHash, Order};
use super::sorter::{Entry, Runs};
use super::table::CombineTable;
use crate::data::{Data, Key};
use crate::memory::{Reservation, heap_size};
use crate::plan::{Stream, TaskContext, batched, fills_a_batch};
use crate::scheduler::TaskResult;

/// A table that knows its size.
///
/// Weighing a combiner after each value could take quadratic time. So the table is weighed whenever it may have grown
/// by a quarter, and in between its combiners are taken to grow as they last did for each byte of values.
pub(crate) struct Combiner<'a, K, C> {
    table: CombineTable<K, C>,
    reservation: Reservation<'a>,
    /// What keys and combiners owned when last weighed, or when they were made.
    heap: usize,
    /// The bytes of the values that were added since.
    added: usize,
    growth: usize,
}

impl<'a, K: Key, C: Data> Combiner<'a, K, C> {
    /// An entry takes twice its room while its vector moves or is sorted, and up to four slots.
    const ENTRY: usize = 2 * size_of::<Entry<K, C>>() + 32;

    pub fn new(task: &'a TaskContext<'a>) -> Self {
        Self { table: CombineTable::new(), reservation: task.memory.reservation(), heap: 0, added: 0, growth: 1 }
    }

    /// Moves `batch` into the table, or its start if new combiners are large. False means that the table must now be
    /// emptied.
    pub fn absorb<V: Data>(
        &mut self,
        batch: &mut Vec<(K, V)>,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
    ) -> bool {
        let (mut created, added) = (0, Cell::new(0));
        let add = |combiner, value| {
            if needs_drop::<C>() {
                added.set(added.get() + size_of::<V>().max(1) + heap_size(&value));
            }
            add(combiner, value)
        };
        self.table.absorb(batch, create, add, |key, combiner| {
            created += heap_size(key) + heap_size(combiner);
            needs_drop::<C>() && fills_a_batch(0, created)
        });
        self.heap += created;
        self.added += added.get();

        let entries = self.table.len() * Self::ENTRY;
        if self.added * self.growth > (entries + self.heap) / 4 {
            let heap = self.weigh();
            self.growth = heap.saturating_sub(self.heap).div_ceil(self.added).max(1);
            (self.heap, self.added) = (heap, 0);
        }
        self.reservation.try_cover(entries + self.heap + self.added * self.growth)
    }

    fn weigh(&self) -> usize {
        self.table.iter().map(|(key, combiner)| heap_size(key) + heap_size(combiner)).sum()
    }

    /// Empties the table, in the order in which its keys first came.
    pub fn drain(&mut self, visit: impl FnMut((K, C)) -> TaskResult<()>) -> TaskResult<()> {
        self.take().into_records().try_for_each(visit)?;
        self.reservation.release();
        Ok(())
    }

    fn take(&mut self) -> CombineTable<K, C> {
        (self.heap, self.added) = (0, 0);
        std::mem::replace(&mut self.table, CombineTable::new())
    }

    fn take_entries(&mut self) -> Vec<Entry<K, C>> {
        let mut entries = Vec::with_capacity(self.table.len());
        entries.extend(self.take().into_records().map(|pair| (ByHash.prefix(&pair.0), pair)));
        entries
    }
}

/// Combines all of a partition. Keys come out in the order of their hashes, whether and wherever it has spilled.
pub(crate) struct Reducer<'a, K, C> {
    task: &'a TaskContext<'a>,
    combiner: Combiner<'a, K, C>,
    runs: Runs<'a, ByHash>,
}

impl<'a, K: Key, C: Data> Reducer<'a, K, C> {
    pub fn new(task: &'a TaskContext<'a>) -> Self {
        Self { task, combiner: Combiner::new(task), runs: Runs::new(task, ByHash) }
    }

    pub fn absorb<V: Data>(
        &mut self,
        batch: &mut Vec<(K, V)>,
        create: impl Fn(V) -> C,
        add: impl Fn(C, V) -> C,
    ) -> TaskResult<()> {
        while !batch.is_empty() {
            if !self.combiner.absorb(batch, &create, &add) {
                self.runs.spill(self.combiner.take_entries(), &mut self.combiner.reservation)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, merge: impl Fn(C, C) -> C + 'a) -> TaskResult<impl Stream<(K, C)> + 'a> {
        let sorted = self.runs.finish(self.combiner.take_entries(), self.combiner.reservation)?;
        let mut merged = Merged { sorted, colliding: Vec::new(), reservation: self.task.memory.reservation() };
        Ok(batched(move || merged.next(&merge)))
    }
}

/// Joins the combiners that one key has in several runs.
struct Merged<'a, K, C> {
    sorted: Sorted<'a, K, C, ByHash>,
    /// Finished keys that share one hash, last first.
    colliding: Vec<(K, C)>,
    reservation: Reservation<'a>,
}

impl<K: Key, C: Data> Merged<'_, K, C> {
    #[inline]
    fn next(&mut self, merge: impl Fn(C, C) -> C) -> TaskResult<Option<(K, C)>> {
        if self.colliding.is_empty()
            && let Some(hash) = self.sorted.prefix()
        {
            while let Some((key, later)) = self.sorted.next_at(hash)? {
                let Some(at) = self.colliding.iter().position(|(known, _)| *known == key) else {
                    self.colliding.push((key, later));
                    continue;
                };
                let merged = merge(self.colliding.remove(at).1, later);
                let bytes = heap_size(&merged);
                if !self.reservation.cover_group(bytes) {
                    return Err(self.reservation.too_large(&key, bytes + self.sorted.weigh_rest_at(hash)?));
                }
                self.colliding.insert(at, (key, merged));
            }
            self.colliding.reverse();
        }
        Ok(self.colliding.pop())
    }
}
