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
    raw_len: u64,
    framer: Framer,
}

impl<'a> BlockWriter<'a> {
    pub fn new(store: &'a BlockStore, id: BlockId, sections: usize) -> Self {
        let block = store.create(id);
        let (boundaries, encoder, framer) = (vec![0], Encoder::default(), Framer::default());
        Self { id, block, sections, boundaries, digest: 0, encoder, records: 0, chunks: 0, raw_len: 0, framer }
    }

    /// The encoded size of the records so far, before compression.
    pub fn raw_len(&self) -> u64 {
        self.raw_len + self.encoder.len() as u64
    }

    pub fn sections(&self) -> usize {
        self.sections
    }

    #[inline]
    pub fn push<T: Serialize>(&mut self, record: &T) -> TaskResult<()> {
        if fills_a_chunk(self.records, self.encoder.len()) {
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
        let (mut encoder, records) = (std::mem::take(&mut self.encoder), std::mem::take(&mut self.records));
        self.push_chunk(encoder.seal(), records, last)?;
        encoder.clear();
        self.encoder = encoder;
        Ok(())
    }

    /// Adds a sealed run of records that were encoded elsewhere. A section is written either this way or by `push`.
    pub fn push_chunk(&mut self, raw: &[u8], records: u16, last: bool) -> TaskResult<()> {
        let section = self.boundaries.len() - 1;
        let place = FixedState::default().hash_one((self.digest, section, records));
        self.digest = XxHash3_64::oneshot_with_seed(place, raw);
        self.raw_len += raw.len() as u64;
        let chunk = self.framer.frame(raw, records, last, seed(self.id, section, self.chunks))?;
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
        let occupied = self.boundaries.windows(2).map(|bounds| bounds[0] < bounds[1]).collect();
        self.block.store().map(|()| BlockSummary { size, digest: self.digest, occupied })
    }
}

/// Whether a run of records has reached the size of a chunk.
#[inline]
pub(crate) fn fills_a_chunk(records: u16, bytes: usize) -> bool {
    records == CHUNK_RECORDS || bytes >= CHUNK_BYTES
}

/// Makes chunks of sealed runs, reusing its buffer.
#[derive(Default)]
pub(crate) struct Framer {
    buffer: Vec<u8>,
    /// How many more bytes to leave as they are, because the last ones did not compress.
    respite: usize,
}

impl Framer {
    pub fn frame(&mut self, raw: &[u8], records: u16, last: bool, seed: u64) -> TaskResult<&[u8]> {
        let raw_len = u32::try_from(raw.len()).map_err(|_| TaskFailure::Fatal("a record is over 4 GiB".into()))?;
        let stored_len = self.store(raw);
        let chunk = &mut self.buffer[..HEADER + stored_len];
        chunk[8..12].copy_from_slice(&(stored_len as u32).to_le_bytes());
        chunk[12..16].copy_from_slice(&raw_len.to_le_bytes());
        chunk[16..18].copy_from_slice(&records.to_le_bytes());
        chunk[18] = last.into();
        let checksum = XxHash3_64::oneshot_with_seed(seed, &chunk[8..]);
        chunk[..8].copy_from_slice(&checksum.to_le_bytes());
        Ok(chunk)
    }

    /// Puts `raw` after the header, compressed if that saves an eighth, and returns the length.
    fn store(&mut self, raw: &[u8]) -> usize {
        let room = HEADER + lz4_flex::block::get_maximum_output_size(raw.len());
        self.buffer.resize(room.max(self.buffer.len()), 0);
        if self.respite == 0 && raw.len() >= WORTH_COMPRESSING {
            match lz4_flex::block::compress_into(raw, &mut self.buffer[HEADER..]) {
                Ok(len) if len < raw.len() - raw.len() / 8 => return len,
                _ => self.respite = 16 * raw.len(),
            }
        }
        self.respite = self.respite.saturating_sub(raw.len());
        self.buffer[HEADER..][..raw.len()].copy_from_slice(raw);
        raw.len()
    }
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
        let last = self.read_seeded(seed(block, section, self.chunks), source, out)?;
        self.chunks = if last { 0 } else { self.chunks + 1 };
        Ok(last)
    }

    /// The same for a chunk outside any block, given the seed that it was framed with.
    pub fn read_seeded<T: DeserializeOwned>(
        &mut self,
        seed: u64,
        source: &mut dyn BufRead,
        out: &mut Vec<T>,
    ) -> Result<bool, ChunkError> {
        let (raw, records, last) = self.verify_next(seed, source)?;
        codec::decode_run(raw, records, out)?;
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
