//! The end of a block, which says where its sections are. The fuzzer builds this file by itself.
//!
//! ```text
//! index = offset:u64*    the boundaries of the sections that have records, last first
//! ```
//!
//! So one read finds a section, given the block's size and the section's *rank*: how many with records come before it.
//! The index has no checksum, because a chunk's covers its place.

use std::io;
use std::ops::Range;

pub(super) fn encode(boundaries: &[u64]) -> Vec<u8> {
    boundaries.iter().rev().flat_map(|offset| offset.to_le_bytes()).collect()
}

/// How far before the block's end the section's two boundaries start.
pub(super) fn entry_from_end(rank: usize) -> u64 {
    (rank as u64).saturating_add(2).saturating_mul(8)
}

/// Finds a section. `read_at` fills its buffer from that offset of the block, and is never asked for bytes past `size`.
pub(super) fn locate(
    size: u64,
    rank: usize,
    read_at: impl FnOnce(&mut [u8], u64) -> io::Result<()>,
) -> io::Result<Range<u64>> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "the block's index is damaged");
    let entry = size.checked_sub(entry_from_end(rank)).ok_or_else(damaged)?;
    let mut bounds = [[0; 8]; 2];
    read_at(bounds.as_flattened_mut(), entry)?;
    let [end, start] = bounds.map(u64::from_le_bytes);
    if start <= end && end <= entry { Ok(start..end) } else { Err(damaged()) }
}
