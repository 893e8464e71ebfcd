//! Watches that never lose a deletion.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use stokehold_protocol::root_cause;

/// The most changes that go into one event for the state machine.
pub const BATCH: usize = 1000;
/// The API server ends each watch after this many seconds, and it is resumed where it stopped.
const WATCH_SECONDS: u32 = 15;
/// So a connection that is silent for longer than that has been dropped.
pub const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 3);

pub enum Change<K> {
    Exists(K),
    /// With its last state.
    Deleted(K),
    /// A listing is complete, and these are the [`key`]s of all that exists. Deletions in a gap of the watch are never
    /// replayed, so this is the only news of them.
    Listed(HashSet<String>),
    /// The manager may not list or watch them. It keeps trying.
    Forbidden,
}

pub fn key(object: &impl Resource) -> String {
    object.uid().unwrap_or_default()
}

/// The changes to these objects, for ever.
pub fn changes<K>(api: Api<K>, config: Config) -> BoxStream<'static, Change<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (mut listed, what) = (HashSet::new(), api.resource_url().to_owned());
    let translate =
        move |event| match event {
            Ok(Event::Apply(object)) => Some(Change::Exists(object)),
            Ok(Event::Delete(object)) => Some(Change::Deleted(object)),
            Ok(Event::Init) => {
                listed.clear();
                None
            }
            Ok(Event::InitApply(object)) => {
                listed.insert(key(&object));
                Some(Change::Exists(object))
            }
            Ok(Event::InitDone) => Some(Change::Listed(std::mem::take(&mut listed))),
            // `rights` names that once.
            Err(
                Error::InitialListFailed(kube::Error::Api(status)) | Error::WatchStartFailed(kube::Error::Api(status)),
            ) if status.is_forbidden() => Some(Change::Forbidden),
            Err(error) => {
                tracing::warn!("cannot watch {what}, still trying: {error}: {}", root_cause(&error));
                None
            }
        };
    watcher(api, config.timeout(WATCH_SECONDS)).default_backoff().map(translate).flat_map(stream::iter).boxed()
}

/// The objects of one kind, by their keys.
pub struct Mirror<T> {
    pub objects: BTreeMap<String, T>,
    /// Also if the listing is forbidden, since applications can run without it.
    pub is_listed: bool,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), is_listed: false }
    }
}

impl<T> Mirror<T> {
    pub fn apply<K: Resource>(&mut self, change: Change<K>, keep: impl FnOnce(K) -> Option<T>) {
        match change {
            Change::Exists(object) => {
                let key = key(&object);
                self.objects.extend(keep(object).map(|kept| (key, kept)));
            }
            Change::Deleted(object) => drop(self.objects.remove(&key(&object))),
            Change::Listed(keys) => {
                self.objects.retain(|key, _| keys.contains(key));
                self.is_listed = true;
            }
            Change::Forbidden => self.is_listed = true,
        }
    }
}
