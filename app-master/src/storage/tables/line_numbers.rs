//! Bad records are saved with their lines' numbers. Counting from the start of a large file in each of its parts would
//! cost the square of its size, so one job counts each part's lines first.

use std::collections::BTreeMap;

use stokehold_scheduler::{CallSite, Result};
use stokehold_storage::Location;

use super::plan::{Piece, Settings};
use crate::batch::Stream;
use crate::context::Context;
use crate::rdd::Rdd;
use crate::storage::failure::read_failure;
use crate::storage::splits::sized_source;
use crate::task::ship_operator;

/// Sets `lines_before` in the `chosen` partitions, out of `all`.
pub(super) fn count_lines_before(
    context: &Context,
    site: CallSite,
    settings: &Settings,
    all: &[Vec<Piece>],
    chosen: &mut [Vec<Piece>],
) -> Result<()> {
    let mut last_starts = BTreeMap::new();
    for piece in chosen.iter().flatten() {
        let last = last_starts.entry(&piece.file.input.location).or_insert(0);
        *last = piece.range.start.max(*last);
    }
    let is_earlier =
        |piece: &&Piece| last_starts.get(&piece.file.input.location).is_some_and(|&last| piece.range.end <= last);
    let earlier = Vec::from_iter(all.iter().flatten().filter(is_earlier).cloned());
    if earlier.is_empty() {
        return Ok(());
    }
    let counter = ship_operator(settings, |settings, partition| {
        let Piece { file, range, .. } = partition.split()?;
        let lines = settings.text(&file).and_then(|text| text.count_lines(&range));
        let mut lines = Some(lines.map_err(|error| read_failure(&file.input.location, error))?);
        Ok(Stream::of_each(move || Ok(lines.take())))
    });
    let splits = earlier.clone();
    let counts = sized_source(context, site, counter, move || Ok(splits.clone()), |piece| Some(piece.bytes));
    let mut before = BTreeMap::new();
    for (piece, lines) in earlier.iter().zip(Rdd::<u64>::new(counts).collect()?) {
        let so_far = before.get(&place(piece, piece.range.start)).copied().unwrap_or(0);
        before.insert(place(piece, piece.range.end), so_far + lines);
    }
    for piece in chosen.iter_mut().flatten() {
        piece.lines_before = before.get(&place(piece, piece.range.start)).copied();
    }
    Ok(())
}

fn place(piece: &Piece, offset: u64) -> (Location, u64) {
    (piece.file.input.location.clone(), offset)
}
