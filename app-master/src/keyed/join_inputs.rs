//! Opens the two inputs of a join in the order of their hashes: all of a partition, or the share that the task has.

use std::cell::Cell;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use stokehold_runtime::{Selection, TaskResult};
use stokehold_scheduler::JoinShare;

use crate::batch::{AnyBatch, Stream, typed};
use crate::data::{Data, Key};
use crate::shuffle::{ByHash, Shelves, fixed_hash, new_shelves, sort, sorted};
use crate::task::Partition;

/// The pieces that depend on the user's types.
pub(super) struct JoinInput {
    shelves: Box<dyn Shelves>,
    retain: fn(&mut dyn AnyBatch, &RangeInclusive<u64>),
}

impl JoinInput {
    pub fn of<K: Key, V: Data>() -> Self {
        Self {
            shelves: new_shelves::<K, V>(ByHash),
            retain: |batch, hashes| typed::<(K, V)>(batch).retain(|(key, _)| hashes.contains(&fixed_hash(key))),
        }
    }
}

/// Also returns the input that is cut, if one is.
pub(super) fn open_inputs(
    partition: &Partition,
    [left, right]: [JoinInput; 2],
) -> TaskResult<([Stream; 2], Option<usize>)> {
    let Some(JoinShare { hashes, cut, .. }) = partition.share() else {
        return Ok(([sorted(partition, 0, left.shelves)?, sorted(partition, 1, right.shelves)?], None));
    };
    let records = Rc::new(Cell::new(0));
    let open = |dependency, input: &JoinInput, maps: Range<usize>| -> TaskResult<Stream> {
        let selection = Selection { maps, hashes: hashes.clone() };
        let mut pairs = partition.selected_input(dependency, selection, input.shelves.new_batch())?;
        let (retain, hashes, records) = (input.retain, hashes.clone(), Rc::clone(&records));
        Ok(Stream::untyped(move |out| {
            while out.len() == 0 && pairs.pull(out)? {
                retain(out, &hashes);
            }
            records.set(records.get() + out.len() as u64);
            Ok(())
        }))
    };
    let open_sorted = |dependency, input: JoinInput| {
        sort(&partition.task.handle, open(dependency, &input, Selection::ALL.maps)?, input.shelves)
    };
    let Some(cut) = cut else { return Ok(([open_sorted(0, left)?, open_sorted(1, right)?], None)) };

    let (ours, theirs) = if cut.input == 0 { (left, right) } else { (right, left) };
    let whole = open_sorted(1 - cut.input, theirs)?;
    // One task streams the side with more records, so only a cut of that side keeps the order of the rows. If it may be
    // the other, the first share does all the work. Every share counts the same, so they agree.
    let (mut inputs, cut_input) = match records.get() < cut.records {
        true => ([open(cut.input, &ours, cut.maps.clone())?, whole], Some(cut.input)),
        false if cut.maps.start == 0 => ([open(cut.input, &ours, Selection::ALL.maps)?, whole], None),
        false => ([(); 2].map(|()| Stream::untyped(|_| Ok(()))), None),
    };
    inputs.rotate_left(cut.input);
    Ok((inputs, cut_input))
}
