//! Taking a dead manager out of the Service.
//!
//! Kubernetes needs most of a minute to notice that a node has died, and meanwhile sends a share of all connections to
//! the manager that was there. A pod that is being deleted gets none, and is replaced at once.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use stokehold_protocol::ManagerStatus;

use super::call;
use super::marks::{COMPONENT, INSTANCE};
use crate::store::{Part, Roster};
use crate::tls::Trust;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn follow(client: Client, release: &str, roster: Part<dyn Roster>) -> ! {
    let pods = Api::<Pod>::default_namespaced(client);
    let own = ListParams::default().labels(&format!("{INSTANCE}={release},{COMPONENT}=manager"));
    loop {
        let managers = roster.call(|roster| roster.managers()).await.unwrap_or_default();
        let silent: Vec<_> = managers.iter().filter(|it| it.is_silent() && it.leading_since.is_none()).collect();
        if !silent.is_empty() {
            for pod in
                call(pods.list(&own)).await.map(|list| list.items).unwrap_or_default().iter().filter(|it| serves(it))
            {
                if let Some(manager) = silent.iter().find(|manager| manager.name == pod.name_any()) {
                    delete_if_dead(&pods, pod, manager).await;
                }
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn serves(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    pod.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

/// One that is only cut off from the database still answers, and passes requests on.
async fn delete_if_dead(pods: &Api<Pod>, pod: &Pod, manager: &ManagerStatus) -> Option<()> {
    let tls = Trust::Anyone { must_hold_key: false }.into_config(None).ok()?;
    if stokehold_protocol::Client::with_tls(&manager.url, tls).ok()?.server_lives().await {
        return None;
    }
    let (name, preconditions) = (&manager.name, Preconditions { uid: pod.uid(), resource_version: None });
    tracing::warn!("deleting the pod {name}, because its manager has fallen silent");
    let deleted = call(pods.delete(name, &DeleteParams::default().preconditions(preconditions))).await;
    deleted.map(drop).inspect_err(|error| tracing::warn!("cannot delete the pod {name}: {error}")).ok()
}
