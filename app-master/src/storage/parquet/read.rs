//! Reading: the driver shares out the row groups, and a task fetches the columns that it needs, a group at a time.

use std::any::type_name;
use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, StructArray};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData};
use serde::{Deserialize, Serialize};
use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Result, Shipped};
use stokehold_storage::{InputFile, bad_data, map_in_parallel};

use super::columns;
use super::shape::Shape;
use crate::batch::{AnyBatch, BatchLimit, Stream, typed};
use crate::context::Context;
use crate::data::Data;
use crate::rdd::{AnyRdd, Rdd};
use crate::storage::failure::{list, read_failure, unreadable};
use crate::storage::splits::{gather, share, source};
use crate::task::{Partition, ship_operator};

/// Most footers fit in this, and so take one request.
const FOOTER_GUESS: u64 = 64 << 10;

impl Context {
    /// The rows of Parquet files, as structs. See [`storage`](crate::storage) for paths. Needs the `parquet` feature.
    ///
    /// Fields are matched with columns by name, and no other column is read. An `Option` takes nulls, and is `None`
    /// in a file that lacks its column. Partitions are runs of whole row groups.
    ///
    /// ```
    /// use serde::{Deserialize, Serialize};
    ///
    /// #[derive(Clone, Serialize, Deserialize)]
    /// struct Ship { name: String, boilers: i32 }
    ///
    /// #[derive(Clone, Serialize, Deserialize)]
    /// struct Boilers { boilers: i64 }
    ///
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path().join("ships");
    /// let ctx = stokehold::Context::local()?;
    /// ctx.parallelize([Ship { name: "Olympic".into(), boilers: 29 }], 1).save_as_parquet(&folder)?;
    /// assert_eq!(ctx.parquet_file::<Boilers>(&folder).map(|ship| ship.boilers).collect()?, [29]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn parquet_file<T: Data>(&self, path: impl AsRef<Path>) -> Rdd<T> {
        let operator = ship_operator(&(), |_, partition| {
            read_rows(partition, Shape::of::<T>(), type_name::<T>(), |batch, out| {
                serde_arrow::from_record_batch(batch).map(|rows: Vec<T>| *typed(out) = rows)
            })
        });
        Rdd::new(self.row_groups(CallSite::caller("parquet_file"), path.as_ref(), operator))
    }

    fn row_groups(&self, site: CallSite, path: &Path, operator: Result<Shipped>) -> Arc<AnyRdd> {
        let (path, wanted) = (path.to_owned(), self.default_parallelism());
        source(self, site, operator, move || splits(&path, wanted))
    }
}

#[derive(Serialize, Deserialize)]
struct RowGroups {
    file: InputFile,
    indices: Vec<usize>,
}

fn splits(path: &Path, wanted: usize) -> Result<Vec<RowGroups>> {
    let mut files = list(path)?;
    files.retain(|file| file.size() > 0);
    let total = files.iter().map(InputFile::size).sum();
    let splits = map_in_parallel(&files, |file| -> Result<Vec<RowGroups>> {
        let footer = guarded(|| footer(file)).map_err(|error| unreadable(&file.location, error))?;
        let size = |&index: &usize| footer.row_group(index).compressed_size().clamp(0, file.size() as i64) as u64;
        let runs = gather((0..footer.num_row_groups()).collect(), share(file.size(), total, wanted), size);
        Ok(runs.into_iter().map(|indices| RowGroups { file: file.clone(), indices }).collect())
    })?;
    Ok(splits.into_iter().flatten().collect())
}

fn footer(file: &InputFile) -> io::Result<ParquetMetaData> {
    let invalid = |error| bad_data(format_args!("it is not Parquet, or is cut short: {error}"));
    let decoder = ParquetMetaDataPushDecoder::try_new(file.size()).map_err(invalid)?;
    let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
    let tail = file.size().saturating_sub(FOOTER_GUESS)..file.size();
    let mut ranges = vec![tail];
    loop {
        let bytes = fetch(file, &ranges)?;
        decoder.push_ranges(ranges, bytes).map_err(invalid)?;
        match decoder.try_decode().map_err(invalid)? {
            DecodeResult::NeedsData(more) => ranges = more,
            DecodeResult::Data(footer) => return Ok(footer),
            DecodeResult::Finished => return Err(bad_data("it has no Parquet footer")),
        }
    }
}

/// Ranges that touch share a request.
fn fetch(file: &InputFile, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    if ranges.iter().any(|range| range.start > range.end || range.end > file.size()) {
        return Err(bad_data("it is damaged: its footer points outside it"));
    }
    let runs = Vec::from_iter(ranges.chunk_by(|a, b| a.end == b.start));
    let fetched = map_in_parallel(&runs, |run| -> io::Result<Vec<Bytes>> {
        let mut bytes = Bytes::from(file.read(run[0].start..run[run.len() - 1].end)?);
        Ok(run.iter().map(|range| bytes.split_to((range.end - range.start) as usize)).collect())
    })?;
    Ok(fetched.concat())
}

/// Turns a batch of columns into one of the user's records.
type ToRecords = fn(&RecordBatch, &mut dyn AnyBatch) -> serde_arrow::Result<()>;

fn read_rows(
    partition: &Partition,
    shape: Shape,
    type_name: &'static str,
    to_records: ToRecords,
) -> TaskResult<Stream> {
    let RowGroups { file, indices } = partition.split()?;
    let reader = guarded(|| RowReader::open(file.clone(), indices, shape, type_name));
    let mut reader = reader.map_err(|error| read_failure(&file.location, error))?;
    let mut fill = move |out: &mut dyn AnyBatch| {
        let Some(batch) = guarded(|| reader.next_batch())? else { return Ok(()) };
        if let Some(path) = columns::find_null(&reader.shape, &StructArray::from(batch.clone()), &|_| false) {
            return Err(misfit(
                type_name,
                format_args!("`{}` holds a null, which only an `Option` takes", path.join(".")),
            ));
        }
        to_records(&batch, out).map_err(|error| misfit(type_name, error))
    };
    Ok(Stream::untyped(move |out| fill(out).map_err(|error| read_failure(&file.location, error))))
}

struct RowReader {
    file: InputFile,
    shape: Shape,
    decoder: ParquetPushDecoder,
}

impl RowReader {
    fn open(file: InputFile, row_groups: Vec<usize>, shape: Shape, type_name: &str) -> io::Result<Self> {
        let metadata = columns::reader_metadata(footer(&file)?).map_err(bad_data)?;
        let (row, mut needed) = (DataType::Struct(metadata.schema().fields().clone()), Vec::new());
        columns::mark_needed(Some(&shape), &row, &mut needed).map_err(|cause| misfit(type_name, cause))?;
        let needed = ProjectionMask::leaves(metadata.parquet_schema(), (0..needed.len()).filter(|&leaf| needed[leaf]));
        let groups = row_groups.iter().filter_map(|&index| metadata.metadata().row_groups().get(index));
        let widest = groups.map(|group| row_size(group, &needed)).max().unwrap_or(0);
        let builder =
            ParquetPushDecoderBuilder::new_with_metadata(metadata).with_batch_size(BatchLimit::length(widest));
        let decoder = builder.with_projection(needed).with_row_groups(row_groups).build().map_err(bad_data)?;
        Ok(Self { file, shape, decoder })
    }

    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        loop {
            match self.decoder.try_decode().map_err(bad_data)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = fetch(&self.file, &ranges)?;
                    self.decoder.push_ranges(ranges, bytes).map_err(bad_data)?;
                }
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}

/// The average bytes of a row once it is decoded. A dictionary hides repeats, unless the writer has counted them.
fn row_size(group: &RowGroupMetaData, needed: &ProjectionMask) -> usize {
    let columns = group.columns().iter().enumerate().filter(|(leaf, _)| needed.leaf_included(*leaf));
    let sizes =
        columns.map(|(_, column)| column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size()));
    (sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(0) as usize
}

fn misfit(type_name: &str, cause: impl Display) -> io::Error {
    bad_data(format_args!("its rows do not fit `{type_name}`: {cause}"))
}

/// The decoder panics on some kinds of damage, and a panic would not name the file.
fn guarded<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(bad_data(format_args!("it is damaged: {}", message.unwrap_or("the decoder gave up"))))
    })
}
