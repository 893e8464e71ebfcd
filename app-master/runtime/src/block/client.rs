//! Reads blocks wherever they are: from this process's store, or streamed from other executors.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::kept::KeeperClient;
use super::share::{Share, missing};
use super::{BlockId, BlockLocation, BlockStore, ChunkError, SectionReader};
use crate::codec::CodecError;
use crate::ids::ExecutorId;
use crate::net::{Connection, Credentials, Service};
use crate::report::meter;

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
    /// How long a fetch is tried again while no byte comes. A connection is replaced after half of that in silence.
    pub(super) patience: Duration,
    own: Option<(ExecutorId, Arc<BlockStore>)>,
    credentials: Option<Arc<Credentials>>,
    idle: Mutex<Vec<(ExecutorId, Connection)>>,
    gone: Mutex<HashSet<ExecutorId>>,
}

impl BlockClient {
    /// One that reads only its `own` store.
    pub fn new(own: Option<(ExecutorId, Arc<BlockStore>)>) -> Self {
        let (keepers, patience, credentials, idle, gone) = Default::default();
        Self { keepers, patience, own, credentials, idle, gone }
    }

    pub fn on_a_cluster(self, credentials: Arc<Credentials>, patience: Duration) -> Self {
        Self { credentials: Some(credentials), patience, ..self }
    }

    /// The executor has gone for good, so fetches from it fail at once.
    pub fn write_off(&self, executor: ExecutorId) {
        self.gone.lock().insert(executor);
        self.drop_idle(executor);
    }

    /// Opens the same section of each block, none of which may be empty. Every executor is asked at once, and
    /// streams its share ahead of the reader as far as its socket allows.
    pub fn fetch(&self, blocks: Vec<(&BlockLocation, BlockId)>, section: usize) -> Sections<'_> {
        let mut shares = BTreeMap::new();
        for (location, block) in blocks.iter().filter(|(location, _)| self.store_of(location.executor).is_none()) {
            shares.entry(location.executor).or_insert((location, Vec::new())).1.push(*block);
        }
        let peers =
            shares.into_iter().map(|(id, (at, blocks))| (id, Share::request(self, at, blocks, section))).collect();
        let blocks: Vec<_> = blocks.into_iter().map(|(location, block)| (location.executor, block)).collect();
        let reader = SectionReader::default();
        Sections { client: self, section, blocks: blocks.into_iter(), peers, current: None, reader }
    }

    /// The only section of a block, still encoded.
    pub fn fetch_whole(&self, location: &BlockLocation, block: BlockId) -> Result<Vec<u8>, ReadError> {
        let mut sections = self.fetch(vec![(location, block)], 0);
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

    pub(super) fn connection_to(&self, location: &BlockLocation) -> io::Result<Connection> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.iter().rposition(|(executor, _)| *executor == location.executor).map(|at| idle.remove(at).1)
        };
        let is_gone = self.gone.lock().contains(&location.executor);
        match (idle, &location.address, &self.credentials) {
            _ if is_gone => Err(missing("it has gone")),
            (Some(connection), ..) => Ok(connection),
            (None, Some(address), Some(credentials)) => {
                credentials.connect(address, Service::Blocks, self.patience / 2)
            }
            _ => Err(missing("it serves no blocks")),
        }
    }

    pub(super) fn keep_idle(&self, executor: ExecutorId, connection: Connection) {
        let mut idle = self.idle.lock();
        idle.push((executor, connection));
        if idle.len() > MAX_IDLE_CONNECTIONS {
            idle.remove(0);
        }
    }

    pub(super) fn drop_idle(&self, peer: ExecutorId) {
        self.idle.lock().retain(|(executor, _)| *executor != peer);
    }
}

/// The records of several sections, in the order in which they were asked for.
pub(crate) struct Sections<'a> {
    client: &'a BlockClient,
    section: usize,
    blocks: std::vec::IntoIter<(ExecutorId, BlockId)>,
    peers: HashMap<ExecutorId, Share<'a>>,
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
    fn read_with<R>(&mut self, peers: &mut HashMap<ExecutorId, Share>, read: impl FnOnce(&mut dyn BufRead) -> R) -> R {
        let bytes: &mut dyn BufRead = match &mut self.stored {
            Some(stored) => stored,
            None => peer(peers, self.executor),
        };
        let mut bytes = bytes.take(self.left);
        let result = read(&mut bytes);
        self.left = bytes.limit();
        result
    }
}

fn peer<'p, 'a>(peers: &'p mut HashMap<ExecutorId, Share<'a>>, executor: ExecutorId) -> &'p mut Share<'a> {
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
            let (stored, heading) = store.section(block, self.section)?;
            return Ok(Source { executor, block, stored: Some(stored), left: heading.length });
        }
        Ok(Source { executor, block, stored: None, left: peer(&mut self.peers, executor).next_section()? })
    }

    fn release_peers(&mut self) {
        self.peers.drain().for_each(|(_, share)| share.release());
    }
}
