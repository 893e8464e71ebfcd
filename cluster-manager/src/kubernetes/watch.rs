//! Watches that never lose a deletion.

use std::collections::HashSet;
use std::fmt::Debug;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

pub enum Change<K> {
    Exists(K),
    /// With its last state.
    Deleted(K),
    /// A listing is complete, and these are the [`key`]s of all that exists. Deletions in a gap of the watch are never
    /// replayed, so this is the only news of them.
    Listed(HashSet<String>),
}

pub fn key(object: &impl Resource) -> String {
    object.uid().unwrap_or_default()
}

/// The changes to these objects, for ever.
pub fn changes<K>(api: Api<K>, config: Config) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut listed = HashSet::new();
    let translate = move |event| match event {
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
        Err(error) => {
            tracing::warn!("cannot watch {}, still trying: {error}", K::plural(&()));
            None
        }
    };
    watcher(api, config).default_backoff().map(translate).flat_map(stream::iter).boxed()
}
