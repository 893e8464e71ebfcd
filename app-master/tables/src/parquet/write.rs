//! Writes one file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
pub use parquet::basic::Compression as Codec;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use stokehold_storage::bad_data;

use super::{ColumnTypes, arrays};
use crate::rows::{Layout, RowWriter};
use crate::value::Value;

/// A row group is held in memory until it is complete, and an executor may have only 128 MiB.
const ROW_GROUP_MEMORY: usize = 32 << 20;

pub fn writer<'a>(
    layout: &Layout,
    types: &ColumnTypes,
    codec: Codec,
    out: &'a mut (dyn Write + Send),
) -> io::Result<Box<dyn RowWriter + 'a>> {
    let properties = WriterProperties::builder().set_compression(codec).build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let schema = Arc::new(Schema::new(types.columns(layout).map_err(bad_data)?));
    let writer = ArrowWriter::try_new_with_options(out, Arc::clone(&schema), options).map_err(cause)?;
    Ok(Box::new(ParquetWriter { writer, schema }))
}

struct ParquetWriter<'a> {
    writer: ArrowWriter<&'a mut (dyn Write + Send)>,
    schema: SchemaRef,
}

impl RowWriter for ParquetWriter<'_> {
    fn write(&mut self, rows: &[Value]) -> io::Result<()> {
        let columns =
            arrays::columns(self.schema.fields(), &Vec::from_iter(rows.iter().map(Some))).map_err(bad_data)?;
        self.writer
            .write(&RecordBatch::try_new(Arc::clone(&self.schema), columns).map_err(bad_data)?)
            .map_err(cause)?;
        if self.writer.memory_size() >= ROW_GROUP_MEMORY {
            self.writer.flush().map_err(cause)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.writer.close().map(drop).map_err(cause)
    }
}

/// It is the file system that fails here.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |inner| *inner),
        error => io::Error::other(error),
    }
}
