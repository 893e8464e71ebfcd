//! The rows of tables: how serde records become the cells of CSV, JSON lines and Parquet, and back. It knows nothing of
//! tasks.
//!
//! Every format makes and takes [`Value`]s. So there is one set of rules for types, in `convert`, and a user's job
//! compiles the same deserializers for all formats. `columns` is a short cut through those rules for flat records.
//!
//! This crate is a part of `stokehold`, and its Rust API may change in any release.

#![cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "each format needs only a part of what they share"))]

#[cfg(feature = "files")]
mod columns;
#[cfg(feature = "files")]
mod convert;
#[cfg(feature = "csv")]
pub mod csv;
mod grid;
#[cfg(feature = "files")]
pub mod json;
mod leaf;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "files")]
mod rows;
#[cfg(feature = "files")]
mod shape;
#[cfg(feature = "files")]
mod text_file;
mod value;

#[cfg(feature = "files")]
pub use columns::Columns;
#[cfg(feature = "files")]
pub use convert::{BinaryText, Reader, Rules};
pub use grid::grid;
pub use leaf::Leaf;
#[cfg(feature = "files")]
pub use rows::{BadRecord, Binding, Layout, RowSink, RowWriter, Rows, place_and_fault, warn_of_absent_columns};
#[cfg(feature = "files")]
pub use shape::Shape;
#[cfg(feature = "files")]
pub use text_file::TextFile;
pub use value::{Fault, JsonText, TimeUnit, Value, capture};
