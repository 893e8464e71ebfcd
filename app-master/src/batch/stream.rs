//! The records of one partition, pulled in bounded batches.

use std::marker::PhantomData;
use std::vec::IntoIter;

use stokehold_runtime::TaskResult;

use super::limit::BatchLimit;
use super::{AnyBatch, typed};
use crate::data::Data;

pub(crate) struct Stream {
    source: Box<dyn Fill>,
    /// How many records [`Stream::refill`] last got.
    last_len: usize,
}

trait Fill {
    /// Puts the next batch into `out`, which is empty. Leaves it empty at the end, and on every call after that.
    fn fill(&mut self, out: &mut dyn AnyBatch) -> TaskResult<()>;
}

impl<F: FnMut(&mut dyn AnyBatch) -> TaskResult<()>> Fill for F {
    fn fill(&mut self, out: &mut dyn AnyBatch) -> TaskResult<()> {
        self(out)
    }
}

struct Typed<T, F>(F, PhantomData<T>);

impl<T: 'static, F: FnMut(&mut Vec<T>) -> TaskResult<()>> Fill for Typed<T, F> {
    fn fill(&mut self, out: &mut dyn AnyBatch) -> TaskResult<()> {
        self.0(typed(out))
    }
}

impl Stream {
    /// `fill` does what [`Fill::fill`] does.
    pub fn of<T: 'static>(fill: impl FnMut(&mut Vec<T>) -> TaskResult<()> + 'static) -> Self {
        Self { source: Box::new(Typed(fill, PhantomData)), last_len: 0 }
    }

    /// The same, for an operator that need not know what its records are.
    pub fn untyped(fill: impl FnMut(&mut dyn AnyBatch) -> TaskResult<()> + 'static) -> Self {
        Self { source: Box::new(fill), last_len: 0 }
    }

    /// `next` must keep returning `None` after its end.
    pub fn of_each<T: Data>(mut next: impl FnMut() -> TaskResult<Option<T>> + 'static) -> Self {
        Self::of(move |out: &mut Vec<T>| {
            let mut limit = BatchLimit::default();
            while !limit.is_full()
                && let Some(record) = next()?
            {
                limit.is_full_with(out.push_mut(record));
            }
            Ok(())
        })
    }

    /// Reads the streams one after another. Each gives back its memory before the next is opened.
    pub fn chain(mut streams: impl Iterator<Item = TaskResult<Self>> + 'static) -> Self {
        let mut current = None::<Self>;
        Self::untyped(move |out| {
            while !current.as_mut().map_or(Ok(false), |stream| stream.pull(out))? {
                current = None;
                let Some(next) = streams.next() else { break };
                current = Some(next?);
            }
            Ok(())
        })
    }

    /// Replaces `batch` with the next one. False at the end.
    pub fn pull(&mut self, batch: &mut dyn AnyBatch) -> TaskResult<bool> {
        batch.clear();
        self.source.fill(batch)?;
        Ok(batch.len() > 0)
    }

    /// Replaces a spent iterator with one over the next batch, which is empty at the end.
    #[inline(never)]
    pub fn refill<T: 'static>(&mut self, spent: &mut IntoIter<T>) -> TaskResult<()> {
        // An iterator does not give its allocation back. Freed first, it is likely to be the next one.
        *spent = IntoIter::default();
        let mut batch = Vec::<T>::with_capacity(self.last_len.next_power_of_two());
        self.pull(&mut batch)?;
        self.last_len = batch.len();
        *spent = batch.into_iter();
        Ok(())
    }

    pub fn one_by_one<T>(self) -> OneByOne<T> {
        OneByOne { stream: self, batch: IntoIter::default() }
    }
}

/// A stream's records one at a time, for operators that may stop in the middle of a batch.
pub(crate) struct OneByOne<T> {
    stream: Stream,
    batch: IntoIter<T>,
}

impl<T: 'static> OneByOne<T> {
    #[inline]
    pub fn next(&mut self) -> TaskResult<Option<T>> {
        Ok(self.rest()?.next())
    }

    /// What is left of the current batch, or else the next batch. Empty at the end.
    #[inline]
    pub fn rest(&mut self) -> TaskResult<&mut IntoIter<T>> {
        if self.is_between_batches() {
            self.stream.refill(&mut self.batch)?;
        }
        Ok(&mut self.batch)
    }

    #[inline]
    pub fn is_between_batches(&self) -> bool {
        self.batch.len() == 0
    }
}
