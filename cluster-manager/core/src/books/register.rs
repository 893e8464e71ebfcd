//! A map that finds by hash and lists in order.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::ops::{Index, RangeBounds};

use foldhash::fast::FixedState;

/// One placement looks its application and its node up a dozen times, and a B-tree would miss the cache at each level.
pub struct Register<K, V> {
    values: HashMap<K, Box<V>, FixedState>,
    order: BTreeSet<K>,
}

impl<K, V> Default for Register<K, V> {
    fn default() -> Self {
        Self { values: HashMap::default(), order: BTreeSet::new() }
    }
}

impl<K: Hash + Ord + Clone, V> Register<K, V> {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.values.contains_key(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.values.get(key).map(Box::as_ref)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.order.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.range(..)
    }

    pub fn range<R: RangeBounds<K>>(&self, keys: R) -> impl Iterator<Item = (&K, &V)> + use<'_, K, V, R> {
        self.order.range(keys).map(|key| (key, &self[key]))
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.values.get_mut(key).map(Box::as_mut)
    }

    /// Changes each value, in order.
    pub(super) fn edit_all(&mut self, mut change: impl FnMut(&K, &mut V)) {
        for key in &self.order {
            self.values.get_mut(key).into_iter().for_each(|value| change(key, value));
        }
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        self.order.insert(key.clone());
        self.values.insert(key, Box::new(value));
    }

    pub(super) fn remove(&mut self, key: &K) {
        self.order.remove(key);
        self.values.remove(key);
    }
}

impl<K: Hash + Eq, V> Index<&K> for Register<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        &self.values[key]
    }
}
