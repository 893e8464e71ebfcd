//! CSV, JSON lines and Parquet as RDDs. `stokehold_tables` has the formats, and this shares their files out among
//! tasks.

mod bad_records;
pub mod format;
mod line_numbers;
mod options;
mod plan;
mod read;
mod table;
mod write;

pub use bad_records::BadRecords;
pub(super) use options::Options;
#[cfg(feature = "csv")]
pub use table::Csv;
#[cfg(feature = "json")]
pub use table::JsonLines;
#[cfg(feature = "parquet")]
pub use table::Parquet;
pub use table::Table;
