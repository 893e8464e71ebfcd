//! A map task's work: it sends each record to a reducer, after combining those with equal keys if it is asked to.

use std::any::Any;
use std::sync::Arc;

use stokehold_runtime::TaskResult;
use stokehold_scheduler::{Result, Shipped};

use super::combiner::{Combiner, Table};
use super::order::{fixed_hash, partition_by_hash, partition_of_hash};
use crate::batch::{AnyBatch, NewBatch, Stream, new_batch, typed};
use crate::data::{Data, Key};
use crate::shipping::Maker;
use crate::task::{Task, ship_consumer};

/// A user's partitioner, which is given a key and returns its reducer.
pub(crate) type KeyRule = Box<dyn Fn(&dyn Any) -> TaskResult<usize>>;

/// The pieces of a keyed shuffle's map side that depend on the user's types.
pub(crate) struct MapSide {
    new_batch: NewBatch,
    locate: Locate,
    table: Option<Box<dyn Table>>,
    /// Whether its join may share a hot key among tasks.
    may_be_cut: bool,
}

/// Appends the hash of each key if those are wanted, and its reducer if there is a rule.
type Locate = fn(&mut dyn AnyBatch, Option<&KeyRule>, Option<&mut Vec<u64>>, &mut Vec<usize>) -> TaskResult<()>;

impl MapSide {
    /// It writes pairs of these types: what `table` makes of the task's records, or else the records themselves.
    pub fn new<K: Key, V: Data>(table: Option<Box<dyn Table>>) -> Self {
        Self { new_batch: new_batch::<(K, V)>, locate: locate::<K, V>, table, may_be_cut: false }
    }

    pub fn cut_if(self, may_be_cut: bool) -> Self {
        Self { may_be_cut, ..self }
    }
}

fn locate<K: Key, V: Data>(
    batch: &mut dyn AnyBatch,
    rule: Option<&KeyRule>,
    mut hashes: Option<&mut Vec<u64>>,
    reducers: &mut Vec<usize>,
) -> TaskResult<()> {
    for (key, _) in typed::<(K, V)>(batch).as_slice() {
        if let Some(hashes) = &mut hashes {
            hashes.push(fixed_hash(key));
        }
        if let Some(rule) = rule {
            reducers.push(rule(key)?);
        }
    }
    Ok(())
}

/// The consumer of a keyed shuffle's map tasks.
pub(crate) fn scatter(map_side: Result<Maker<MapSide>>, rule: Option<Result<Maker<KeyRule>>>) -> Result<Shipped> {
    ship_consumer(&(map_side?, rule.transpose()?), |makers: Arc<(Maker<MapSide>, Option<Maker<KeyRule>>)>, task| {
        let (MapSide { new_batch, locate, table, may_be_cut }, rule) =
            (makers.0.make()?, makers.1.as_ref().map(Maker::make).transpose()?);
        let (mut records, mut writer) = (task.records()?, task.shuffle());
        let (mut batch, mut hashes, mut reducers, count) =
            (new_batch(), Vec::new(), Vec::new(), task.handle.sections());
        let mut send = |mut pairs: Stream| -> TaskResult<()> {
            while pairs.pull(&mut *batch)? {
                reducers.clear();
                hashes.clear();
                let wanted = (may_be_cut || rule.is_none()).then_some(&mut hashes);
                locate(&mut *batch, rule.as_ref(), wanted, &mut reducers)?;
                if rule.is_none() {
                    reducers.extend(hashes.iter().map(|&hash| partition_of_hash(hash, count)));
                }
                match may_be_cut {
                    true => writer.write_for_join(&*batch, &reducers, &hashes)?,
                    false => writer.write(&*batch, &reducers)?,
                }
            }
            Ok(())
        };
        match table.map(Combiner::new) {
            None => send(records)?,
            Some(mut combiner) => {
                let (mut reservation, mut has_more) = (task.handle.reservation(), true);
                while has_more {
                    has_more = combiner.fill(&mut records, &mut reservation)?;
                    send(combiner.drain())?;
                    reservation.release();
                }
            }
        }
        Ok(())
    })
    .map(Shipped::blind)
}

/// Round robin. It depends on the order of its input, but a rerun that deals otherwise has another digest, and then
/// everything that read the first deal is computed again.
pub(crate) fn deal(task: &Task, new_batch: NewBatch) -> TaskResult<()> {
    let (mut records, reducers) = (task.records()?, task.handle.sections());
    let mut turns = (partition_by_hash(&task.partition, reducers)..reducers).chain((0..reducers).cycle());
    write_shuffle(task, new_batch, &mut |batch, reducers| {
        records.pull(batch)?;
        reducers.extend(turns.by_ref().take(batch.len()));
        Ok(())
    })
}

/// Fills an empty batch, and appends the reducer of each of its records. It leaves both empty at the end.
type NextBatch<'a> = &'a mut dyn FnMut(&mut dyn AnyBatch, &mut Vec<usize>) -> TaskResult<()>;

pub(crate) fn write_shuffle(task: &Task, new_batch: NewBatch, next: NextBatch) -> TaskResult<()> {
    let (mut writer, mut batch, mut reducers) = (task.shuffle(), new_batch(), Vec::new());
    loop {
        next(&mut *batch, &mut reducers)?;
        if reducers.is_empty() {
            return Ok(());
        }
        writer.write(&*batch, &reducers)?;
        batch.clear();
        reducers.clear();
    }
}
