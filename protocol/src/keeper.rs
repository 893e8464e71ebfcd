//! What executors say to a keeper: the part of an agent that holds the shuffle files of executors that have left.
//!
//! | Under a shuffle's [path](KeptShuffle::path) | |
//! |---|---|
//! | `PUT /{file}` | Stores a file, whose name is a number. It needs a `Content-Length` |
//! | `POST /read` | Takes a list of [`KeptRange`]s, and returns their bytes one after another |
//! | `DELETE` | Deletes the shuffle's files |
//!
//! Every request carries the token of one of the application's containers.

use serde::{Deserialize, Serialize};

use crate::AppId;

/// The files of one shuffle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct KeptShuffle {
    pub app: AppId,
    pub attempt: u32,
    pub shuffle: u64,
}

impl KeptShuffle {
    pub const ROUTE: &str = "/api/v1/kept/{app}/{attempt}/{shuffle}";

    pub fn path(self) -> String {
        format!("/api/v1/kept/{}/{}/{}", self.app, self.attempt, self.shuffle)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct KeptRange {
    pub file: u64,
    /// From the file's end, if it is negative.
    pub start: i64,
    pub length: u64,
}
