//! Reads blocks wherever they are: from this process's store, or streamed from other executors.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stokehold_scheduler::{BlockLocation, ExecutorId};

use super::SectionId;
use super::kept::KeeperClient;
use super::sections::Sections;
use super::share::{Share, missing};
use super::store::BlockStore;
use crate::net::{Connection, Credentials, Service};

const MAX_IDLE_CONNECTIONS: usize = 64;

pub struct BlockClient {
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

    /// Opens the sections, in this order. Every executor is asked at once, and
    /// streams its share ahead of the reader as far as its socket allows.
    pub fn fetch(self: &Arc<Self>, sections: Vec<(&BlockLocation, SectionId)>) -> Sections {
        let (own, mut shares) = (self.own.as_ref().map(|(executor, _)| *executor), BTreeMap::new());
        for (location, section) in sections.iter().filter(|(location, _)| Some(location.executor) != own) {
            shares.entry(location.executor).or_insert((location, Vec::new())).1.push(*section);
        }
        let peers = shares.into_iter().map(|(id, (at, own))| (id, Share::request(Arc::clone(self), at, own)));
        let (peers, store) = (peers.collect(), self.own.as_ref().map(|(_, store)| Arc::clone(store)));
        Sections::new(
            sections.into_iter().map(|(location, section)| (location.executor, section)).collect(),
            store,
            peers,
        )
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
