//! Merges sorted runs. Equal keys come out in the order of their runs.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use super::order::Order;
use super::run::{Run, RunReader, RunWriter};
use crate::data::Data;
use crate::memory::{Reservation, SpillFile};
use crate::plan::TaskContext;
use crate::scheduler::TaskResult;

const MAX_FAN_IN: usize = 256;

pub(super) struct Merge<'a, K, V, O> {
    heads: BinaryHeap<Head<K, V, O>>,
    tails: Vec<Tail<'a, (K, V)>>,
    reader: RunReader,
}

impl<'a, K: Data, V: Data, O: Order<K>> Merge<'a, K, V, O> {
    /// If there is no memory to read all the runs at once, neighbours are first merged into longer ones.
    pub fn of_all(
        task: &'a TaskContext<'a>,
        mut runs: Vec<Run<'a>>,
        order: O,
        reservation: &mut Reservation,
    ) -> TaskResult<Self> {
        let allowance = reservation.allowance();
        loop {
            let chunk = runs.iter().map(|run| run.heaviest_chunk).fold(1, usize::max);
            let fan_in = (allowance / chunk).clamp(2, MAX_FAN_IN);
            reservation.cover(chunk * fan_in.min(runs.len()));
            if runs.len() <= fan_in {
                return Self::new(runs, order);
            }
            let file = Rc::new(SpillFile::create(&task.memory.budget)?);
            let mut waiting = std::mem::take(&mut runs).into_iter();
            while waiting.len() > 1 && runs.len() + waiting.len() > fan_in {
                let excess = runs.len() + waiting.len() - fan_in;
                let mut merge = Self::new(waiting.by_ref().take(fan_in.min(excess + 1)).collect(), order)?;
                let mut longer = RunWriter::new(task, Rc::clone(&file), allowance);
                while let Some(pair) = merge.next()? {
                    longer.push(&pair)?;
                }
                runs.push(longer.finish()?);
            }
            runs.extend(waiting);
        }
    }

    fn new(runs: Vec<Run<'a>>, order: O) -> TaskResult<Self> {
        let mut tails: Vec<Tail<(K, V)>> = runs.into_iter().map(|run| Tail { run, decoded: VecDeque::new() }).collect();
        let (mut heads, mut reader) = (BinaryHeap::new(), RunReader::default());
        for (run, tail) in tails.iter_mut().enumerate() {
            heads.extend(tail.next(&mut reader)?.map(|pair| Head { prefix: order.prefix(&pair.0), pair, run, order }));
        }
        Ok(Self { heads, tails, reader })
    }

    #[inline]
    pub fn prefix(&self) -> Option<u64> {
        self.heads.peek().map(|head| head.prefix)
    }

    pub fn next(&mut self) -> TaskResult<Option<(K, V)>> {
        let Some(mut first) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match self.tails[first.run].next(&mut self.reader)? {
            Some(pair) => {
                first.prefix = first.order.prefix(&pair.0);
                std::mem::replace(&mut first.pair, pair)
            }
            None => PeekMut::pop(first).pair,
        }))
    }
}

/// A run after its first pair.
struct Tail<'a, T> {
    run: Run<'a>,
    decoded: VecDeque<T>,
}

impl<T: Data> Tail<'_, T> {
    #[inline]
    fn next(&mut self, reader: &mut RunReader) -> TaskResult<Option<T>> {
        if self.decoded.is_empty() {
            let mut records = std::mem::take(&mut self.decoded).into();
            reader.read_chunk(&mut self.run, &mut records)?;
            self.decoded = records.into();
        }
        Ok(self.decoded.pop_front())
    }
}

/// A run's first pair. The greatest is the one that comes out next.
struct Head<K, V, O> {
    prefix: u64,
    pair: (K, V),
    run: usize,
    order: O,
}

impl<K, V, O: Order<K>> Ord for Head<K, V, O> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let keys = self.order.compare((other.prefix, &other.pair.0), (self.prefix, &self.pair.0));
        keys.then(other.run.cmp(&self.run))
    }
}

impl<K, V, O: Order<K>> PartialOrd for Head<K, V, O> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K, V, O: Order<K>> PartialEq for Head<K, V, O> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K, V, O: Order<K>> Eq for Head<K, V, O> {}
