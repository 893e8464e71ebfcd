//! An RDD from the driver's own values.

use std::marker::PhantomData;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Rdd;
use crate::codec;
use crate::context::Context;
use crate::data::Data;
use crate::error::Result;
use crate::plan::{Operator, Partition, Partitions, Site, Stream, fill_batch};
use crate::scheduler::TaskResult;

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
        let site = Site::caller("parallelize");
        let records: Vec<T> = records.into_iter().collect();
        let slices = site.check_partitions(partitions).and_then(|count| slice(&records, count));
        Rdd::new(self, site, Slices(PhantomData), Vec::new(), Partitions::Splits(Box::new(move || slices.clone())))
    }
}

fn slice<T: Data>(records: &[T], count: usize) -> Result<Vec<Bytes>> {
    let start = |slice: usize| (slice as u128 * records.len() as u128 / count as u128) as usize;
    (0..count).map(|slice| Ok(codec::encode(&&records[start(slice)..start(slice + 1)])?.into())).collect()
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Slices<T>(PhantomData<T>);

impl<T: Data> Operator for Slices<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let mut records = partition.split::<Vec<T>>()?.into_iter();
        Ok(move |out: &mut Vec<T>| {
            fill_batch(out, &mut records);
            Ok(())
        })
    }
}
