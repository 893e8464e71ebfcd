//! Reading pairs key by key, once they are in the order of their keys' hashes.

use serde::Serialize;
use stokehold_protocol::Memory;
use stokehold_runtime::{Reservation, TaskResult};
use stokehold_scheduler::TaskFailure;

use super::order::{ByHash, fixed_hash};
use super::shelves::new_shelves;
use super::sorter::sorted;
use crate::batch::{OneByOne, Stream};
use crate::data::{Data, Key};
use crate::footprint::heap_size;
use crate::task::Partition;

/// How many bytes of a key an error quotes.
const KEY_SHOWN: usize = 200;

pub(crate) struct SortedByHash<K, V> {
    pairs: OneByOne<(K, V)>,
    hash: Option<u64>,
}

impl<K: Key, V: Data> SortedByHash<K, V> {
    /// Sorts one input of a partition.
    pub fn of(partition: &Partition, dependency: usize) -> TaskResult<Self> {
        Self::new(sorted(partition, dependency, new_shelves::<K, V>(ByHash))?)
    }

    pub fn new(pairs: Stream) -> TaskResult<Self> {
        let mut this = Self { pairs: pairs.one_by_one(), hash: None };
        this.look_ahead().map(|()| this)
    }

    /// That of the next key.
    #[inline]
    pub fn hash(&self) -> Option<u64> {
        self.hash
    }

    /// The next pair, if its key has this hash.
    #[inline]
    pub fn next_at(&mut self, hash: u64) -> TaskResult<Option<(K, V)>> {
        if self.hash != Some(hash) {
            return Ok(None);
        }
        let pair = self.pairs.next()?;
        self.look_ahead()?;
        Ok(pair)
    }

    #[inline]
    fn look_ahead(&mut self) -> TaskResult<()> {
        self.hash = match self.pairs.rest()?.as_slice() {
            [(key, _), ..] => Some(fixed_hash(key)),
            [] => None,
        };
        Ok(())
    }

    /// Reads all the pairs with this hash, for an error that must say how large they are.
    #[cold]
    pub fn weigh_rest_at(&mut self, hash: u64) -> TaskResult<usize> {
        let mut bytes = 0;
        while let Some((_, value)) = self.next_at(hash)? {
            bytes += size_of::<V>() + heap_size(&value);
        }
        Ok(bytes)
    }
}

/// The next hash of two inputs that are read together.
#[inline]
pub(crate) fn least_hash(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    left.zip(right).map(|(left, right)| left.min(right)).or(left).or(right)
}

/// Looks among the pairs of one hash, which nearly always have one key.
#[inline]
pub(crate) fn find_key<K: Key, V>(pairs: &[(K, V)], key: &K) -> Option<usize> {
    pairs.iter().position(|(known, _)| known == key)
}

/// What follows a refusal of [`Reservation::cover_group`], once all of the key's values have been weighed.
#[cold]
pub(crate) fn too_large<K: Serialize>(key: &K, bytes: usize, reservation: &Reservation) -> Box<TaskFailure> {
    fn explain(key: serde_json::Result<String>, key_type: &str, bytes: usize, share: usize) -> Box<TaskFailure> {
        let key = key.unwrap_or_else(|_| format!("a {key_type}"));
        let shown = &key[..key.floor_char_boundary(KEY_SHOWN)];
        let rest = if shown.len() < key.len() { "…" } else { "" };
        let unit = if bytes < 10 << 20 { 1 << 10 } else { 1 << 20 };
        let (size, share) = (Memory(bytes.next_multiple_of(unit) as u64), Memory(share as u64 >> 10 << 10));
        Box::new(TaskFailure::Fatal(format!(
            "the values of one key, {shown}{rest}, take {size}, and do not fit in a task's share of the memory budget \
             ({share}); raise --executor-memory or `ContextBuilder::memory_budget`, or aggregate the values instead of \
             keeping them"
        )))
    }
    explain(serde_json::to_string(key), std::any::type_name::<K>(), bytes, reservation.share())
}
