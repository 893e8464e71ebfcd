//! The bytes of a block.
//!
//! ```text
//! block   = section* index
//! section = chunk*                     nothing, if it has no records
//! chunk   = checksum:u64 stored:u32 raw:u32 records:u16 last:u8 payload    LZ4 if stored < raw
//! index   = offset:u64*                the sections' boundaries, last first
//! ```
//!
//! A checksum is seeded with its chunk's block, section and place, and a section must reach a `last` chunk. So a
//! wrong index or a short file is caught as surely as a flipped bit.

use std::hash::BuildHasher;
use std::io::{self, BufRead, Write};
use std::ops::Range;

use foldhash::quality::FixedState;
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use super::BlockId;
use super::store::{BlockStore, NewBlock};
use crate::codec::{self, CodecError, Encoder};
use crate::scheduler::{TaskFailure, TaskResult};

const HEADER: usize = 19;
const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_RECORDS: u16 = 4096;
const WORTH_COMPRESSING: usize = 256;

fn seed(block: BlockId, section: usize, chunk: u64) -> u64 {
    FixedState::default().hash_one((block, section, chunk))
}

/// Finds a section through the index. `read_at` fills its buffer from that offset of the block.
pub(super) fn locate(
    size: u64,
    section: usize,
    read_at: impl FnOnce(&mut [u8], u64) -> io::Result<()>,
) -> io::Result<Range<u64>> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "the block's index is damaged");
    let entry = size.checked_sub((section as u64).saturating_add(2).saturating_mul(8)).ok_or_else(damaged)?;
    let mut bounds = [[0; 8]; 2];
    read_at(bounds.as_flattened_mut(), entry)?;
    let [end, start] = bounds.map(u64::from_le_bytes);
    if start <= end && end <= entry { Ok(start..end) } else { Err(damaged()) }
}

/// Allocates only for bytes that have come, so `len` need not be verified yet. `io::copy` would zero the whole
/// buffer for each of a wide shuffle's tiny sections.
pub(super) fn copy_exact(from: &mut dyn BufRead, mut len: u64, to: &mut impl Write) -> io::Result<()> {
    while len > 0 {
        let bytes = from.fill_buf()?;
        let count = len.min(bytes.len() as u64) as usize;
        if count == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the block is cut short"));
        }
        to.write_all(&bytes[..count])?;
        from.consume(count);
        len -= count as u64;
    }
    Ok(())
}

pub(crate) struct BlockSummary {
    pub size: u64,
    /// Equal for two blocks with the same records in the same places, whichever tasks wrote them.
    pub digest: u64,
    /// Whether each section has records.
    pub occupied: Vec<bool>,
}

/// Writes a block's sections in order.
pub(crate) struct BlockWriter<'a> {
    id: BlockId,
    block: NewBlock<'a>,
    sections: usize,
    boundaries: Vec<u64>,
    digest: u64,
    encoder: Encoder,
    records: u16,
    chunks: u64,
    chunk: Vec<u8>,
}

impl<'a> BlockWriter<'a> {
    pub fn new(store: &'a BlockStore, id: BlockId, sections: usize) -> Self {
        let (block, encoder) = (store.create(id), Encoder::default());
        Self { id, block, sections, boundaries: vec![0], digest: 0, encoder, records: 0, chunks: 0, chunk: Vec::new() }
    }

    pub fn sections(&self) -> usize {
        self.sections
    }

    #[inline]
    pub fn push<T: Serialize>(&mut self, record: &T) -> TaskResult<()> {
        if self.records == CHUNK_RECORDS || self.encoder.len() >= CHUNK_BYTES {
            self.write_chunk(false)?;
        }
        self.records += 1;
        Ok(self.encoder.push(record)?)
    }

    pub fn end_section(&mut self) -> TaskResult<()> {
        if self.records > 0 {
            self.write_chunk(true)?;
        }
        self.chunks = 0;
        self.boundaries.push(self.block.len());
        Ok(())
    }

    fn write_chunk(&mut self, last: bool) -> TaskResult<()> {
        let section = self.boundaries.len() - 1;
        let raw = self.encoder.seal();
        let raw_len = u32::try_from(raw.len()).map_err(|_| TaskFailure::Fatal("a record is over 4 GiB".into()))?;
        let place = FixedState::default().hash_one((self.digest, section, self.records));
        self.digest = XxHash3_64::oneshot_with_seed(place, raw);

        let chunk = &mut self.chunk;
        compress(raw, chunk);
        let stored_len = (chunk.len() - HEADER) as u32;
        chunk[8..12].copy_from_slice(&stored_len.to_le_bytes());
        chunk[12..16].copy_from_slice(&raw_len.to_le_bytes());
        chunk[16..18].copy_from_slice(&self.records.to_le_bytes());
        chunk[18] = last.into();
        let checksum = XxHash3_64::oneshot_with_seed(seed(self.id, section, self.chunks), &chunk[8..]);
        chunk[..8].copy_from_slice(&checksum.to_le_bytes());

        self.encoder.clear();
        self.records = 0;
        self.chunks += 1;
        self.block.write(chunk)
    }

    /// Ends the sections that are still open. The block has no index yet: see [`Self::store`].
    pub fn end(&mut self) -> TaskResult<()> {
        while self.boundaries.len() <= self.sections {
            self.end_section()?;
        }
        Ok(())
    }

    /// The sections written so far, if they are at most `limit` bytes.
    pub fn take_if_small(&mut self, limit: usize) -> Option<Vec<u8>> {
        self.block.take_if_small(limit)
    }

    pub fn store(mut self) -> TaskResult<BlockSummary> {
        self.end()?;
        let index: Vec<u8> = self.boundaries.iter().rev().flat_map(|offset| offset.to_le_bytes()).collect();
        self.block.write(&index)?;
        let size = self.block.len();
        self.block.store()?;
        let occupied = self.boundaries.windows(2).map(|bounds| bounds[0] < bounds[1]).collect();
        Ok(BlockSummary { size, digest: self.digest, occupied })
    }
}

/// Leaves room for a header in `chunk`, then `raw`: compressed if that saves an eighth.
fn compress(raw: &[u8], chunk: &mut Vec<u8>) {
    if raw.len() >= WORTH_COMPRESSING {
        chunk.resize(HEADER + lz4_flex::block::get_maximum_output_size(raw.len()), 0);
        if let Ok(len) = lz4_flex::block::compress_into(raw, &mut chunk[HEADER..])
            && len < raw.len() - raw.len() / 8
        {
            return chunk.truncate(HEADER + len);
        }
    }
    chunk.resize(HEADER, 0);
    chunk.extend_from_slice(raw);
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChunkError {
    #[error(transparent)]
    Damaged(#[from] io::Error),
    #[error(transparent)]
    Codec(#[from] CodecError),
}

/// Decodes sections chunk by chunk, reusing its buffers.
#[derive(Default)]
pub(crate) struct SectionReader {
    chunks: u64,
    stored: Vec<u8>,
    raw: Vec<u8>,
}

impl SectionReader {
    /// Appends the records of the next chunk, of which there is at least one. True if that ended the section.
    pub fn read_chunk<T: DeserializeOwned>(
        &mut self,
        block: BlockId,
        section: usize,
        source: &mut dyn BufRead,
        out: &mut Vec<T>,
    ) -> Result<bool, ChunkError> {
        let (raw, records, last) = self.verify_next(seed(block, section, self.chunks), source)?;
        codec::decode_run(raw, records, out)?;
        self.chunks = if last { 0 } else { self.chunks + 1 };
        Ok(last)
    }

    fn verify_next(&mut self, seed: u64, source: &mut dyn BufRead) -> io::Result<(&[u8], usize, bool)> {
        let mut header = [0; HEADER];
        source.read_exact(&mut header)?;
        let field = |range: Range<usize>| header[range].iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let (stored_len, raw_len) = (field(8..12) as usize, field(12..16) as usize);

        self.stored.clear();
        self.stored.extend_from_slice(&header[8..]);
        copy_exact(source, stored_len as u64, &mut self.stored)?;
        if XxHash3_64::oneshot_with_seed(seed, &self.stored) != field(0..8) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the block is damaged"));
        }
        let mut raw = &self.stored[HEADER - 8..];
        if stored_len < raw_len {
            self.raw.resize(raw_len, 0);
            lz4_flex::block::decompress_into(raw, &mut self.raw).map_err(io::Error::other)?;
            raw = &self.raw;
        }
        Ok((raw, field(16..18) as usize, header[18] != 0))
    }
}
