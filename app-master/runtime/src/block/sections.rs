//! Reads sections of several blocks, chunk by chunk, and checks each.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use stokehold_scheduler::{BlockId, ExecutorId};

use super::SectionId;
use super::chunk::{Chunk, Verifier};
use super::format::seed;
use super::share::Share;
use super::store::BlockStore;

#[derive(Debug, thiserror::Error)]
#[error("cannot fetch a block from executor {executor}: {cause}")]
pub struct Unavailable {
    pub executor: ExecutorId,
    pub cause: io::Error,
}

#[derive(Default)]
pub struct Sections {
    /// Those that have not been begun, in the order in which they were asked for.
    sections: std::vec::IntoIter<(ExecutorId, SectionId)>,
    /// It has the blocks of the executor that is not among the `peers`.
    store: Option<Arc<BlockStore>>,
    peers: HashMap<ExecutorId, Share>,
    current: Option<OpenSection>,
    verifier: Verifier,
    /// The stored bytes of the sections that have been begun. The reader may reset it.
    pub bytes: u64,
}

struct OpenSection {
    executor: ExecutorId,
    id: SectionId,
    /// `None` if it comes from a peer.
    stored: Option<Box<dyn BufRead + Send>>,
    chunks_read: u64,
    bytes_left: u64,
}

impl OpenSection {
    fn read<R>(&mut self, peers: &mut HashMap<ExecutorId, Share>, read: impl FnOnce(&mut dyn BufRead) -> R) -> R {
        let bytes: &mut dyn BufRead = match &mut self.stored {
            Some(stored) => stored,
            None => peers.get_mut(&self.executor).expect("it was opened at that peer"),
        };
        let mut bytes = bytes.take(self.bytes_left);
        let result = read(&mut bytes);
        self.bytes_left = bytes.limit();
        result
    }
}

impl Sections {
    pub(super) fn new(
        sections: Vec<(ExecutorId, SectionId)>,
        store: Option<Arc<BlockStore>>,
        peers: HashMap<ExecutorId, Share>,
    ) -> Self {
        Self { sections: sections.into_iter(), store, peers, ..Self::default() }
    }

    /// The only section of a block that is at hand.
    pub fn of_one(block: BlockId, size: u64, bytes: Box<dyn BufRead + Send>) -> Self {
        let section = OpenSection {
            executor: ExecutorId::default(),
            id: SectionId::only(block),
            stored: Some(bytes),
            chunks_read: 0,
            bytes_left: size,
        };
        Self { current: (size > 0).then_some(section), ..Self::default() }
    }

    /// Reads the next [`chunk`](Self::chunk). False at the end.
    pub fn advance(&mut self) -> Result<bool, Unavailable> {
        let Some(mut open) = self.current.take().map(Ok).or_else(|| self.open_next()).transpose()? else {
            return Ok(false);
        };
        let (executor, seed) = (open.executor, seed(open.id.block, open.id.number, open.chunks_read));
        match open.read(&mut self.peers, |bytes| self.verifier.read(seed, bytes).map(|chunk| chunk.last)) {
            Ok(false) => self.current = Some(OpenSection { chunks_read: open.chunks_read + 1, ..open }),
            Ok(true) if open.bytes_left == 0 => {}
            Ok(true) => return Err(Unavailable { executor, cause: io::Error::other("the block's index is damaged") }),
            Err(cause) => return Err(Unavailable { executor, cause }),
        }
        Ok(true)
    }

    pub fn chunk(&self) -> Chunk<'_> {
        self.verifier.chunk()
    }

    /// All the sections as they are stored, to be checked when they are read.
    pub fn into_bytes(mut self) -> Result<Vec<u8>, Unavailable> {
        let mut bytes = Vec::new();
        while let Some(mut open) = self.open_next().transpose()? {
            bytes.reserve(open.bytes_left as usize);
            let read = open.read(&mut self.peers, |section| section.read_to_end(&mut bytes));
            read.map_err(|cause| Unavailable { executor: open.executor, cause })?;
        }
        Ok(bytes)
    }

    fn open_next(&mut self) -> Option<Result<OpenSection, Unavailable>> {
        let Some((executor, id)) = self.sections.next() else {
            self.peers.drain().for_each(|(_, share)| share.release());
            return None;
        };
        let opened = match self.peers.get_mut(&executor) {
            Some(peer) => peer.next_section().map(|length| (None, length)),
            None => {
                let store = self.store.as_ref().expect("every other executor that holds a block was asked");
                store.section(id).map(|(bytes, heading)| (Some(bytes), heading.length))
            }
        };
        let opened =
            opened.inspect(|(_, length)| self.bytes += length).map_err(|cause| Unavailable { executor, cause });
        Some(opened.map(|(stored, bytes_left)| OpenSection { executor, id, stored, chunks_read: 0, bytes_left }))
    }
}
