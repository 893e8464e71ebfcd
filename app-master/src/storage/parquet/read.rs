//! Reading: the driver shares out the row groups, and a task fetches the columns that it needs, a group at a time.

use std::any::type_name;
use std::fmt::Display;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow_array::{RecordBatch, StructArray};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData};
use serde::{Deserialize, Serialize};

use super::columns;
use super::shape::Shape;
use crate::context::Context;
use crate::data::Data;
use crate::error::Result;
use crate::plan::{Operator, Partition, Site, Stream, batch_length};
use crate::rdd::Rdd;
use crate::scheduler::TaskResult;
use crate::storage::input::{self, InputFile};
use crate::storage::location::bad_data;
use crate::storage::{listing, parallel};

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
        let (path, wanted) = (path.as_ref().to_owned(), self.default_parallelism());
        input::source(self, Site::caller("parquet_file"), ReadRows(PhantomData), move || splits(&path, wanted))
    }
}

#[derive(Serialize, Deserialize)]
struct RowGroups {
    file: InputFile,
    indices: Vec<usize>,
}

fn splits(path: &Path, wanted: usize) -> Result<Vec<RowGroups>> {
    let mut files = listing::list(path)?;
    files.retain(|file| file.len() > 0);
    let total = files.iter().map(InputFile::len).sum();
    let splits = parallel::try_map(&files, |file| -> Result<Vec<RowGroups>> {
        let footer = guarded(|| footer(file)).map_err(|error| file.location.unreadable(error))?;
        let size = |&index: &usize| footer.row_group(index).compressed_size().clamp(0, file.len() as i64) as u64;
        let runs = input::gather((0..footer.num_row_groups()).collect(), input::share(file.len(), total, wanted), size);
        Ok(runs.into_iter().map(|indices| RowGroups { file: file.clone(), indices }).collect())
    })?;
    Ok(splits.into_iter().flatten().collect())
}

fn footer(file: &InputFile) -> io::Result<ParquetMetaData> {
    let invalid = |error| bad_data(format_args!("it is not Parquet, or is cut short: {error}"));
    let decoder = ParquetMetaDataPushDecoder::try_new(file.len()).map_err(invalid)?;
    let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
    let tail = file.len().saturating_sub(FOOTER_GUESS)..file.len();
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
    if ranges.iter().any(|range| range.start > range.end || range.end > file.len()) {
        return Err(bad_data("it is damaged: its footer points outside it"));
    }
    let runs = Vec::from_iter(ranges.chunk_by(|a, b| a.end == b.start));
    let fetched = parallel::try_map(&runs, |run| -> io::Result<Vec<Bytes>> {
        let mut bytes = Bytes::from(file.read(run[0].start..run[run.len() - 1].end)?);
        Ok(run.iter().map(|range| bytes.split_to((range.end - range.start) as usize)).collect())
    })?;
    Ok(fetched.concat())
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct ReadRows<T>(PhantomData<T>);

impl<T: Data> Operator for ReadRows<T> {
    type Out = T;

    fn open<'a>(&'a self, partition: Partition<'a>) -> TaskResult<impl Stream<T> + 'a> {
        let RowGroups { file, indices } = partition.split()?;
        let reader = guarded(|| RowReader::open::<T>(file.clone(), indices));
        let mut reader = reader.map_err(|error| file.location.read_failure(error))?;
        Ok(move |out: &mut Vec<T>| {
            let batch = guarded(|| reader.next_batch()).map_err(|error| file.location.read_failure(error))?;
            if let Some(batch) = batch {
                *out = reader.rows(batch).map_err(|error| file.location.read_failure(error))?;
            }
            Ok(())
        })
    }
}

struct RowReader {
    file: InputFile,
    shape: Shape,
    decoder: ParquetPushDecoder,
}

impl RowReader {
    fn open<T: Data>(file: InputFile, row_groups: Vec<usize>) -> io::Result<Self> {
        let (metadata, shape) = (columns::reader_metadata(footer(&file)?).map_err(bad_data)?, Shape::of::<T>());
        let (row, mut needed) = (DataType::Struct(metadata.schema().fields().clone()), Vec::new());
        columns::mark_needed(Some(&shape), &row, &mut needed).map_err(misfit::<T>)?;
        let needed = ProjectionMask::leaves(metadata.parquet_schema(), (0..needed.len()).filter(|&leaf| needed[leaf]));
        let groups = row_groups.iter().filter_map(|&index| metadata.metadata().row_groups().get(index));
        let widest = groups.map(|group| row_size(group, &needed)).max().unwrap_or(0);
        let builder = ParquetPushDecoderBuilder::new_with_metadata(metadata).with_batch_size(batch_length(widest));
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

    fn rows<T: Data>(&self, batch: RecordBatch) -> io::Result<Vec<T>> {
        if let Some(path) = columns::find_null(&self.shape, &StructArray::from(batch.clone()), &|_| false) {
            return Err(misfit::<T>(format_args!("`{}` holds a null, which only an `Option` takes", path.join("."))));
        }
        serde_arrow::from_record_batch(&batch).map_err(misfit::<T>)
    }
}

/// The average bytes of a row once it is decoded. A dictionary hides repeats, unless the writer has counted them.
fn row_size(group: &RowGroupMetaData, needed: &ProjectionMask) -> usize {
    let columns = group.columns().iter().enumerate().filter(|(leaf, _)| needed.leaf_included(*leaf));
    let sizes =
        columns.map(|(_, column)| column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size()));
    (sizes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(0) as usize
}

fn misfit<T>(cause: impl Display) -> io::Error {
    bad_data(format_args!("its rows do not fit `{}`: {cause}", type_name::<T>()))
}

/// The decoder panics on some kinds of damage, and a panic would not name the file.
fn guarded<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(bad_data(format_args!("it is damaged: {}", message.unwrap_or("the decoder gave up"))))
    })
}
