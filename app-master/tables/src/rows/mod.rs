//! What the readers and writers of all formats share.

mod binding;
mod keys;
mod layout;
mod typed;

use std::ops::Range;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

#[cfg(feature = "csv")]
pub(crate) use binding::Slot;
pub(crate) use binding::Source;
pub use binding::{Binding, warn_of_absent_columns};
pub use layout::Layout;
#[cfg(any(feature = "csv", feature = "parquet"))]
pub(crate) use layout::{check_members, member};
#[cfg(any(feature = "csv", feature = "parquet"))]
pub(crate) use typed::Typed;
pub(crate) use typed::give_columns;

use crate::columns::Columns;
use crate::convert::Reader;
use crate::value::{Fault, Value};

/// A batch ends at so many rows, or with the one that passes so many bytes.
pub(crate) const BATCH: usize = 256;
pub(crate) const BATCH_BYTES: usize = 256 << 10;

/// A part of one file, being read.
pub trait Rows {
    /// Gives `sink` the next batch of rows. False if there were none.
    fn read(&mut self, sink: &mut dyn RowSink) -> io::Result<bool>;
}

/// Where a reader's rows go.
pub trait RowSink {
    fn take(&mut self, row: Reader) -> Result<(), Fault>;

    /// Does what [`Columns::fill`] does.
    fn take_columns(&mut self, columns: &Columns, rows: Range<usize>) -> usize;

    /// Is told of a row that could not be read or taken. `describe` may have to read the file again, to count lines.
    fn reject(&mut self, describe: &mut dyn FnMut() -> io::Result<BadRecord>) -> io::Result<()>;
}

/// One file, being written. Its rows come from a [`Layout`].
pub trait RowWriter {
    fn write(&mut self, rows: &[Value]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// A record of a file that does not fit its type, or is not well formed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRecord {
    /// The file's path or URL.
    pub file: String,
    /// The line where it starts, or its row in Parquet. The first is 1.
    pub line: u64,
    /// The column at fault, if it is one.
    pub column: Option<String>,
    /// The start of that column's value.
    pub value: Option<String>,
    /// What is wrong, and what would mend it.
    pub cause: String,
    /// All of the record. Bytes that are not UTF-8 are spelled as in `\xe9`, and a row of Parquet is spelled as JSON.
    pub text: String,
}

impl BadRecord {
    pub(crate) fn new(file: &str, line: u64, fault: &Fault, record: &[u8]) -> Self {
        let (details, mut text) = (fault.0.clone(), String::new());
        for chunk in record.utf8_chunks() {
            text.extend([chunk.valid(), &chunk.invalid().escape_ascii().to_string()]);
        }
        Self { file: file.to_owned(), line, column: details.column, value: details.value, cause: details.cause, text }
    }
}

/// Its number and its fault, as in ``7, column `price`, value "n/a": …``.
pub fn place_and_fault(record: &BadRecord) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(f, "{}", record.line)?;
        record.column.iter().try_for_each(|column| write!(f, ", column `{column}`"))?;
        match (&record.value, &record.column) {
            (Some(value), _) => write!(f, ", value {value:?}")?,
            (None, None) => write!(f, ", {:?}", crate::value::shorten(&record.text, 100))?,
            (None, Some(_)) => {}
        }
        write!(f, ": {}", record.cause)
    })
}
