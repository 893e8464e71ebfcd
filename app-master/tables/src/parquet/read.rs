//! The rows of some row groups. Only the columns that are needed are fetched, a group at a time.

use std::io;
use std::ops::Range;

use arrow_array::RecordBatch;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescPtr;
use stokehold_storage::{InputFile, TableFile, bad_data};

use super::columns::{Days, convert};
use super::footer::{self, fetch, guarded};
use super::legacy::Calendar;
use super::projection::Projection;
use super::values::Decoder;
use crate::convert::{Reader, Rules};
use crate::rows::{BATCH, BATCH_BYTES, BadRecord, Binding, RowSink, Rows, Source, Typed, give_columns};
use crate::shape::Shape;
use crate::value::Value;

/// Decoding has a price for each batch, so more rows than a batch has are decoded at once.
const DECODED_AT_ONCE: usize = 16 * BATCH;

pub fn open(file: &TableFile, groups: &Range<u64>, shape: &Shape, rules: &Rules) -> io::Result<Box<dyn Rows>> {
    guarded(|| {
        let footer = footer::read(&file.input)?;
        let Projection { binding, leaves, .. } = Projection::new(shape, footer.schema().fields(), file)?;
        let needed = Vec::from_iter((0..leaves.len()).filter(|&leaf| leaves[leaf]));
        let (all, groups) = (footer.metadata().row_groups(), groups.start as usize..groups.end as usize);
        let widest = all[groups.clone()].iter().map(|group| row_size(group, &needed)).max().unwrap_or(0);
        let row = all[..groups.start].iter().map(|group| group.num_rows() as u64).sum();
        let (schema, calendar) = (footer.parquet_schema(), Calendar::of(footer.metadata().file_metadata()));
        let leaves = Vec::from_iter(needed.iter().map(|&leaf| schema.column(leaf)));
        let has_true_sizes = all[groups.clone()].iter().all(|group| counts_repeats(group, &needed));
        let mask = ProjectionMask::leaves(schema, needed);
        let columns =
            binding.slots.iter().filter_map(|slot| if let Source::Column(at) = slot.source { Some(at) } else { None });
        let mut columns = Vec::from_iter(columns);
        columns.sort_unstable();
        let typed = Typed::new(shape, &binding, rules).filter(|_| leaves.len() == columns.len());
        let most = if typed.is_some() && has_true_sizes { DECODED_AT_ONCE } else { BATCH };
        let builder = ParquetPushDecoderBuilder::new_with_metadata(footer).with_projection(mask);
        let builder = builder.with_batch_size((BATCH_BYTES / widest.max(1)).clamp(1, most));
        let decoder = builder.with_row_groups(groups.collect()).build().map_err(damaged)?;
        let table = Table { file: file.input.clone(), binding, columns, leaves, calendar, rules: rules.clone() };
        Ok(Box::new(ParquetRows { table, decoder, decoded: None, typed, days: Days::default(), row }) as _)
    })
}

struct ParquetRows {
    table: Table,
    decoder: ParquetPushDecoder,
    /// The rows that were decoded last, and how many of them have been given.
    decoded: Option<(RecordBatch, usize)>,
    typed: Option<Typed>,
    days: Days,
    /// How many of the file's rows come before the next.
    row: u64,
}

struct Table {
    file: InputFile,
    binding: Binding,
    /// Which of the file's columns a batch has.
    columns: Vec<usize>,
    leaves: Vec<ColumnDescPtr>,
    calendar: Calendar,
    rules: Rules,
}

impl ParquetRows {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        loop {
            if let Some((batch, given)) = self.decoded.as_mut().filter(|(batch, given)| *given < batch.num_rows()) {
                let rows = BATCH.min(batch.num_rows() - *given);
                *given += rows;
                return Ok(Some(batch.slice(*given - rows, rows)));
            }
            self.decoded = None;
            match self.decoder.try_decode().map_err(damaged)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = fetch(&self.table.file, &ranges)?;
                    self.decoder.push_ranges(ranges, bytes).map_err(damaged)?;
                }
                DecodeResult::Data(batch) => self.decoded = Some((batch, 0)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}

type Values<'a> = Vec<Vec<Value<'a>>>;

impl Table {
    fn convert(&self, batch: &RecordBatch, typed: &mut Typed, days: &mut Days) {
        let Typed { columns, slots } = typed;
        columns.clear();
        columns.rows = batch.num_rows();
        for (column, slot) in columns.fields.iter_mut().zip(&*slots) {
            if let Some(Source::Column(at)) = slot.map(|slot| &self.binding.slots[slot].source) {
                let nth = self.columns.partition_point(|other| other < at);
                let decoder = Decoder { leaves: self.leaves[nth..].iter(), calendar: self.calendar };
                convert(batch.column(nth), column, &mut columns.odd, (decoder, days, &self.rules));
            }
        }
        typed.fill_constants(&self.binding, &self.rules);
    }

    /// Those of each of the file's columns, as far as it is needed.
    fn values<'a>(&self, batch: &'a RecordBatch) -> Values<'a> {
        let mut decoder = Decoder { leaves: self.leaves.iter(), calendar: self.calendar };
        let mut values = vec![Vec::new(); self.columns.last().map_or(0, |last| last + 1)];
        for (nth, &at) in self.columns.iter().enumerate() {
            values[at] = decoder.values(batch.column(nth));
        }
        values
    }

    /// `before` is how many of the file's rows come before the batch.
    fn give(&self, values: &mut Values, before: u64, index: usize, sink: &mut dyn RowSink) -> io::Result<()> {
        let ended = || Value::Unreadable("its column ends early");
        let row = self.binding.row(|at, _| values[at].get_mut(index).map_or_else(ended, std::mem::take));
        let Err(fault) = sink.take(Reader::new(&row, &self.rules)) else { return Ok(()) };
        self.binding.check_is_of_the_row(&fault)?;
        let (file, number) = (self.file.location.name().display().to_string(), before + index as u64 + 1);
        sink.reject(&mut || Ok(BadRecord::new(&file, number, &fault, row.to_string().as_bytes())))
    }
}

impl Rows for ParquetRows {
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let Some(batch) = guarded(|| self.next_batch())? else { return Ok(false) };
        let (table, before, mut values) = (&self.table, self.row, None);
        self.row += batch.num_rows() as u64;
        let mut give_value = |index, sink: &mut dyn RowSink| match &mut values {
            Some(values) => table.give(values, before, index, sink),
            none => table.give(none.insert(guarded(|| Ok(table.values(&batch)))?), before, index, sink),
        };
        match &mut self.typed {
            Some(typed) => {
                guarded(|| {
                    table.convert(&batch, typed, &mut self.days);
                    Ok(())
                })?;
                give_columns(&mut typed.columns, sink, &mut give_value)?;
            }
            None => (0..batch.num_rows()).try_for_each(|index| give_value(index, sink))?,
        }
        Ok(true)
    }
}

fn damaged(_: parquet::errors::ParquetError) -> io::Error {
    bad_data("a page of it is damaged, or is compressed or encoded in a way that is not supported, such as LZO")
}

/// The average bytes of a row once it is decoded. A dictionary hides repeats, unless the writer has counted them.
fn row_size(group: &RowGroupMetaData, needed: &[usize]) -> usize {
    let columns = needed.iter().map(|&leaf| group.column(leaf));
    let sizes = columns.map(|column| column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size()));
    (sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(0) as usize
}

/// Whether [`row_size`] can be trusted.
fn counts_repeats(group: &RowGroupMetaData, needed: &[usize]) -> bool {
    needed.iter().map(|&leaf| group.column(leaf)).all(|column| match column.column_type() {
        PhysicalType::BYTE_ARRAY => column.unencoded_byte_array_data_bytes().is_some(),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => column.column_descr().type_length() <= 32,
        _ => true,
    })
}
