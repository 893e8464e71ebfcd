//! In a task: from the pieces of a partition to its records, or to its bad records.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result};
use stokehold_storage::bad_data;
use stokehold_tables::{BadRecord, Columns, Fault, Reader, RowSink, Rows, Shape, TextFile, json, place_and_fault};

use super::bad_records::Counter;
use super::format::Format;
use super::line_numbers::count_lines_before;
use super::plan::{Piece, Request, Settings};
use crate::batch::{AnyBatch, Stream, typed};
use crate::context::Context;
use crate::data::Data;
use crate::rdd::AnyRdd;
use crate::shipping::Maker;
use crate::storage::failure::read_failure;
use crate::storage::splits::sized_source;
use crate::task::{Partition, ship_operator};

/// All of a reader that is compiled for the user's type.
pub(super) struct RecordType {
    shape: Shape,
    push: fn(Reader, &mut dyn AnyBatch) -> Result<(), Fault>,
    fill: fn(&Columns, Range<usize>, &mut dyn AnyBatch) -> usize,
    new_batch: fn() -> Box<dyn AnyBatch>,
}

impl RecordType {
    pub fn shipped<T: Data>() -> Result<Maker<Self>> {
        Maker::new(&(), |_, ()| Self {
            shape: Shape::of::<T>(),
            push: |row, out| T::deserialize(row).map(|record| typed(out).push(record)),
            fill: |columns, rows, out| columns.fill::<T>(rows, typed(out)),
            new_batch: || Box::new(Vec::<T>::new()),
        })
    }
}

pub(super) fn rows(
    context: &Context,
    site: CallSite,
    mut request: Request,
    shape: fn() -> Shape,
    record_type: Result<Maker<RecordType>>,
) -> Arc<AnyRdd> {
    // It will hold the plan, which therefore must not hold it.
    let (settings, bad_records) = (request.settings.clone(), request.bad_records.take());
    let (wanted, planned) = (request.partitions.unwrap_or(context.default_parallelism()), Mutex::new(None));
    // The bad records must come from the very same pieces.
    let plan = Arc::new(move || -> Result<Vec<Vec<Piece>>> {
        match &mut *planned.lock() {
            Some(partitions) => Ok(Vec::clone(partitions)),
            none => Ok(none.insert(request.plan(&shape(), site.check_partitions(wanted)?)?).clone()),
        }
    });
    let size = |pieces: &Vec<Piece>| Some(pieces.iter().map(|piece| piece.bytes).sum());
    let counter = bad_records.map(|bad_records| {
        let (context, plan, settings, of) = (context.clone(), Arc::clone(&plan), settings.clone(), record_type.clone());
        bad_records.register(Box::new(move |is_wanted| {
            let ship = |of| ship_operator(&(settings.clone(), of), |it, part| bad_records_of(&it.0, &it.1, part));
            let (own_context, plan, settings) = (context.clone(), Arc::clone(&plan), settings.clone());
            let wanted = move || {
                let all = plan()?;
                let mut chosen = Vec::from_iter((0..all.len()).filter(|&at| is_wanted(at)).map(|at| all[at].clone()));
                if settings.is_text() {
                    count_lines_before(&own_context, site, &settings, &all, &mut chosen)?;
                }
                Ok(chosen)
            };
            sized_source(&context, site, of.clone().and_then(ship), wanted, size)
        }))
    });
    let operator = record_type.and_then(|it| {
        ship_operator(&(settings, it, counter), |it, partition| records_of(&it.0, &it.1, it.2.clone(), partition))
    });
    sized_source(context, site, operator, move || plan(), size)
}

fn records_of(
    settings: &Settings,
    of: &Maker<RecordType>,
    mut counter: Option<Counter>,
    partition: &Partition,
) -> TaskResult<Stream> {
    let (mut scan, index, mut skipped) = (Scan::new(settings, of, partition)?, partition.index, 0);
    let unit = if settings.is_text() { "line" } else { "row" };
    Ok(Stream::untyped(move |out| {
        while out.len() == 0 {
            let mut reject = |describe: Describe| match counter {
                Some(_) => {
                    skipped += 1;
                    Ok(())
                }
                None => Err(bad_data(format_args!("{unit} {}", place_and_fault(&describe()?)))),
            };
            if !scan.read(out, &mut reject)? {
                counter.take().into_iter().for_each(|counter| counter.finish(index, skipped));
                break;
            }
        }
        Ok(())
    }))
}

fn bad_records_of(settings: &Settings, of: &Maker<RecordType>, partition: &Partition) -> TaskResult<Stream> {
    let mut scan = Scan::new(settings, of, partition)?;
    let mut good = (scan.record_type.new_batch)();
    Ok(Stream::of(move |out: &mut Vec<BadRecord>| {
        while out.is_empty() && scan.read(&mut *good, &mut |describe| describe().map(|bad| out.push(bad)))? {
            good.clear();
        }
        Ok(())
    }))
}

type Describe<'a> = &'a mut dyn FnMut() -> io::Result<BadRecord>;
type Reject<'a> = &'a mut dyn FnMut(Describe) -> io::Result<()>;

/// Goes through the pieces of a partition.
struct Scan {
    partition: Partition,
    settings: Settings,
    record_type: RecordType,
    /// The current one is the last.
    pieces: Vec<Piece>,
    rows: Option<Box<dyn Rows>>,
}

impl Scan {
    fn new(settings: &Settings, of: &Maker<RecordType>, partition: &Partition) -> TaskResult<Self> {
        let mut pieces: Vec<Piece> = partition.split()?;
        pieces.reverse();
        Ok(Self {
            partition: partition.clone(),
            settings: settings.clone(),
            record_type: of.make()?,
            pieces,
            rows: None,
        })
    }

    /// Reads up to a batch of rows, which may all be bad. False at the end.
    fn read(&mut self, out: &mut dyn AnyBatch, reject: Reject) -> TaskResult<bool> {
        self.partition.task.handle.check_killed()?;
        let Some(piece) = self.pieces.last() else { return Ok(false) };
        let failure = |error| read_failure(&piece.file.input.location, error);
        if self.rows.is_none() {
            self.rows = self.settings.open(piece, &self.record_type.shape).map_err(failure)?;
        }
        let mut sink = Sink { record_type: &self.record_type, out, reject };
        if !self.rows.as_mut().map_or(Ok(false), |rows| rows.read(&mut sink)).map_err(failure)? {
            self.rows = None;
            self.pieces.pop();
        }
        Ok(true)
    }
}

struct Sink<'a, 'b> {
    record_type: &'a RecordType,
    out: &'a mut dyn AnyBatch,
    reject: Reject<'b>,
}

impl RowSink for Sink<'_, '_> {
    fn take(&mut self, row: Reader) -> Result<(), Fault> {
        (self.record_type.push)(row, self.out)
    }

    fn take_columns(&mut self, columns: &Columns, rows: Range<usize>) -> usize {
        (self.record_type.fill)(columns, rows, self.out)
    }

    fn reject(&mut self, describe: Describe) -> io::Result<()> {
        (self.reject)(describe)
    }
}

impl Settings {
    fn is_text(&self) -> bool {
        #[cfg(feature = "parquet")]
        if self.format == Format::Parquet {
            return false;
        }
        true
    }

    fn open(&self, piece: &Piece, shape: &Shape) -> io::Result<Option<Box<dyn Rows>>> {
        let Piece { file, range, lines_before, .. } = piece;
        let known_lines = lines_before.map_or((0, 0), |lines| (range.start, lines));
        let text = || self.text(file).map(|text| TextFile { known_lines, ..text });
        match self.format {
            #[cfg(feature = "csv")]
            Format::Csv => stokehold_tables::csv::open(&text()?, file, range, shape, (&self.rules, &self.dialect)),
            Format::JsonLines => json::open(&text()?, file, range, shape, &self.rules).map(Some),
            #[cfg(feature = "parquet")]
            Format::Parquet => stokehold_tables::parquet::open(file, range, shape, &self.rules).map(Some),
        }
    }
}
