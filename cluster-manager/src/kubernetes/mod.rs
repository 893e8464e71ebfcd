//! Containers as pods.
//!
//! The state machine picks the node, and `pod` builds a pod that is pinned there. `reconciler` makes the pods that
//! exist match those that are wanted, and tells the state machine what `diagnosis` reads in them. `tenants` keeps it
//! told of each node and of the room that others hold there, `namespace` of quotas and LimitRanges, and `rights` of
//! what the manager may not do. `standbys` clears away other managers that have fallen silent.

mod agents;
mod diagnosis;
mod limit_ranges;
mod marks;
mod namespace;
mod placeholders;
mod pod;
mod quotas;
mod reconciler;
mod requests;
mod rights;
mod settings;
mod standbys;
mod tenants;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource};
use serde_json::json;
use stokehold_protocol::{ContainerId, NodeName};
use tokio::sync::mpsc;

pub use agents::AgentAccounts;
use pod::PodBuilder;
use reconciler::{PodAction, Reconciler};
pub use settings::Settings;

use crate::control::{Control, Stopped};
use crate::launcher::Launcher;
use crate::store::{Lease, Part, Roster};
use crate::tokens::Tokens;
use stokehold_manager_core::{App, Container, Placeholder};

/// kube has no deadline of its own.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// The manager's connection to the Kubernetes cluster that it runs in.
pub struct Kubernetes {
    client: Client,
    builder: PodBuilder,
    actions: (mpsc::UnboundedSender<PodAction>, mpsc::UnboundedReceiver<PodAction>),
    demand: tokio::sync::watch::Sender<Vec<Placeholder>>,
}

pub fn client() -> anyhow::Result<Client> {
    // Never a kubeconfig: pods must reach the manager, and nobody's current context should get them by accident.
    let mut config = kube::Config::incluster().context("the setting `kubernetes` works only inside a pod")?;
    (config.default_retry, config.read_timeout) = (false, Some(watch::SILENCE));
    Ok(Client::try_from(config)?)
}

/// The token in a Secret where its users look for it. If that has none, it gets one from `make`.
///
/// A manager that started before the Secret was filled must not put another token in the place of the one there.
pub async fn token_in(
    client: &Client,
    secret: &str,
    make: impl Future<Output = anyhow::Result<String>>,
) -> anyhow::Result<String> {
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let patch = async |change| {
        let patched = call(secrets.patch(secret, &PatchParams::default(), &Patch::Merge(change))).await;
        patched.with_context(|| format!("cannot put a token in the Secret {secret}"))
    };
    // An empty patch reads it, with no further right.
    if let Some(token) = patch(json!({})).await?.data.and_then(|mut data| data.remove("token")) {
        return Ok(String::from_utf8_lossy(&token.0).trim().to_owned());
    }
    let token = make.await?;
    patch(json!({"stringData": {"token": token}})).await.map(|_| token)
}

impl Kubernetes {
    pub async fn connect(client: Client, settings: Settings, tokens: Tokens) -> anyhow::Result<Self> {
        let owner = call(Api::<ConfigMap>::default_namespaced(client.clone()).get(&settings.release)).await;
        let owner = owner.with_context(|| format!("cannot read the ConfigMap {}", settings.release))?;
        let owner = owner.controller_owner_ref(&()).context("the ConfigMap has no uid")?;
        let builder = PodBuilder { settings, owner, tokens };
        Ok(Self { client, builder, actions: mpsc::unbounded_channel(), demand: Default::default() })
    }

    pub fn launcher(&self) -> Arc<dyn Launcher> {
        Arc::new(PodLauncher(self.actions.0.clone(), self.demand.clone()))
    }

    pub fn agent_accounts(&self) -> AgentAccounts {
        AgentAccounts::new(self.client.clone(), &self.builder.settings.account("agent"))
    }

    /// Runs as long as the control loop and the pods' owner do.
    pub async fn run(self, control: Control, lease: Lease, roster: Part<dyn Roster>) -> Result<(), Stopped> {
        let Self { client, builder, actions: (_, actions), demand } = self;
        let (publisher, mut demands) = tokio::sync::watch::channel(None);
        let namespace = namespace::follow(client.clone(), builder.clone(), control.clone(), publisher);
        // Nothing is placed, and no pod is made, before the namespace's rules are known.
        let pods = async {
            demands.wait_for(Option::is_some).await.map_err(|_| Stopped)?;
            let demands = || demands.borrow().clone().unwrap_or_default();
            let tenants = async {
                match builder.settings.namespace_only {
                    true => Ok(()),
                    false => tenants::follow(client.clone(), builder.settings.release.clone(), control.clone()).await,
                }
            };
            let mut demand = demand.subscribe();
            demand.mark_changed();
            let placeholders =
                placeholders::follow(Api::default_namespaced(client.clone()), builder.clone(), demand, demands);
            let pods =
                Reconciler::new(client.clone(), builder.clone(), control.clone(), lease.clone()).run(actions, demands);
            tokio::try_join!(tenants, pods, placeholders)
        };
        tokio::select! {
            ended = async { tokio::try_join!(namespace, pods) } => ended.map(drop),
            never = rights::follow(client.clone(), builder.settings.clone(), control.clone()) => never,
            never = standbys::follow(client.clone(), &builder.settings.release, roster), if lease.is_shared() => never,
            () = until_replaced(Api::default_namespaced(client.clone()), builder.owner.clone()) => Ok(()),
        }
    }
}

/// Kubernetes deletes every pod whose owner is gone, so a manager whose ConfigMap was made anew must start anew too.
async fn until_replaced(maps: Api<ConfigMap>, owner: OwnerReference) {
    while !call(maps.get(&owner.name)).await.is_ok_and(|map| watch::key(&map) != owner.uid) {
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
    tracing::error!("the ConfigMap {}, which owns the applications' pods, was replaced", owner.name);
}

struct PodLauncher(mpsc::UnboundedSender<PodAction>, tokio::sync::watch::Sender<Vec<Placeholder>>);

impl Launcher for PodLauncher {
    fn launch(&self, app: &App, container: &Container) {
        drop(self.0.send(PodAction::Launch(app.submission.clone(), Box::new(container.clone()))));
    }

    fn remove(&self, id: ContainerId, _: &NodeName) {
        drop(self.0.send(PodAction::Remove(id)));
    }

    fn show_demand(&self, placeholders: Vec<Placeholder>) {
        self.1.send_replace(placeholders);
    }
}

/// A call that failed. With no status, nobody knows whether it took effect.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    status: Option<Box<kube::core::Status>>,
    message: String,
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let unanswered =
        |cause: String| CallError { status: None, message: format!("Kubernetes does not answer: {cause}") };
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(CallError { message: status.message.clone(), status: Some(status) }),
        Ok(Err(error)) => Err(unanswered(stokehold_protocol::root_cause(&error))),
        Err(elapsed) => Err(unanswered(elapsed.to_string())),
    }
}
