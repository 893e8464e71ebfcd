//! The unit that is compressed and checksummed, in blocks and in spill files. The fuzzer builds this file by itself.
//!
//! ```text
//! chunk = checksum:u64 stored:u32 raw:u32 records:u16 last:u8 payload    LZ4 if stored < raw
//! ```

use std::io::{self, BufRead, Write};
use std::ops::Range;

use twox_hash::XxHash3_64;

const HEADER: usize = 19;
const WORTH_COMPRESSING: usize = 256;
/// No byte of LZ4 stands for more.
const GREATEST_RATIO: usize = 255;

/// Some whole records, in whatever encoding their engine likes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chunk<'a> {
    pub raw: &'a [u8],
    /// At least one.
    pub records: u16,
    /// Whether it ends its section.
    pub last: bool,
}

#[derive(Debug)]
pub struct RecordTooLarge;

/// Compresses and checksums chunks, reusing its buffer.
#[derive(Default)]
pub struct Framer {
    buffer: Vec<u8>,
    /// How many more bytes to leave as they are, because the last ones did not compress.
    respite: usize,
}

impl Framer {
    pub fn frame(&mut self, Chunk { raw, records, last }: Chunk, seed: u64) -> Result<&[u8], RecordTooLarge> {
        let raw_len = u32::try_from(raw.len()).map_err(|_| RecordTooLarge)?;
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

/// Reads chunks back, reusing its buffers.
#[derive(Default)]
pub struct Verifier {
    stored: Vec<u8>,
    /// Empty if the chunk was not compressed.
    raw: Vec<u8>,
    records: u16,
    last: bool,
}

impl Verifier {
    pub fn read(&mut self, seed: u64, source: &mut dyn BufRead) -> io::Result<Chunk<'_>> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "the block is damaged");
        let mut header = [0; HEADER];
        copy_exact(source, HEADER as u64, &mut &mut header[..])?;
        let field = |range: Range<usize>| header[range].iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let (stored_len, raw_len, records) = (field(8..12) as usize, field(12..16) as usize, field(16..18) as u16);
        if records == 0 || !(stored_len..=stored_len.saturating_mul(GREATEST_RATIO)).contains(&raw_len) {
            return Err(damaged());
        }

        self.stored.clear();
        self.stored.extend_from_slice(&header[8..]);
        copy_exact(source, stored_len as u64, &mut self.stored)?;
        if XxHash3_64::oneshot_with_seed(seed, &self.stored) != field(0..8) {
            return Err(damaged());
        }
        self.raw.resize(if stored_len < raw_len { raw_len } else { 0 }, 0);
        let payload = &self.stored[HEADER - 8..];
        if stored_len < raw_len && lz4_flex::block::decompress_into(payload, &mut self.raw).ok() != Some(raw_len) {
            return Err(damaged());
        }
        (self.records, self.last) = (records, header[18] != 0);
        Ok(self.chunk())
    }

    /// The one that was last read.
    pub(super) fn chunk(&self) -> Chunk<'_> {
        let raw = if self.raw.is_empty() { &self.stored[HEADER - 8..] } else { &self.raw };
        Chunk { raw, records: self.records, last: self.last }
    }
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
