//! Pods that do nothing but ask for room, so that node autoscalers see what waits here.
//!
//! They are pinned nowhere and rank below every other pod, so Kubernetes gives their room to the real ones.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams};
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::call;
use super::limit_ranges::Demands;
use super::pod::PodBuilder;
use super::watch::{Change, changes, key};
use crate::control::Stopped;
use stokehold_manager_core::Placeholder;

/// Demand that is met sooner than this needs no new node. It is also the pause after a refusal.
const PATIENCE: Duration = Duration::from_secs(1);

/// Makes the placeholders that exist match those that are wanted.
pub async fn follow(
    pods: Api<Pod>,
    builder: PodBuilder,
    mut demand: watch::Receiver<Vec<Placeholder>>,
    demands: impl Fn() -> Demands,
) -> Result<(), Stopped> {
    let mut changes = changes(pods.clone(), Config::default().labels(&builder.placeholder_selector()));
    let (mut existing, mut wanted, mut aged) = (HashMap::new(), BTreeMap::new(), Vec::new());
    let mut ticks = tokio::time::interval(PATIENCE);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            changed = demand.changed() => {
                changed.map_err(|_| Stopped)?;
                let pods: Vec<_> = demand.borrow_and_update().iter().map(|wanted| builder.placeholder(wanted, &demands())).collect();
                wanted = pods.into_iter().map(|pod| (pod.name_any(), pod)).collect();
            }
            Some(change) = changes.next() => match change {
                Change::Exists(pod) => drop(existing.insert(pod.name_any(), key(&pod))),
                Change::Deleted(pod) => drop(existing.remove(&pod.name_any())),
                Change::Listed(keys) => existing.retain(|_, key| keys.contains(key)),
                Change::Forbidden => {}
            },
            _ = ticks.tick() => {
                let missing = wanted.iter().filter(|(name, _)| !existing.contains_key(*name));
                for (name, pod) in missing.filter(|(name, _)| aged.contains(*name)) {
                    if let Err(error) = call(pods.create(&PostParams::default(), pod)).await {
                        tracing::warn!("cannot create the placeholder {name}: {error}");
                        break;
                    }
                }
                aged = wanted.keys().cloned().collect();
            }
        }
        let unwanted: Vec<_> = existing.keys().filter(|name| !wanted.contains_key(*name)).cloned().collect();
        for name in unwanted {
            match call(pods.delete(&name, &DeleteParams::default().grace_period(0))).await {
                Err(error) if error.status.as_ref().is_none_or(|status| status.code != 404) => {
                    tracing::warn!("cannot delete the placeholder {name}: {error}");
                    break;
                }
                _ => drop(existing.remove(&name)),
            }
        }
    }
}
