//! Reading and writing data.
//!
//! The readers are methods of [`Context`](crate::Context), such as [`text_file`](crate::Context::text_file), and the
//! writers are methods of [`Rdd`](crate::Rdd), such as [`save_as_text_file`](crate::Rdd::save_as_text_file). This
//! module has their options, and the traits for a [`Source`] or [`Sink`] of your own.
//!
//! | Path | Cargo feature | Configured by |
//! |---|---|---|
//! | `data/books`, `file:///data/books` | | Every executor must see it at the same place |
//! | `s3://bucket/books` | `s3` | The `AWS_*` environment variables |
//! | `hdfs://host:8020/books` | `hdfs` | `HADOOP_CONF_DIR`, `HADOOP_USER_NAME` |
//!
//! An input is a file, a folder, a glob (`*`, `**`, `?`, `[a-b]`, `[^a]`, `{a,b}`), or several of those with commas
//! between. Folders and globs skip names that start with `_` or `.`. The first action lists the files.

mod binary_records;
mod checkpoint;
mod compression;
mod failure;
mod lines;
mod output;
mod sink;
mod source;
mod splits;
#[cfg(feature = "tables")]
mod tables;
mod text;
mod whole_files;

pub use compression::Compression;
pub use output::Output;
pub use sink::{Attempt, Sink};
pub use source::{Input, Source};
#[cfg(feature = "tables")]
#[doc(inline)]
pub use stokehold_tables::{BadRecord, BinaryText, TimeUnit};
#[cfg(feature = "csv")]
pub use tables::Csv;
#[cfg(feature = "json")]
pub use tables::JsonLines;
#[cfg(feature = "parquet")]
pub use tables::Parquet;
#[cfg(feature = "tables")]
pub use tables::{BadRecords, Table, format};

/// What a [`Source`] or [`Sink`] fails with. `?` converts any error into it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
