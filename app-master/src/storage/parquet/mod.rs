//! Parquet files as serde structs, by way of Arrow's record batches.

mod columns;
mod read;
mod shape;
#[cfg(test)]
mod tests;
mod write;
