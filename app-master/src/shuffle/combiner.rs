//! Combining within the budget. A map task empties a full table into its output. A reducer spills it as a sorted run.

use std::cell::Cell;
use std::mem::needs_drop;
use std::vec::IntoIter;

use stokehold_runtime::{Reservation, TaskResult};

use super::by_hash::{SortedByHash, find_key, too_large};
use super::order::ByHash;
use super::shelves::{Shelves, new_shelves};
use super::sorter::Sorter;
use super::table::CombineTable;
use crate::batch::{BATCH, Stream, fills_a_batch};
use crate::data::{Data, Key};
use crate::footprint::heap_size;
use crate::task::Partition;

/// A [`CombineTable`] with the user's functions, and without their types.
pub(crate) trait Table {
    /// Takes in a batch, or the start of one if new combiners are large. `None` at the end of the input.
    fn absorb(&mut self, input: &mut Stream) -> TaskResult<Option<Absorbed>>;

    /// What keys and combiners own.
    fn weigh(&self) -> usize;

    /// Empties the table, in the order in which its keys first came.
    fn drain(&mut self) -> Stream;
}

/// In bytes.
pub(crate) struct Absorbed {
    /// The whole table, without what keys and combiners own.
    entries: usize,
    /// What the new keys and combiners own.
    created: usize,
    /// The values that were added to older combiners.
    added: usize,
}

pub(crate) fn table<K: Key, V: Data, C: Data>(
    create: impl Fn(V) -> C + 'static,
    add: impl Fn(C, V) -> C + 'static,
) -> Box<dyn Table> {
    Box::new(Folding { table: CombineTable::<K, C>::new(), batch: IntoIter::default(), create, add })
}

/// A table whose values are combiners already.
pub(crate) fn merging_table<K: Key, C: Data>(merge: impl Fn(C, C) -> C + 'static) -> Box<dyn Table> {
    table::<K, C, C>(std::convert::identity, merge)
}

struct Folding<K, V, C, Create, Add> {
    table: CombineTable<K, C>,
    batch: IntoIter<(K, V)>,
    create: Create,
    add: Add,
}

impl<K: Key, V: Data, C: Data, Create: Fn(V) -> C, Add: Fn(C, V) -> C> Table for Folding<K, V, C, Create, Add> {
    fn absorb(&mut self, input: &mut Stream) -> TaskResult<Option<Absorbed>> {
        if self.batch.len() == 0 {
            input.refill(&mut self.batch)?;
        }
        if self.batch.len() == 0 {
            return Ok(None);
        }
        let (mut created, added) = (0, Cell::new(0));
        let add = |combiner, value| {
            if const { needs_drop::<C>() } {
                added.set(added.get() + size_of::<V>().max(1) + heap_size(&value));
            }
            (self.add)(combiner, value)
        };
        self.table.absorb(&mut self.batch, &self.create, add, |key, combiner| {
            created += heap_size(key) + heap_size(combiner);
            needs_drop::<C>() && fills_a_batch(0, created)
        });
        // An entry takes twice its room while its vector moves or is sorted, and up to 32 bytes in the index.
        let entries = self.table.entries().len() * (2 * size_of::<(u64, K, C)>() + 32);
        Ok(Some(Absorbed { entries, created, added: added.get() }))
    }

    fn weigh(&self) -> usize {
        self.table.weigh()
    }

    fn drain(&mut self) -> Stream {
        self.table.drain()
    }
}

impl<K: Key, C: Data> CombineTable<K, C> {
    fn weigh(&self) -> usize {
        self.entries().iter().map(|(key, combiner)| heap_size(key) + heap_size(combiner)).sum()
    }

    fn drain(&mut self) -> Stream {
        let mut pairs = std::mem::replace(self, Self::new()).into_entries().into_iter();
        Stream::of(move |out: &mut Vec<(K, C)>| {
            while out.len() < BATCH
                && let Some(pair) = pairs.next()
            {
                out.push(pair);
            }
            Ok(())
        })
    }
}

/// A table that knows its size.
///
/// Weighing a combiner after each value could take quadratic time. So the table is weighed whenever it may have grown
/// by a quarter, and in between its combiners are taken to grow as they last did for each byte of values.
pub(super) struct Combiner {
    table: Box<dyn Table>,
    /// What keys and combiners owned when last weighed, or when they were made.
    heap: usize,
    /// The bytes of the values that were added since.
    added: usize,
    growth: usize,
}

impl Combiner {
    pub fn new(table: Box<dyn Table>) -> Self {
        Self { table, heap: 0, added: 0, growth: 1 }
    }

    /// Takes in pairs for as long as the reservation covers them. False if the input has ended first.
    pub fn fill(&mut self, input: &mut Stream, reservation: &mut Reservation) -> TaskResult<bool> {
        while let Some(Absorbed { entries, created, added }) = self.table.absorb(input)? {
            self.heap += created;
            self.added += added;
            if self.added * self.growth > (entries + self.heap) / 4 {
                let heap = self.table.weigh();
                self.growth = heap.saturating_sub(self.heap).div_ceil(self.added).max(1);
                (self.heap, self.added) = (heap, 0);
            }
            if !reservation.try_cover(entries + self.heap + self.added * self.growth) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn drain(&mut self) -> Stream {
        (self.heap, self.added) = (0, 0);
        self.table.drain()
    }
}

/// Combines all of a partition. Keys come out in the order of their hashes, whether and wherever it has spilled.
pub(crate) fn combine<K: Key, C: Data>(
    partition: &Partition,
    table: Box<dyn Table>,
    merge: impl Fn(C, C) -> C + 'static,
) -> TaskResult<Stream> {
    let (pairs, has_spilled) = combine_in_runs(partition, table, new_shelves::<K, C>(ByHash))?;
    if !has_spilled {
        return Ok(pairs);
    }
    // A key may have a combiner in each run.
    let (mut pairs, mut reservation) = (SortedByHash::<K, C>::new(pairs)?, partition.task.handle.reservation());
    Ok(Stream::of(move |out: &mut Vec<(K, C)>| {
        let mut batch_bytes = 0;
        while !fills_a_batch(out.len(), batch_bytes)
            && let Some(hash) = pairs.hash()
        {
            let (first, mut bytes) = (out.len(), 0);
            while let Some((key, mut combiner)) = pairs.next_at(hash)? {
                let Some(at) = find_key(&out[first..], &key) else {
                    bytes += heap_size(out.push_mut((key, combiner)));
                    continue;
                };
                combiner = merge(out.remove(first + at).1, combiner);
                bytes = heap_size(&combiner);
                if !reservation.cover_group(bytes) {
                    return Err(too_large(&key, bytes + pairs.weigh_rest_at(hash)?, &reservation));
                }
                out.insert(first + at, (key, combiner));
            }
            batch_bytes += size_of::<(K, C)>() + bytes;
        }
        Ok(())
    }))
}

fn combine_in_runs(
    partition: &Partition,
    table: Box<dyn Table>,
    shelves: Box<dyn Shelves>,
) -> TaskResult<(Stream, bool)> {
    let (mut input, mut batch) = (partition.input(0, shelves.new_batch())?, shelves.new_batch()());
    let (mut combiner, mut sorter) = (Combiner::new(table), Sorter::new(&partition.task.handle, shelves));
    loop {
        let has_more = combiner.fill(&mut input, &mut sorter.reservation)?;
        let mut pairs = combiner.drain();
        while pairs.pull(&mut *batch)? {
            sorter.put(&mut *batch);
        }
        drop(pairs);
        if !has_more {
            let has_spilled = sorter.has_spilled();
            drop(input);
            return Ok((sorter.finish()?, has_spilled));
        }
        sorter.spill()?;
    }
}
