//! Wake-ups by key, for long polls.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

/// Holds an entry only while somebody listens for its key.
#[derive(Clone)]
pub struct Signals<K>(Arc<Mutex<HashMap<K, watch::Sender<()>>>>);

impl<K> Default for Signals<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq + Clone> Signals<K> {
    /// Listen before reading the state, and no change is missed.
    pub fn listen(&self, key: K) -> Listener<K> {
        let receiver = self.entries().entry(key.clone()).or_default().subscribe();
        Listener { signals: self.clone(), key, receiver: Some(receiver) }
    }

    pub fn notify(&self, key: &K) {
        if let Some(sender) = self.entries().get(key) {
            sender.send_replace(());
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<K, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Listener<K: Hash + Eq + Clone> {
    signals: Signals<K>,
    key: K,
    /// Given up under the map's lock when this is dropped, so that the last listener sees that it is the last.
    receiver: Option<watch::Receiver<()>>,
}

impl<K: Hash + Eq + Clone> Listener<K> {
    pub async fn changed(&mut self) {
        if let Some(receiver) = &mut self.receiver {
            receiver.changed().await.expect("the sender is kept while a receiver lives");
        }
    }
}

impl<K: Hash + Eq + Clone> Drop for Listener<K> {
    fn drop(&mut self) {
        let mut entries = self.signals.entries();
        self.receiver = None;
        if entries.get(&self.key).is_some_and(watch::Sender::is_closed) {
            entries.remove(&self.key);
        }
    }
}
