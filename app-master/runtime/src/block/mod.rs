//! Blocks: what a task leaves on its executor for others to fetch.

mod cache;
mod chunk;
mod client;
mod format;
mod index;
mod kept;
#[cfg(test)]
mod properties;
mod sections;
mod server;
mod share;
mod spool;
mod store;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use stokehold_scheduler::BlockId;

pub use cache::{Claim, Lookup};
pub use chunk::{Chunk, Framer, Verifier};
pub use client::BlockClient;
pub use format::BlockWriter;
pub use kept::KeeperClient;
pub use sections::{Sections, Unavailable};
pub use server::serve;
pub use spool::{Spool, SpoolWriter};
pub use store::BlockStore;

/// A section that has records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SectionId {
    pub block: BlockId,
    pub number: usize,
    /// Its place in the block's index.
    pub rank: usize,
}

impl SectionId {
    /// That of a block which has no others.
    pub fn only(block: BlockId) -> Self {
        Self { block, number: 0, rank: 0 }
    }
}

#[derive(Serialize, Deserialize)]
struct FetchRequest {
    sections: Vec<SectionId>,
    /// How much of the first section came before an earlier connection broke.
    skip: u64,
}

/// Comes before the bytes of each section.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Heading {
    /// What is skipped counts too.
    length: u64,
    /// Tells a cached partition from a later one that was computed in its place, which may differ.
    edition: u64,
}

/// Sent per section, in order, or else why there is none.
type FetchReply = Result<Heading, String>;
