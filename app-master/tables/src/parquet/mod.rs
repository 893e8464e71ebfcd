//! Parquet, by way of Arrow's record batches.

mod arrays;
mod columns;
mod footer;
mod legacy;
mod projection;
mod read;
mod schema;
mod values;
mod write;

pub use arrays::FINER_THAN_MICROS;
pub use footer::{Survey, check_units};
pub use read::open;
pub use schema::ColumnTypes;
pub use write::{Codec, writer};
