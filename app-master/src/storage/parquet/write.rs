//! Writing: a file per partition, with the columns that the record's type implies.

use std::any::type_name;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::sync::Arc;

use arrow_schema::{Fields, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use super::columns;
use super::shape::Shape;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::plan::{Batches, Site};
use crate::rdd::Rdd;
use crate::scheduler::{TaskFailure, TaskResult};
use crate::storage::location::{Location, bad_data};
use crate::storage::output::{self, Format};
use crate::storage::{Compression, Output};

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
        let (site, output) = (Site::caller("save_as_parquet"), folder.into());
        let format = Rows { compression: output.compression, records: PhantomData };
        format.codec().and_then(|_| Rows::<T>::columns()).map_err(Error::InvalidArgument)?;
        output::save(self, site, &output, format).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Rows<T> {
    compression: Option<Compression>,
    records: PhantomData<T>,
}

impl<T: Data> Rows<T> {
    fn columns() -> Result<Fields, String> {
        let refusal = |cause| format!("the type `{}` cannot be saved as Parquet: {cause}", type_name::<T>());
        columns::to_write(&Shape::of::<T>()).map_err(refusal)
    }

    fn codec(&self) -> Result<Codec, String> {
        match self.compression {
            None => Ok(Codec::SNAPPY),
            Some(Compression::None) => Ok(Codec::UNCOMPRESSED),
            Some(Compression::Gzip) => Ok(Codec::GZIP(Default::default())),
            Some(Compression::Zstd) => Ok(Codec::ZSTD(Default::default())),
            Some(Compression::Bzip2) => Err("Parquet has no bzip2; use gzip or zstd".into()),
        }
    }
}

impl<T: Data> Format for Rows<T> {
    type Record = T;

    fn extension(&self) -> String {
        ".parquet".into()
    }

    fn write(&self, records: Batches<T>, file: impl Write + Send, part: &Location) -> TaskResult<()> {
        let failure = |error| part.write_failure(io::Error::other(error));
        let columns = Self::columns().map_err(TaskFailure::Fatal)?;
        let properties = WriterProperties::builder().set_compression(self.codec().map_err(TaskFailure::Fatal)?).build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let schema = Arc::new(Schema::new(columns.clone()));
        let mut writer = ArrowWriter::try_new_with_options(file, schema, options).map_err(failure)?;
        records.for_each(|batch| {
            let batch =
                serde_arrow::to_record_batch(&columns, batch).map_err(|error| part.write_failure(bad_data(error)))?;
            writer.write(&batch).map_err(failure)?;
            if writer.memory_size() >= ROW_GROUP_MEMORY { writer.flush().map_err(failure) } else { Ok(()) }
        })?;
        writer.close().map(drop).map_err(failure)
    }
}
