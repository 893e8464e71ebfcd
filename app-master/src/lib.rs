//! Spark-style data processing for Rust.
//!
//! A program builds [`Rdd`]s from a [`Context`] and runs actions on them. Run by itself, it uses local threads.
//! Submitted to a Stokehold cluster, the same binary is the driver and every executor.
//!
//! ```
//! use stokehold::{Context, Text};
//!
//! # fn main() -> stokehold::Result<()> {
//! let ctx = Context::new()?;
//! let mut counts = ctx
//!     .parallelize(["to be or".to_owned(), "not to be".to_owned()], 2)
//!     .flat_map_into(|line, out| out.extend(line.split_ascii_whitespace().map(Text::from)))
//!     .map(|word| (word, 1u64))
//!     .reduce_by_key(|a, b| a + b)
//!     .collect()?;
//! counts.sort();
//! assert_eq!(counts[0], (Text::from("be"), 2));
//! # Ok(()) }
//! ```
//!
//! # Closures
//!
//! Only a closure's identity travels to the executors, so it must capture nothing. Pass values with [`Rdd::with`].
//!
//! - A capturing closure fails `cargo build`, but `cargo check` and editors do not report it.
//! - Statics never travel: each executor has its own.
//! - Code before [`Context::new`] runs in every executor too, with the same arguments.

#![deny(missing_docs)]

mod batch;
mod codec;
mod context;
mod data;
mod footprint;
mod job;
mod job_group;
mod keyed;
mod rdd;
mod shared;
mod shipping;
mod shuffle;
pub mod storage;
mod task;
mod text;

pub use context::{Context, ContextBuilder};
pub use data::{Closure, Data, Json, Key};
pub use job_group::JobGroup;
pub use keyed::{HashPartitioner, Partitioner, RangePartitioner};
pub use rdd::{Emitter, LocalIterator, Rdd, Records, With};
pub use shared::{Accumulate, Accumulator, Broadcast};
#[doc(inline)]
pub use stokehold_scheduler::{Error, Result, StorageLevel};
pub use text::Text;
