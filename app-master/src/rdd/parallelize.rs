//! An RDD from the driver's own values.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use stokehold_scheduler::{CallSite, Partitions, Result, Shipped};

use super::Rdd;
use super::any::AnyRdd;
use crate::batch::{Stream, fill_batch};
use crate::codec::{self, CodecError};
use crate::context::Context;
use crate::data::Data;
use crate::task::ship_operator;

impl Context {
    /// Cuts `records` into that many even slices, in order. Each slice travels with the task that reads it.
    ///
    /// ```
    /// let numbers = stokehold::Context::local()?.parallelize(1..=5, 2);
    /// assert_eq!(numbers.collect()?, [1, 2, 3, 4, 5]);
    /// # Ok::<(), stokehold::Error>(())
    /// ```
    #[track_caller]
    pub fn parallelize<T: Data>(&self, records: impl IntoIterator<Item = T>, partitions: usize) -> Rdd<T> {
        let records: Vec<T> = records.into_iter().collect();
        let encode = |slice: Range<usize>| codec::encode(&&records[slice]);
        Rdd::new(self.sliced(CallSite::caller("parallelize"), records.len(), partitions, &encode, read_slice::<T>()))
    }

    fn sliced(
        &self,
        site: CallSite,
        records: usize,
        partitions: usize,
        encode: &dyn Fn(Range<usize>) -> Result<Vec<u8>, CodecError>,
        operator: Result<Shipped>,
    ) -> Arc<AnyRdd> {
        let start = |slice: usize| (slice as u128 * records as u128 / partitions as u128) as usize;
        let slice = |slice| Ok(Bytes::from(encode(start(slice)..start(slice + 1))?).into());
        let slices: Result<Vec<_>> =
            site.check_partitions(partitions).and_then(|count| (0..count).map(slice).collect());
        AnyRdd::new(self, site, operator, Vec::new(), Partitions::Splits(Box::new(move || slices.clone())))
    }
}

fn read_slice<T: Data>() -> Result<Shipped> {
    ship_operator(&(), |_, partition| {
        let mut records = partition.split::<Vec<T>>()?.into_iter();
        Ok(Stream::of(move |out: &mut Vec<T>| {
            fill_batch(out, &mut records);
            Ok(())
        }))
    })
}
