//! Chunks that are written once to be read many times: in memory that the budget lends, or else in a scratch file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use stokehold_scheduler::{BlockId, StorageLevel};
use tempfile::{NamedTempFile, TempPath};

use super::chunk::{Chunk, Framer};
use super::format::seed;
use super::sections::Sections;
use super::store::BlockStore;
use crate::failure::TaskResult;
use crate::memory::{CacheLease, MemoryBudget};

/// What each piece costs beyond its bytes, so that a great many tiny blocks are not free.
const BOOKKEEPING: usize = 128;

/// A block of one section, with no index. Clones share it, and it lasts while any of them or any reader does.
#[derive(Clone)]
pub struct Spool {
    id: BlockId,
    /// No other spool of this process has the same.
    pub(super) edition: u64,
    size: u64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Memory(Arc<Pieces>),
    Disk(Arc<TempPath>),
}

/// Never one growing buffer, which would be copied and hold up to twice what the lease says.
struct Pieces {
    pieces: Vec<Box<[u8]>>,
    lease: CacheLease,
}

impl Pieces {
    fn write_to(&self, store: &BlockStore) -> io::Result<NamedTempFile> {
        let mut file = store.new_file()?;
        self.pieces.iter().try_for_each(|piece| file.write_all(piece)).map(|()| file)
    }
}

impl Spool {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn replay(&self) -> io::Result<Sections> {
        Ok(Sections::of_one(self.id, self.size, self.open()?))
    }

    pub(super) fn is_in_memory(&self) -> bool {
        matches!(self.content, Content::Memory(_))
    }

    /// If so, evicting it would free nothing.
    pub(super) fn is_being_read(&self) -> bool {
        matches!(&self.content, Content::Memory(pieces) if Arc::strong_count(pieces) > 1)
    }

    pub(super) fn copy_to_disk(&self, store: &BlockStore) -> io::Result<Self> {
        let Content::Memory(pieces) = &self.content else { return Ok(self.clone()) };
        Ok(Self { content: Content::Disk(Arc::new(pieces.write_to(store)?.into_temp_path())), ..*self })
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn BufRead + Send>> {
        Ok(match &self.content {
            Content::Memory(pieces) => Box::new(PieceReader { pieces: Arc::clone(pieces), piece: 0, offset: 0 }),
            Content::Disk(path) => Box::new(BufReader::with_capacity(64 << 10, File::open(&**path)?)),
        })
    }
}

struct PieceReader {
    pieces: Arc<Pieces>,
    piece: usize,
    offset: usize,
}

impl Read for PieceReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|&count| self.consume(count))
    }
}

impl BufRead for PieceReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.pieces.pieces.get(self.piece).map_or(&[], |piece| &piece[self.offset..]))
    }

    fn consume(&mut self, count: usize) {
        self.offset += count;
        if self.pieces.pieces.get(self.piece).is_some_and(|piece| piece.len() == self.offset) {
            (self.piece, self.offset) = (self.piece + 1, 0);
        }
    }
}

pub struct SpoolWriter {
    store: Arc<BlockStore>,
    id: BlockId,
    level: StorageLevel,
    framer: Framer,
    chunks: u64,
    size: u64,
    destination: Destination,
    fits: bool,
}

enum Destination {
    Memory(Pieces),
    Disk(NamedTempFile),
}

impl SpoolWriter {
    pub(crate) fn new(store: &Arc<BlockStore>, budget: &Arc<MemoryBudget>, id: BlockId, level: StorageLevel) -> Self {
        let destination = Destination::Memory(Pieces { pieces: Vec::new(), lease: budget.lease() });
        Self {
            store: Arc::clone(store),
            id,
            level,
            framer: Framer::default(),
            chunks: 0,
            size: 0,
            destination,
            fits: true,
        }
    }

    /// False once memory has run out at a level that has no disk. Nothing is lost, but the caller should finish.
    pub fn fits(&self) -> bool {
        self.fits
    }

    pub fn write(&mut self, chunk: Chunk) -> TaskResult<()> {
        let piece: Box<[u8]> = self.framer.frame(chunk, seed(self.id, 0, self.chunks))?.into();
        self.chunks += 1;
        self.size += piece.len() as u64;
        self.place(piece).map_err(|error| self.store.write_failure(&error))
    }

    pub fn finish(self) -> Spool {
        static EDITIONS: AtomicU64 = AtomicU64::new(0);
        let content = match self.destination {
            Destination::Memory(pieces) => Content::Memory(Arc::new(pieces)),
            Destination::Disk(file) => Content::Disk(Arc::new(file.into_temp_path())),
        };
        Spool { id: self.id, edition: EDITIONS.fetch_add(1, Ordering::Relaxed), size: self.size, content }
    }

    fn place(&mut self, piece: Box<[u8]>) -> io::Result<()> {
        let memory = match &mut self.destination {
            Destination::Disk(file) => return file.write_all(&piece),
            Destination::Memory(memory) => memory,
        };
        let own = if let BlockId::Cached(cache, _) = self.id { Some(cache) } else { None };
        let mut lease = || loop {
            let granted = memory.lease.try_grow(piece.len() + BOOKKEEPING);
            if granted || !self.store.evict_one(own) {
                return granted;
            }
        };
        let leased = self.fits && self.level != StorageLevel::Disk && lease();
        memory.pieces.push(piece);
        match self.level {
            _ if leased => {}
            StorageLevel::Memory => self.fits = false,
            _ => self.destination = Destination::Disk(memory.write_to(&self.store)?),
        }
        Ok(())
    }
}
