//! Artifacts in the database, behind a cache in the data folder.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use stokehold_folders::{ArtifactFolder, FRESH, Incoming, Received};
use stokehold_protocol::{Artifact, Digest, Memory, ProgramFormat};
use tokio::runtime::Handle;

use super::session::Pools;
use crate::store::sql::{Database, Lane, Session, values};
use crate::store::{Artifacts, StoreError, StoreResult, Trouble};

const PIECE: u64 = 1 << 20;
const CACHE_AGE: Duration = Duration::from_secs(86_400);
const CACHE_SIZE: Memory = Memory(2 << 30);

pub struct SharedArtifacts {
    pools: Arc<Pools>,
    cache: ArtifactFolder,
    /// So that an artifact is fetched once, however many want it.
    fetches: Mutex<HashMap<Digest, Weak<Mutex<()>>>>,
}

/// Stores a file, unless it is there. It appears with the commit, and so only whole.
pub(super) fn add(to: &dyn Session, id: Digest, mut file: File, unused_for: Duration) -> StoreResult<()> {
    let sql = "INSERT INTO artifacts VALUES (?1, ?2, now() - ?3::bigint * interval '1s') \
               ON CONFLICT DO NOTHING RETURNING size";
    let added = to.cell(sql, values![id.to_string(), file.metadata()?.len(), unused_for.as_secs()])?;
    for start in (0..added.unwrap_or(0_u64)).step_by(PIECE as usize) {
        let mut piece = Vec::with_capacity(PIECE as usize);
        (&mut file).take(PIECE).read_to_end(&mut piece)?;
        to.run(vec![("INSERT INTO artifact_pieces VALUES (?1, ?2, ?3)", values![id.to_string(), start, piece])])?;
    }
    Ok(())
}

impl SharedArtifacts {
    pub(super) fn new(pools: Arc<Pools>, cache: ArtifactFolder) -> Self {
        Self { pools, cache, fetches: Mutex::default() }
    }

    pub(super) fn ids(&self) -> StoreResult<Vec<Digest>> {
        let ids = self.pools.read(Lane::Requests)?.column::<String>("SELECT id FROM artifacts", values![])?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    /// Reads an artifact into a file that is not kept yet. Each piece is a query, so that none holds up a connection.
    pub(super) fn fetch(&self, id: Digest) -> StoreResult<Option<Received>> {
        let (runtime, mut incoming) = (Handle::current(), self.cache.receive()?);
        let piece_at = |start: u64| {
            let sql = "SELECT bytes FROM artifact_pieces WHERE id = ?1 AND start = ?2";
            self.pools.read(Lane::Requests)?.cell::<Vec<u8>>(sql, values![id.to_string(), start])
        };
        while let Some(piece) = piece_at(incoming.size())? {
            runtime.block_on(incoming.write(&piece))?;
        }
        let received = runtime.block_on(incoming.finish())?;
        if !self.exists(id)? {
            return Ok(None);
        }
        if received.artifact.id != id {
            let message = format!("the database's copy of {id} is damaged: it hashes to {}", received.artifact.id);
            return Err(StoreError::new(Trouble::Lasting, message));
        }
        Ok(Some(received))
    }

    fn exists(&self, id: Digest) -> StoreResult<bool> {
        let sql = "SELECT size FROM artifacts WHERE id = ?1";
        Ok(self.pools.read(Lane::Requests)?.cell::<u64>(sql, values![id.to_string()])?.is_some())
    }

    /// Says whether the artifact is in the cache now.
    fn bring_near(&self, id: Digest) -> StoreResult<bool> {
        let turn = {
            let mut fetches = self.fetches.lock().unwrap_or_else(PoisonError::into_inner);
            fetches.retain(|_, turn| turn.strong_count() > 0);
            let turn = fetches.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            fetches.insert(id, Arc::downgrade(&turn));
            turn
        };
        let _only_one = turn.lock().unwrap_or_else(PoisonError::into_inner);
        if self.cache.touch(id) {
            return Ok(true);
        }
        Ok(self.fetch(id)?.map(|received| Artifacts::keep(&self.cache, received)).transpose()?.is_some())
    }
}

impl Artifacts for SharedArtifacts {
    fn receive(&self) -> StoreResult<Incoming> {
        Ok(self.cache.receive()?)
    }

    fn keep(&self, received: Received) -> StoreResult<Artifact> {
        let Artifact { id, size } = received.artifact;
        if !self.touch(id)? {
            // A small file does not wait for large ones.
            let session = self.pools.write(if size <= 16 * PIECE { Lane::Requests } else { Lane::Bulk })?;
            add(&*session, id, File::open(&received.path)?, Duration::ZERO)?;
            session.commit()?;
        }
        Artifacts::keep(&self.cache, received)
    }

    fn touch(&self, id: Digest) -> StoreResult<bool> {
        // An artifact that was used in the last minute needs no write to be safe from retention.
        let sql = "SELECT size FROM artifacts WHERE id = ?1 AND used > now() - interval '1 minute'";
        if self.pools.read(Lane::Requests)?.cell::<u64>(sql, values![id.to_string()])?.is_some() {
            return Ok(true);
        }
        let (session, sql) = (self.pools.write(Lane::Requests)?, "UPDATE artifacts SET used = now() WHERE id = ?1");
        let found = session.cell::<u64>(&format!("{sql} RETURNING size"), values![id.to_string()])?;
        session.commit().map(|()| found.is_some())
    }

    fn open(&self, id: Digest) -> StoreResult<Option<File>> {
        if self.exists(id)? && self.bring_near(id)? { Artifacts::open(&self.cache, id) } else { Ok(None) }
    }

    fn program_format(&self, id: Digest) -> StoreResult<ProgramFormat> {
        self.bring_near(id)?;
        self.cache.program_format(id)
    }

    fn trim(&self, age: Duration, size: Memory, in_use: &HashSet<Digest>) -> StoreResult<()> {
        // Those that are in use count first, then the most recently used.
        let sql = "\
            WITH ranked AS (SELECT id, strpos(?1, id) > 0 AS in_use, \
                sum(size) OVER (ORDER BY strpos(?1, id) > 0 DESC, used DESC, id) AS taken FROM artifacts) \
            DELETE FROM artifacts USING ranked WHERE artifacts.id = ranked.id AND NOT in_use \
            AND extract(epoch FROM now() - used) > ?2::bigint \
            AND (extract(epoch FROM now() - used) > ?3::bigint OR taken > ?4::bigint)";
        let in_use: String = in_use.iter().map(Digest::to_string).collect();
        let [age, size] = [age.as_secs(), size.0].map(|limit| limit.min(i64::MAX as u64));
        let session = self.pools.write(Lane::Bulk)?;
        session.run(vec![(sql, values![in_use, FRESH.as_secs(), age, size])])?;
        session.commit()?;
        Ok(self.cache.trim(CACHE_AGE, CACHE_SIZE, &HashSet::new())?)
    }
}
