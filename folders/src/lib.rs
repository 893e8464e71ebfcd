//! The files that the manager, agents and `stoke` keep and inspect on their own machine.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release.

mod artifact;
mod data_folder;
mod disk;
mod program;

pub use artifact::{ArtifactFolder, FRESH, Incoming, Received};
pub use data_folder::{DataFolder, read_token};
pub use disk::DiskSpace;
pub use program::program_format;
