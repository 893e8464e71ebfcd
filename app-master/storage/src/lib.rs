//! Files wherever they are: URLs, file systems, listing, and the commit of a job's output. It knows nothing of tasks.
//!
//! This crate is a part of `stokehold`, and its Rust API may change in any release.

mod commit;
mod file_system;
mod listing;
mod location;
mod parallel;
mod write_behind;

pub use commit::{Destination, OutputCommitter, StagedPart, unique_id};
pub use file_system::Version;
pub use listing::{InputFile, list_files};
pub use location::{Location, Unreadable, bad_data};
pub use parallel::map_in_parallel;
pub use write_behind::WriteBehind;
