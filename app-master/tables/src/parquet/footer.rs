//! A file's footer, and what the driver learns from it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use stokehold_storage::{InputFile, TableFile, bad_data, map_in_parallel};

use super::projection::Projection;
use crate::rows::Binding;
use crate::shape::Shape;

/// Most footers fit in this, and so take one request.
const FOOTER_GUESS: u64 = 64 << 10;

/// What is needed to share a file out, and to compare it with the others of its table.
pub struct Survey {
    /// The bytes of each row group.
    pub groups: Vec<u64>,
    /// `None` if the file does not suit the type, which its task then says.
    pub binding: Option<Binding>,
    units: Vec<(String, &'static str)>,
}

impl Survey {
    pub fn of(file: &TableFile, shape: &Shape) -> io::Result<Self> {
        guarded(|| {
            let footer = read(&file.input)?;
            let sizes = footer.metadata().row_groups().iter().map(|group| group.compressed_size());
            let groups = sizes.map(|size| size.clamp(0, file.input.size() as i64) as u64).collect();
            Ok(match Projection::new(shape, footer.schema().fields(), file) {
                Ok(Projection { binding, units, .. }) => Self { groups, binding: Some(binding), units },
                Err(_) => Self { groups, binding: None, units: Vec::new() },
            })
        })
    }
}

/// An integer field gets a time as its file stores it, so all files must store it in one unit.
pub fn check_units<'a>(files: impl Iterator<Item = (&'a TableFile, &'a Survey)>) -> Result<(), String> {
    let mut columns = BTreeMap::<&str, BTreeMap<&str, &TableFile>>::new();
    for (file, survey) in files {
        survey
            .units
            .iter()
            .for_each(|(column, unit)| _ = columns.entry(column).or_default().entry(unit).or_insert(file));
    }
    let Some((column, units)) = columns.iter().find(|(_, units)| units.len() > 1) else { return Ok(()) };
    let each = units.iter().map(|(unit, file)| format!("{unit} in {}", file.input.location.name().display()));
    Err(format!(
        "the column `{column}` counts {}, so an integer cannot take it; `jiff::Timestamp`, `jiff::civil::DateTime` or \
         `String` takes any unit",
        Vec::from_iter(each).join(", and ")
    ))
}

pub(super) fn read(file: &InputFile) -> io::Result<ArrowReaderMetadata> {
    let invalid = |_| bad_data("it is not Parquet, or is cut short or encrypted: its footer cannot be read");
    let decoder = ParquetMetaDataPushDecoder::try_new(file.size()).map_err(invalid)?;
    let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
    let tail = file.size().saturating_sub(FOOTER_GUESS)..file.size();
    let mut ranges = vec![tail];
    loop {
        let bytes = fetch(file, &ranges)?;
        decoder.push_ranges(ranges, bytes).map_err(invalid)?;
        match decoder.try_decode().map_err(invalid)? {
            DecodeResult::NeedsData(more) => ranges = more,
            DecodeResult::Data(footer) => return for_arrow(with_true_total(footer)),
            DecodeResult::Finished => return Err(bad_data("it has no Parquet footer")),
        }
    }
}

/// Ranges that touch share a request.
pub(super) fn fetch(file: &InputFile, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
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

/// Some writers leave the total of rows at zero. Spark and DuckDB go by the row groups, and Arrow by the total.
fn with_true_total(footer: ParquetMetaData) -> ParquetMetaData {
    let (old, groups) = (footer.file_metadata(), footer.row_groups());
    let rows = groups.iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    if rows == old.num_rows() {
        return footer;
    }
    let (writer, pairs) = (old.created_by().map(String::from), old.key_value_metadata().cloned());
    let mended = FileMetaData::new(old.version(), rows, writer, pairs, old.schema_descr_ptr(), None);
    ParquetMetaData::new(mended, groups.to_vec())
}

/// Arrow would read Spark's INT96 timestamps as nanoseconds, which wrap around outside the years 1677 to 2262. This
/// has them read as what Spark means by them: microseconds in UTC.
fn for_arrow(footer: ParquetMetaData) -> io::Result<ArrowReaderMetadata> {
    let odd = |_| bad_data("it is damaged, or has a column of a type that is not supported");
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(Arc::new(footer), options.clone()).map_err(odd)?;
    let mut is_int96 = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !is_int96.clone().any(|is| is) {
        return Ok(plain);
    }
    let fields: Fields = plain.schema().fields().iter().map(|field| in_micros(field, &mut is_int96)).collect();
    let options = options.with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(Arc::clone(plain.metadata()), options).map_err(odd)
}

/// `is_int96` has an item for each leaf, depth first.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| in_micros(field, is_int96)).collect()),
        DataType::List(item) => DataType::List(in_micros(item, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(in_micros(entries, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The decoder panics on some kinds of damage, and a panic would not name the file.
pub(super) fn guarded<T>(decode: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(bad_data("it is damaged")))
}
