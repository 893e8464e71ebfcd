//! The formats of a [`Table`](super::Table). Its aliases, such as `Csv<T>`, spare you these names.

use serde::{Deserialize, Serialize};

/// Comma-separated values.
#[cfg(feature = "csv")]
#[derive(Debug)]
pub struct Csv;

/// One JSON value on each line.
#[cfg(feature = "json")]
#[derive(Debug)]
pub struct JsonLines;

/// Apache Parquet.
#[cfg(feature = "parquet")]
#[derive(Debug)]
pub struct Parquet;

/// CSV or JSON lines, which spell every type as text.
pub trait Textual {}

#[cfg(feature = "csv")]
impl Textual for Csv {}

#[cfg(feature = "json")]
impl Textual for JsonLines {}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Format {
    #[cfg(feature = "csv")]
    Csv,
    JsonLines,
    #[cfg(feature = "parquet")]
    Parquet,
}
