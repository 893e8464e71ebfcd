//! Files wherever they are: URLs, file systems, listing, and the commit of a job's output. It knows nothing of tasks.
//!
//! This crate is a part of `stokehold`, and its Rust API may change in any release.

mod commit;
mod file_system;
mod listing;
mod location;
mod parallel;
mod partition_folder;
mod write_behind;

pub use commit::{Destination, OutputCommitter, PartName, PartitionKey, Replaces, StagedPart, unique_id};
pub use file_system::Version;
pub use listing::{Choose, InputFile, TableFile, list_files, list_table};
pub use location::{Location, Unreadable, bad_data};
pub use parallel::map_in_parallel;
pub use partition_folder::PartitionFolder;
pub use write_behind::WriteBehind;
