//! Reads blocks wherever they are: from this process's store, or streamed from other executors.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::kept::{KeeperClient, KeptSections};
use super::{BlockId, BlockLocation, BlockStore, ChunkError, FetchReply, FetchRequest, SectionReader};
use crate::codec::CodecError;
use crate::ids::ExecutorId;
use crate::net::{self, Connection, Credentials, Service};
use crate::report::meter;

/// How long a peer may send nothing before its blocks count as lost.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_IDLE_CONNECTIONS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("cannot fetch a block from executor {executor}: {cause}")]
    Unavailable { executor: ExecutorId, cause: io::Error },
    #[error(transparent)]
    Codec(CodecError),
}

fn unavailable(executor: ExecutorId) -> impl Fn(io::Error) -> ReadError {
    move |cause| ReadError::Unavailable { executor, cause }
}

pub(crate) struct BlockClient {
    /// Only an executor on a cluster has one.
    pub keepers: Option<KeeperClient>,
    own: Option<(ExecutorId, Arc<BlockStore>)>,
    credentials: Option<Arc<Credentials>>,
    idle: Mutex<Vec<(ExecutorId, Connection)>>,
}

impl BlockClient {
    pub fn new(own: Option<(ExecutorId, Arc<BlockStore>)>, credentials: Option<Arc<Credentials>>) -> Self {
        Self { keepers: None, own, credentials, idle: Mutex::default() }
    }

    /// Opens the same section of each block, none of which may be empty. Every executor is asked at once, and
    /// streams its share ahead of the reader as far as its socket allows.
    pub fn fetch(&self, blocks: Vec<(&BlockLocation, BlockId)>, section: usize) -> Result<Sections<'_>, ReadError> {
        let mut shares = BTreeMap::<_, Vec<BlockId>>::new();
        for (location, block) in blocks.iter().filter(|(location, _)| self.store_of(location.executor).is_none()) {
            shares.entry((location.executor, location.address.as_deref())).or_default().push(*block);
        }
        let mut peers = HashMap::new();
        for ((executor, address), blocks) in shares {
            let peer = match self.keepers.as_ref().and_then(|keepers| keepers.fetch(executor, &blocks, section)) {
                Some(kept) => kept.map(|kept| Peer::Keeper(kept.into())),
                None => self.request(executor, address, &FetchRequest { blocks, section }).map(Peer::Executor),
            };
            peers.insert(executor, peer.map_err(unavailable(executor))?);
        }
        let blocks: Vec<_> = blocks.into_iter().map(|(location, block)| (location.executor, block)).collect();
        let reader = SectionReader::default();
        Ok(Sections { client: self, section, blocks: blocks.into_iter(), peers, current: None, reader })
    }

    /// The only section of a block, still encoded.
    pub fn fetch_whole(&self, location: &BlockLocation, block: BlockId) -> Result<Vec<u8>, ReadError> {
        let mut sections = self.fetch(vec![(location, block)], 0)?;
        let mut read = || {
            let mut source = sections.open(location.executor, block)?;
            let mut bytes = vec![0; source.left as usize];
            source.read_with(&mut sections.peers, |source| source.read_exact(&mut bytes))?;
            sections.release_peers();
            Ok(bytes)
        };
        read().map_err(unavailable(location.executor))
    }

    fn store_of(&self, executor: ExecutorId) -> Option<&BlockStore> {
        self.own.as_ref().filter(|(own, _)| *own == executor).map(|(_, store)| &**store)
    }

    fn request(&self, peer: ExecutorId, address: Option<&str>, request: &FetchRequest) -> io::Result<Connection> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.iter().rposition(|(executor, _)| *executor == peer).map(|at| idle.remove(at).1)
        };
        let mut connection = match (idle, address, &self.credentials) {
            (Some(connection), ..) => connection,
            (None, Some(address), Some(credentials)) => net::connect(address, credentials, Service::Blocks)?,
            _ => return Err(io::Error::other("it serves no blocks")),
        };
        connection.reader.get_ref().set_read_timeout(Some(STALL_TIMEOUT))?;
        net::write_frame(&mut connection.writer, request)?;
        connection.writer.flush()?;
        Ok(connection)
    }
}

/// The records of several sections, in the order in which they were asked for.
pub(crate) struct Sections<'a> {
    client: &'a BlockClient,
    section: usize,
    blocks: std::vec::IntoIter<(ExecutorId, BlockId)>,
    peers: HashMap<ExecutorId, Peer>,
    current: Option<Source>,
    reader: SectionReader,
}

/// The rest of the section that is being read.
struct Source {
    executor: ExecutorId,
    block: BlockId,
    /// `None` if it comes from a peer.
    stored: Option<Box<dyn BufRead>>,
    left: u64,
}

impl Source {
    fn read_with<R>(&mut self, peers: &mut HashMap<ExecutorId, Peer>, read: impl FnOnce(&mut dyn BufRead) -> R) -> R {
        let bytes: &mut dyn BufRead = match &mut self.stored {
            Some(stored) => stored,
            None => peer(peers, self.executor).reader(),
        };
        let mut bytes = bytes.take(self.left);
        let result = read(&mut bytes);
        self.left = bytes.limit();
        result
    }
}

/// Who streams one executor's blocks.
enum Peer {
    Executor(Connection),
    Keeper(Box<KeptSections>),
}

impl Peer {
    /// The length of the next section, whose bytes follow.
    fn next_section(&mut self) -> io::Result<u64> {
        match self {
            Self::Executor(it) => net::read_frame::<FetchReply>(&mut it.reader)?.map_err(io::Error::other),
            Self::Keeper(it) => it.lengths.next().ok_or_else(|| io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match self {
            Self::Executor(it) => &mut it.reader,
            Self::Keeper(it) => &mut it.reader,
        }
    }
}

fn peer(peers: &mut HashMap<ExecutorId, Peer>, executor: ExecutorId) -> &mut Peer {
    peers.get_mut(&executor).expect("every executor that holds a block was asked")
}

impl Sections<'_> {
    /// Appends the next chunk of records, or nothing at the end.
    pub fn read_chunk<T: DeserializeOwned>(&mut self, out: &mut Vec<T>) -> Result<(), ReadError> {
        let mut source = match self.current.take() {
            Some(source) => source,
            None => match self.blocks.next() {
                Some((executor, block)) => {
                    let source = self.open(executor, block).map_err(unavailable(executor))?;
                    if matches!(block, BlockId::MapOutput(..)) {
                        meter::count(|task| task.shuffle_read_bytes += source.left);
                    }
                    source
                }
                None => {
                    self.release_peers();
                    return Ok(());
                }
            },
        };
        let (block, lost) = (source.block, unavailable(source.executor));
        match source.read_with(&mut self.peers, |bytes| self.reader.read_chunk(block, self.section, bytes, out)) {
            Ok(false) => self.current = Some(source),
            Ok(true) if source.left == 0 => {}
            Ok(true) => return Err(lost(io::Error::other("the block's index is damaged"))),
            Err(ChunkError::Damaged(cause)) => return Err(lost(cause)),
            Err(ChunkError::Codec(error)) => return Err(ReadError::Codec(error)),
        }
        Ok(())
    }

    fn open(&mut self, executor: ExecutorId, block: BlockId) -> io::Result<Source> {
        if let Some(store) = self.client.store_of(executor) {
            let (stored, left) = store.section(block, self.section)?;
            return Ok(Source { executor, block, stored: Some(stored), left });
        }
        Ok(Source { executor, block, stored: None, left: peer(&mut self.peers, executor).next_section()? })
    }

    /// Only connections that were read to the end can be used again.
    fn release_peers(&mut self) {
        let mut idle = self.client.idle.lock();
        for (executor, peer) in self.peers.drain() {
            if let Peer::Executor(connection) = peer {
                idle.push((executor, connection));
            }
        }
        let excess = idle.len().saturating_sub(MAX_IDLE_CONNECTIONS);
        idle.drain(..excess);
    }
}
