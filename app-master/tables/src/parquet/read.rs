//! The rows of some row groups. Only the columns that are needed are fetched, a group at a time.

use std::io;
use std::ops::Range;

use arrow_array::RecordBatch;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescPtr;
use stokehold_storage::{InputFile, TableFile, bad_data};

use super::footer::{self, fetch, guarded};
use super::legacy::Calendar;
use super::projection::Projection;
use super::values::Decoder;
use crate::convert::{Reader, Rules};
use crate::rows::{BATCH, BATCH_BYTES, BadRecord, Binding, RowSink, Rows, Source};
use crate::shape::Shape;
use crate::value::Value;

pub fn open(file: &TableFile, groups: &Range<u64>, shape: &Shape, rules: &Rules) -> io::Result<Box<dyn Rows>> {
    guarded(|| {
        let footer = footer::read(&file.input)?;
        let Projection { binding, leaves, .. } = Projection::new(shape, footer.schema().fields(), file)?;
        let needed = Vec::from_iter((0..leaves.len()).filter(|&leaf| leaves[leaf]));
        let (all, groups) = (footer.metadata().row_groups(), groups.start as usize..groups.end as usize);
        let widest = all[groups.clone()].iter().map(|group| row_size(group, &needed)).max().unwrap_or(0);
        let row = all[..groups.start].iter().map(|group| group.num_rows() as u64).sum();
        let (schema, calendar) = (footer.parquet_schema(), Calendar::of(footer.metadata().file_metadata()));
        let (leaves, mask) =
            (needed.iter().map(|&leaf| schema.column(leaf)).collect(), ProjectionMask::leaves(schema, needed));
        let builder = ParquetPushDecoderBuilder::new_with_metadata(footer).with_projection(mask);
        let builder = builder.with_batch_size((BATCH_BYTES / widest.max(1)).clamp(1, BATCH));
        let decoder = builder.with_row_groups(groups.collect()).build().map_err(damaged)?;
        let columns =
            binding.slots.iter().filter_map(|slot| if let Source::Column(at) = slot.source { Some(at) } else { None });
        let mut columns = Vec::from_iter(columns);
        columns.sort_unstable();
        let (file, rules) = (file.input.clone(), rules.clone());
        Ok(Box::new(ParquetRows { file, decoder, binding, columns, leaves, calendar, rules, row }) as _)
    })
}

struct ParquetRows {
    file: InputFile,
    decoder: ParquetPushDecoder,
    binding: Binding,
    /// Which of the file's columns a batch has.
    columns: Vec<usize>,
    leaves: Vec<ColumnDescPtr>,
    calendar: Calendar,
    rules: Rules,
    /// How many of the file's rows come before the next.
    row: u64,
}

impl ParquetRows {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        loop {
            match self.decoder.try_decode().map_err(damaged)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = fetch(&self.file, &ranges)?;
                    self.decoder.push_ranges(ranges, bytes).map_err(damaged)?;
                }
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}

impl Rows for ParquetRows {
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool> {
        let Some(batch) = guarded(|| self.next_batch())? else { return Ok(false) };
        let mut columns = guarded(|| {
            let mut decoder = Decoder { leaves: self.leaves.iter(), calendar: self.calendar };
            let mut columns = vec![Vec::new().into_iter(); self.columns.last().map_or(0, |last| last + 1)];
            for (nth, &at) in self.columns.iter().enumerate() {
                columns[at] = decoder.values(batch.column(nth)).into_iter();
            }
            Ok(columns)
        })?;
        for _ in 0..batch.num_rows() {
            self.row += 1;
            let row =
                self.binding.row(|at, _| columns[at].next().unwrap_or(Value::Unreadable("its column ends early")));
            if let Err(fault) = sink.take(Reader::new(&row, &self.rules)) {
                self.binding.check_is_of_the_row(&fault)?;
                let file = self.file.location.name().display().to_string();
                sink.reject(&mut || Ok(BadRecord::new(&file, self.row, &fault, row.to_string().as_bytes())))?;
            }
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
