//! Writing: a file per partition, with the columns that the record's type implies.

use std::any::type_name;
use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;
use stokehold_runtime::TaskResult;
use stokehold_scheduler::{CallSite, Error, Result, TaskFailure};
use stokehold_storage::bad_data;

use super::columns;
use super::shape::Shape;
use crate::batch::{AnyBatch, typed};
use crate::data::Data;
use crate::rdd::Rdd;
use crate::shipping::Maker;
use crate::storage::compression::Compression;
use crate::storage::failure::write_failure;
use crate::storage::output::{Output, Part, WritePart, save};

/// A row group is held in memory until it is complete, and an executor may have only 128 MiB.
const ROW_GROUP_MEMORY: usize = 32 << 20;

impl<T: Data> Rdd<T> {
    /// Writes structs as the rows of `part-00000.parquet` and so on, with a column for each field. Needs the
    /// `parquet` feature.
    ///
    /// The folder is committed as for [`save_as_text_file`](Self::save_as_text_file). There is an example at
    /// [`parquet_file`](crate::Context::parquet_file).
    #[track_caller]
    pub fn save_as_parquet(&self, folder: impl Into<Output>) -> Result<()> {
        let (site, output) = (CallSite::caller("save_as_parquet"), folder.into());
        codec(output.compression).and_then(|_| columns_of::<T>()).map_err(Error::InvalidArgument)?;
        let format = Maker::new(&(), |_, ()| -> WritePart {
            |part| {
                let to_columns: ToColumns = |columns, batch| serde_arrow::to_record_batch(columns, typed::<T>(batch));
                write_rows(part, columns_of::<T>().map_err(TaskFailure::Fatal)?, &mut Vec::<T>::new(), to_columns)
            }
        });
        save(&self.any, site, &output, ".parquet", format).map(drop)
    }
}

fn columns_of<T: Data>() -> Result<Fields, String> {
    let refusal = |cause| format!("the type `{}` cannot be saved as Parquet: {cause}", type_name::<T>());
    columns::to_write(&Shape::of::<T>()).map_err(refusal)
}

fn codec(compression: Option<Compression>) -> Result<Codec, String> {
    match compression {
        None => Ok(Codec::SNAPPY),
        Some(Compression::None) => Ok(Codec::UNCOMPRESSED),
        Some(Compression::Gzip) => Ok(Codec::GZIP(Default::default())),
        Some(Compression::Zstd) => Ok(Codec::ZSTD(Default::default())),
        Some(Compression::Bzip2) => Err("Parquet has no bzip2; use gzip or zstd".into()),
    }
}

/// Turns a batch of the user's records into one of columns.
type ToColumns = fn(&Fields, &mut dyn AnyBatch) -> serde_arrow::Result<RecordBatch>;

fn write_rows(mut part: Part, columns: Fields, batch: &mut dyn AnyBatch, to_columns: ToColumns) -> TaskResult<()> {
    let failure = |error| write_failure(part.location, io::Error::other(error));
    let properties =
        WriterProperties::builder().set_compression(codec(part.compression).map_err(TaskFailure::Fatal)?).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let schema = Arc::new(Schema::new(columns.clone()));
    let mut writer = ArrowWriter::try_new_with_options(part.file, schema, options).map_err(failure)?;
    while part.records.pull(batch)? {
        let rows = to_columns(&columns, batch).map_err(|error| write_failure(part.location, bad_data(error)))?;
        writer.write(&rows).map_err(failure)?;
        if writer.memory_size() >= ROW_GROUP_MEMORY {
            writer.flush().map_err(failure)?;
        }
    }
    writer.close().map(drop).map_err(failure)
}
