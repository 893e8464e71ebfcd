//! An executor's cached partitions. When memory runs out, the least recently used go to disk or are forgotten.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use stokehold_scheduler::{CacheId, CacheNews, StorageLevel};

use super::spool::Spool;
use super::store::BlockStore;
use crate::failure::TaskResult;

/// How often a task that waits for another's block looks whether it has been killed.
const KILL_POLL: Duration = Duration::from_millis(50);

type Key = (CacheId, usize);

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    claim_ended: Condvar,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Key, Entry>,
    /// The entries in memory, by the tick of their last use.
    by_use: BTreeMap<u64, Key>,
    ticks: u64,
    claimed: HashSet<Key>,
    news: Vec<CacheNews>,
}

struct Entry {
    block: Spool,
    level: StorageLevel,
    last_use: u64,
}

pub enum Lookup {
    Hit(Spool),
    Miss(Claim),
}

impl State {
    fn touch(&mut self, key: Key) -> Option<Spool> {
        let entry = self.entries.get_mut(&key)?;
        if self.by_use.remove(&entry.last_use).is_some() {
            self.ticks += 1;
            entry.last_use = self.ticks;
            self.by_use.insert(self.ticks, key);
        }
        Some(entry.block.clone())
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        self.entries.remove(&key).inspect(|entry| _ = self.by_use.remove(&entry.last_use))
    }
}

impl Cache {
    pub(super) fn get(&self, key: Key) -> Option<Spool> {
        self.state.lock().touch(key)
    }

    /// Finds a block, or grants the right to compute it. If another task has that right, it waits for the outcome.
    /// A claim's holder waits only for blocks earlier in the lineage, so this cannot deadlock.
    pub fn look_up(self: &Arc<Self>, key: Key, check_killed: impl Fn() -> TaskResult<()>) -> TaskResult<Lookup> {
        let mut state = self.state.lock();
        loop {
            if let Some(block) = state.touch(key) {
                return Ok(Lookup::Hit(block));
            }
            if state.claimed.insert(key) {
                return Ok(Lookup::Miss(Claim { cache: Arc::clone(self), key }));
            }
            check_killed()?;
            self.claim_ended.wait_for(&mut state, KILL_POLL);
        }
    }

    /// Tells the driver of a block again, for when it turns out not to know.
    pub fn announce(&self, key @ (cache, partition): Key) {
        let state = &mut *self.state.lock();
        let stored = |entry: &Entry| CacheNews::Stored { cache, partition, size: entry.block.size() };
        state.news.extend(state.entries.get(&key).map(stored));
    }

    pub fn take_news(&self) -> Vec<CacheNews> {
        std::mem::take(&mut self.state.lock().news)
    }

    pub fn discard(&self, key @ (cache, partition): Key) {
        let mut state = self.state.lock();
        let entry = state.remove(key);
        state.news.extend(entry.as_ref().map(|_| CacheNews::Dropped { cache, partition }));
        drop(state);
    }

    pub fn remove_all(&self, cache: CacheId) {
        let mut state = self.state.lock();
        let keys: Vec<Key> = state.entries.range((cache, 0)..=(cache, usize::MAX)).map(|(key, _)| *key).collect();
        let _removed: Vec<_> = keys.into_iter().map(|key| state.remove(key)).collect();
        // Files are deleted without the lock.
        drop(state);
    }

    pub(super) fn clear(&self) {
        *self.state.lock() = State::default();
    }
}

impl BlockStore {
    /// Frees the memory of one cached block, unless all are being read or belong to `spared`. An RDD spares its own
    /// blocks, because a scan that evicted its start to store its end would never hit.
    pub fn evict_one(&self, spared: Option<CacheId>) -> bool {
        let mut state = self.cache.state.lock();
        let evictable = |key: &Key| Some(key.0) != spared && !state.entries[key].block.is_being_read();
        let Some((&tick, &key)) = state.by_use.iter().find(|(_, key)| evictable(key)) else { return false };
        state.by_use.remove(&tick);
        let Entry { block, level, .. } = &state.entries[&key];
        let (block, level) = (block.clone(), *level);
        drop(state);

        let moved = (level != StorageLevel::Memory).then(|| block.copy_to_disk(self));
        match moved.and_then(|moved| moved.inspect_err(|error| tracing::warn!(%error, "dropping a cached block")).ok())
        {
            Some(moved) => _ = self.cache.state.lock().entries.entry(key).and_modify(|entry| entry.block = moved),
            None => self.cache.discard(key),
        }
        true
    }
}

/// The right to compute a block. Dropping it passes that to the next task that wants the block.
pub struct Claim {
    cache: Arc<Cache>,
    key: Key,
}

impl Claim {
    pub fn fulfil(self, block: Spool, level: StorageLevel) {
        let (state, (cache, partition)) = (&mut *self.cache.state.lock(), self.key);
        state.ticks += 1;
        if block.is_in_memory() {
            state.by_use.insert(state.ticks, self.key);
        }
        state.news.push(CacheNews::Stored { cache, partition, size: block.size() });
        state.entries.insert(self.key, Entry { block, level, last_use: state.ticks });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.cache.state.lock().claimed.remove(&self.key);
        self.cache.claim_ended.notify_all();
    }
}
