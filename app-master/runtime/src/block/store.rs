//! An executor's blocks: in memory while they are small and there is room, else in scratch files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use stokehold_scheduler::{BlockId, TaskFailure};
use tempfile::{NamedTempFile, TempDir, TempPath};

use super::cache::Cache;
use super::{Heading, SectionId, index};
use crate::failure::TaskResult;

/// A block is written to disk once it grows past this.
const MEMORY_BLOCK_LIMIT: usize = 4 << 20;
const READ_BUFFER: usize = 64 << 10;

pub struct BlockStore {
    pub cache: Arc<Cache>,
    scratch: PathBuf,
    memory_budget: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: BTreeMap<BlockId, Block>,
    memory_used: usize,
    /// Made when the first file is, so that a small job never touches the disk.
    folder: Option<TempDir>,
    closed: bool,
}

enum Block {
    Memory(Bytes),
    Disk { path: TempPath, size: u64 },
}

impl BlockStore {
    pub fn new(scratch: PathBuf, memory_budget: usize) -> Self {
        Self { cache: Arc::default(), scratch, memory_budget, state: Mutex::default() }
    }

    pub(super) fn create(self: &Arc<Self>, id: BlockId) -> NewBlock {
        NewBlock { store: Arc::clone(self), id, buffer: Vec::new(), file: None, len: 0 }
    }

    /// The bytes of one section.
    pub(super) fn section(
        &self,
        SectionId { block: id, rank, .. }: SectionId,
    ) -> io::Result<(Box<dyn BufRead + Send>, Heading)> {
        let gone = || io::Error::new(io::ErrorKind::NotFound, "the executor no longer has the block");
        if let BlockId::Cached(cache, partition) = id {
            let block = self.cache.get((cache, partition)).ok_or_else(gone)?;
            return Ok((block.open()?, Heading { length: block.size(), edition: block.edition }));
        }
        let (path, size) = match self.state.lock().blocks.get(&id) {
            None => return Err(gone()),
            Some(Block::Disk { path, size }) => (path.to_path_buf(), *size),
            Some(Block::Memory(bytes)) => {
                let range = index::locate(bytes.len() as u64, rank, |out, at| (&bytes[at as usize..]).read_exact(out))?;
                let section = bytes.slice(range.start as usize..range.end as usize);
                return Ok((Box::new(section.reader()), Heading { length: range.end - range.start, edition: 0 }));
            }
        };
        let mut file = File::open(path)?;
        let range = index::locate(size, rank, |out, at| file.read_exact_at(out, at))?;
        let heading = Heading { length: range.end - range.start, edition: 0 };
        if heading.length <= READ_BUFFER as u64 {
            let mut bytes = vec![0; heading.length as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            return Ok((Box::new(io::Cursor::new(bytes)), heading));
        }
        file.seek(SeekFrom::Start(range.start))?;
        Ok((Box::new(io::BufReader::with_capacity(READ_BUFFER, file.take(heading.length))), heading))
    }

    /// A whole map output with its index, and its size. `None` if it has been dropped or its file has gone.
    pub(super) fn whole(&self, id: BlockId) -> io::Result<Option<(Box<dyn Read + Send>, u64)>> {
        Ok(match self.state.lock().blocks.get(&id) {
            None => None,
            Some(Block::Memory(bytes)) => Some((Box::new(bytes.clone().reader()), bytes.len() as u64)),
            Some(Block::Disk { path, size }) => match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                file => Some((Box::new(file?), *size)),
            },
        })
    }

    pub fn remove(&self, unwanted: RangeInclusive<BlockId>) {
        let mut state = self.state.lock();
        let removed: Vec<_> = state.blocks.extract_if(unwanted, |_, _| true).collect();
        for (_, block) in &removed {
            if let Block::Memory(bytes) = block {
                state.memory_used -= bytes.len();
            }
        }
        // Files are deleted without the lock.
        drop(state);
    }

    /// Deletes every block and refuses new files, whatever tasks are still running.
    pub fn close(&self) {
        self.cache.clear();
        *self.state.lock() = State { closed: true, ..State::default() };
    }

    pub(super) fn write_failure(&self, error: &io::Error) -> Box<TaskFailure> {
        TaskFailure::Error(format!("cannot write a scratch file in {}: {error}", self.scratch.display())).into()
    }

    pub(super) fn new_file(&self) -> io::Result<NamedTempFile> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(io::Error::other("the executor has stopped"));
        }
        let folder = match &mut state.folder {
            Some(folder) => folder,
            none => none.insert(TempDir::with_prefix_in("stokehold-", &self.scratch)?),
        };
        NamedTempFile::with_prefix_in("block-", folder)
    }
}

/// A block that is being written. Dropping it leaves nothing behind.
pub(super) struct NewBlock {
    store: Arc<BlockStore>,
    pub id: BlockId,
    buffer: Vec<u8>,
    file: Option<NamedTempFile>,
    len: u64,
}

impl NewBlock {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn write(&mut self, bytes: &[u8]) -> TaskResult<()> {
        self.buffer.extend_from_slice(bytes);
        self.len += bytes.len() as u64;
        if self.buffer.len() > MEMORY_BLOCK_LIMIT {
            self.file = Some(self.flush()?);
        }
        Ok(())
    }

    pub fn take_if_small(&mut self, limit: usize) -> Option<Vec<u8>> {
        (self.file.is_none() && self.buffer.len() <= limit).then(|| std::mem::take(&mut self.buffer))
    }

    fn flush(&mut self) -> TaskResult<NamedTempFile> {
        let file = self.file.take().map_or_else(|| self.store.new_file(), Ok);
        let written = file.and_then(|mut file| file.write_all(&self.buffer).map(|()| file));
        self.buffer.clear();
        written.map_err(|error| self.store.write_failure(&error))
    }

    pub fn store(mut self) -> TaskResult<()> {
        if self.file.is_none() {
            let mut state = self.store.state.lock();
            if state.memory_used + self.buffer.len() <= self.store.memory_budget {
                state.memory_used += self.buffer.len();
                state.blocks.insert(self.id, Block::Memory(self.buffer.into_boxed_slice().into()));
                return Ok(());
            }
        }
        let path = self.flush()?.into_temp_path();
        self.store.state.lock().blocks.insert(self.id, Block::Disk { path, size: self.len });
        Ok(())
    }
}
