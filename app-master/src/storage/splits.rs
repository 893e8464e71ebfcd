//! The ways to share files out among tasks.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stokehold_scheduler::{CallSite, Partitions, Result, Shipped, Split};
use stokehold_storage::InputFile;

use super::failure::unreadable;
use crate::codec;
use crate::context::Context;
use crate::rdd::AnyRdd;

/// Large, because a map task's combiner sends each of its keys through the shuffle once.
const MAX_SPLIT: u64 = 128 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FileSplit {
    pub file: InputFile,
    pub range: Range<u64>,
}

impl FileSplit {
    pub fn size(&self) -> Option<u64> {
        Some(self.range.end - self.range.start)
    }
}

/// An RDD with no parents. The first action calls `splits`, and each becomes a partition that `operator` reads.
pub(super) fn source<S: Serialize>(
    context: &Context,
    site: CallSite,
    operator: Result<Shipped>,
    splits: impl Fn() -> Result<Vec<S>> + Send + Sync + 'static,
) -> Arc<AnyRdd> {
    sized_source(context, site, operator, splits, |_| None)
}

/// The same, for splits that know how many bytes they read. One task may then read several small ones.
pub(super) fn sized_source<S: Serialize>(
    context: &Context,
    site: CallSite,
    operator: Result<Shipped>,
    splits: impl Fn() -> Result<Vec<S>> + Send + Sync + 'static,
    size: impl Fn(&S) -> Option<u64> + Send + Sync + 'static,
) -> Arc<AnyRdd> {
    let encode = move |split: &S| Ok(Split { description: Bytes::from(codec::encode(split)?), size: size(split) });
    let encoded = move || splits()?.iter().map(&encode).collect();
    AnyRdd::new(context, site, operator, Vec::new(), Partitions::Splits(Box::new(encoded)))
}

/// Opening a file costs about as much as reading this many bytes.
pub(super) const OPEN_COST: u64 = 256 << 10;

/// Cuts the files evenly, at multiples of their `unit`, into at least `wanted` splits if they have as many units.
/// No split spans two files, and an empty file has none.
pub(super) fn cut(
    files: &[InputFile],
    wanted: usize,
    unit: impl Fn(&InputFile) -> io::Result<u64>,
) -> Result<Vec<FileSplit>> {
    let total: u64 = files.iter().map(InputFile::size).sum();
    let mut splits = Vec::new();
    for file in files.iter().filter(|file| file.size() > 0) {
        splits.extend(cut_file(file, total, wanted, &unit)?.map(|range| FileSplit { file: file.clone(), range }));
    }
    Ok(splits)
}

/// The same for one file that is not empty, out of `total` bytes.
pub(super) fn cut_file(
    file: &InputFile,
    total: u64,
    wanted: usize,
    unit: impl Fn(&InputFile) -> io::Result<u64>,
) -> Result<impl Iterator<Item = Range<u64>>> {
    let unit = unit(file).map_err(|error| unreadable(&file.location, error))?;
    let units = file.size() / unit;
    let count = share(file.size(), total, wanted).min(units);
    let boundary = move |index: u64| (u128::from(units) * u128::from(index) / u128::from(count)) as u64 * unit;
    Ok((0..count).map(move |index| boundary(index)..boundary(index + 1)))
}

/// How many of the `wanted` splits `len` bytes out of `total` deserve.
pub(super) fn share(len: u64, total: u64, wanted: usize) -> u64 {
    let share = (u128::from(len) * wanted as u128).div_ceil(total.max(1).into()) as u64;
    share.max(len.div_ceil(MAX_SPLIT))
}

/// Gathers neighbours that cannot be cut into `count` runs of about equal weight, or one each if they are fewer.
pub(super) fn gather<T>(items: Vec<T>, count: u64, weight: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (mut items_left, mut weight_left) = (items.len() as u64, items.iter().map(&weight).sum::<u64>());
    let mut items = items.into_iter().peekable();
    let runs = (1..=count.max(1).min(items_left)).rev().map(|runs_left| {
        let (goal, mut taken, mut run) = (weight_left / runs_left, 0, Vec::new());
        while let Some(item) = items.next_if(|item| {
            run.is_empty() || runs_left == 1 || (items_left >= runs_left && taken + weight(item) / 2 < goal)
        }) {
            taken += weight(&item);
            items_left -= 1;
            run.push(item);
        }
        weight_left -= taken;
        run
    });
    runs.collect()
}

#[cfg(test)]
mod tests {
    use stokehold_storage::{Location, Version};

    use super::*;

    #[test]
    fn splits_are_even_bounded_and_never_empty() {
        let sizes = |lens: &[u64], wanted, unit| -> Vec<u64> {
            let location = Location::parse("/file".as_ref()).unwrap();
            let file = |&len| InputFile { location: location.clone(), version: Version { len, tag: String::new() } };
            let splits = cut(&Vec::from_iter(lens.iter().map(file)), wanted, |_| Ok(unit)).unwrap();
            splits.iter().map(|split| split.range.end - split.range.start).collect()
        };
        assert_eq!(sizes(&[10], 3, 1), [3, 3, 4]);
        assert_eq!(sizes(&[0, 2], 5, 1), [1, 1]);
        assert_eq!(sizes(&[3 * MAX_SPLIT], 1, 1), [MAX_SPLIT; 3]);
        assert_eq!(sizes(&[50], 2, 10), [20, 30]);
    }

    #[test]
    fn runs_are_balanced_and_keep_every_item_in_order() {
        let runs = |weights: &[u64], count| gather(weights.to_vec(), count, |&weight| weight);
        assert_eq!(runs(&[4, 4, 4, 4], 2), [[4, 4], [4, 4]]);
        assert_eq!(runs(&[90, 2, 2, 2, 2], 3), [&[90][..], &[2, 2], &[2, 2]]);
        assert_eq!(runs(&[1, 1, 90], 3), [[1], [1], [90]]);
        assert_eq!(runs(&[0, 0], 0), [[0, 0]]);
        assert_eq!(runs(&[7], 5), [[7]]);
        assert!(runs(&[], 2).is_empty());
    }
}
