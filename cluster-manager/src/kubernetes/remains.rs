//! The pods of containers that have ended. Most are deleted at once. The driver of a SparkApplication stays for as long
//! as that object does, because the operator's clients read its phase and its log afterwards.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::Instant;

use super::marks;

/// How long a pod that is to stay may take to finish.
const FINISHING: Duration = Duration::from_secs(10);

/// The uids of the SparkApplications in each namespace where they have been listed.
pub type Declared = HashMap<String, HashSet<String>>;

/// What decides whether a pod stays.
#[derive(Clone)]
pub struct Remnant {
    pub name: String,
    kept_for: Option<String>,
    has_finished: bool,
}

impl Remnant {
    pub fn of(pod: &Pod) -> Self {
        let kept_for = pod.annotations().get(marks::KEPT_FOR).filter(|_| pod.metadata.deletion_timestamp.is_none());
        Self { name: pod.name_any(), kept_for: kept_for.cloned(), has_finished: marks::has_finished(pod) }
    }
}

pub struct Remains {
    namespace: String,
    declared: watch::Receiver<Declared>,
    /// By their keys, each with since when it is no longer wanted.
    pub kept: HashMap<String, (Remnant, Instant)>,
}

impl Remains {
    pub fn new(namespace: &str, declared: watch::Receiver<Declared>) -> Self {
        Self { namespace: namespace.to_owned(), declared, kept: HashMap::new() }
    }

    /// Takes a pod that is no longer wanted, and says whether it stays for now.
    pub fn keeps(&mut self, key: &str, pod: &Remnant) -> bool {
        let since = self.kept.remove(key).map_or_else(Instant::now, |(_, since)| since);
        let stays = self.stays(pod, since);
        self.kept.extend(stays.then(|| (key.to_owned(), (pod.clone(), since))));
        stays
    }

    /// The keys and names of the pods whose time has come.
    pub fn take_due(&mut self) -> Vec<(String, String)> {
        let due = Vec::from_iter(
            self.kept.iter().filter(|(_, (pod, since))| !self.stays(pod, *since)).map(|(key, _)| key.clone()),
        );
        due.into_iter().filter_map(|key| self.kept.remove(&key).map(|(pod, _)| (key, pod.name))).collect()
    }

    fn stays(&self, pod: &Remnant, since: Instant) -> bool {
        let exists = |uid| self.declared.borrow().get(&self.namespace).is_none_or(|all| all.contains(uid));
        pod.kept_for.as_ref().is_some_and(exists) && (pod.has_finished || since.elapsed() < FINISHING)
    }
}
