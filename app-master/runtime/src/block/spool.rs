//! Records that are encoded once to be read many times: in memory that the budget lends, or else in a scratch file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempPath};

use super::{BlockId, BlockStore, BlockWriter, ChunkError, SectionReader};
use crate::memory::{CacheLease, MemoryBudget};
use crate::rdd::StorageLevel;
use crate::scheduler::TaskResult;

/// What each piece costs beyond its bytes, so that a great many tiny blocks are not free.
const BOOKKEEPING: usize = 128;

/// A block of one section, with no index. Clones share it, and it lasts while any of them or any reader does.
#[derive(Clone)]
pub(crate) struct Spool {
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

    pub fn replay(&self) -> Replay {
        Replay { spool: self.clone(), source: None, reader: SectionReader::default(), ended: self.size == 0 }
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

    pub(super) fn open(&self) -> io::Result<Box<dyn BufRead>> {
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

/// One pass over a spool's records.
pub(crate) struct Replay {
    spool: Spool,
    source: Option<Box<dyn BufRead>>,
    reader: SectionReader,
    ended: bool,
}

impl Replay {
    /// Appends the next chunk of records, or nothing at the end.
    pub fn read_chunk<T: DeserializeOwned>(&mut self, out: &mut Vec<T>) -> Result<(), ChunkError> {
        if !self.ended {
            let source = match &mut self.source {
                Some(source) => source,
                none => none.insert(self.spool.open()?),
            };
            self.ended = self.reader.read_chunk(self.spool.id, 0, source, out)?;
        }
        Ok(())
    }
}

pub(crate) struct SpoolWriter<'a> {
    store: &'a BlockStore,
    id: BlockId,
    level: StorageLevel,
    encoder: BlockWriter<'a>,
    size: u64,
    destination: Destination,
    fits: bool,
}

enum Destination {
    Memory(Pieces),
    Disk(NamedTempFile),
}

impl<'a> SpoolWriter<'a> {
    pub fn new(store: &'a BlockStore, budget: &Arc<MemoryBudget>, id: BlockId, level: StorageLevel) -> Self {
        let destination = Destination::Memory(Pieces { pieces: Vec::new(), lease: budget.lease() });
        Self { store, id, level, encoder: BlockWriter::new(store, id, 1), size: 0, destination, fits: true }
    }

    /// False once memory has run out at a level that has no disk. Nothing is lost, but the caller should finish.
    pub fn fits(&self) -> bool {
        self.fits
    }

    pub fn push<T: Serialize>(&mut self, batch: &[T]) -> TaskResult<()> {
        batch.iter().try_for_each(|record| self.encoder.push(record))?;
        self.place_encoded()
    }

    /// The block, and whether it [`fits`](Self::fits).
    pub fn finish(mut self) -> TaskResult<(Spool, bool)> {
        self.encoder.end()?;
        self.place_encoded()?;
        let content = match self.destination {
            Destination::Memory(pieces) => Content::Memory(Arc::new(pieces)),
            Destination::Disk(file) => Content::Disk(Arc::new(file.into_temp_path())),
        };
        static EDITIONS: AtomicU64 = AtomicU64::new(0);
        Ok((
            Spool { id: self.id, edition: EDITIONS.fetch_add(1, Ordering::Relaxed), size: self.size, content },
            self.fits,
        ))
    }

    fn place_encoded(&mut self) -> TaskResult<()> {
        let Some(piece) = self.encoder.take_if_small(usize::MAX).filter(|piece| !piece.is_empty()) else {
            return Ok(());
        };
        self.size += piece.len() as u64;
        self.place(piece).map_err(|error| self.store.write_failure(&error))
    }

    fn place(&mut self, piece: Vec<u8>) -> io::Result<()> {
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
        memory.pieces.push(piece.into());
        match self.level {
            _ if leased => {}
            StorageLevel::Memory => self.fits = false,
            _ => self.destination = Destination::Disk(memory.write_to(self.store)?),
        }
        Ok(())
    }
}
