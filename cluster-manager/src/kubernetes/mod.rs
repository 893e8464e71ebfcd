//! Containers as pods.
//!
//! The state machine picks the node, and `pod` builds a pod that is pinned there. `reconciler` makes the pods that
//! exist match those that are wanted, and tells the state machine what `diagnosis` reads in them. `tenants` keeps it
//! told of each node and of the room that others hold there, `namespace` of quotas and LimitRanges, and `rights` of
//! what the manager may not do. `standbys` clears away other managers that have fallen silent.

mod addresses;
mod agents;
mod diagnosis;
mod limit_ranges;
mod marks;
mod namespace;
mod placeholders;
mod pod;
mod quotas;
mod reconciler;
mod remains;
mod requests;
mod rights;
mod settings;
mod standbys;
mod template;
mod tenants;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::{select_all, try_join_all};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource};
use serde_json::json;
use stokehold_protocol::{ContainerId, NodeName};
use tokio::sync::{mpsc, watch as latest};

pub use addresses::PodAddresses;
pub use agents::AgentAccounts;
use limit_ranges::Demands;
pub use marks::SPARK_APPLICATION;
use pod::PodBuilder;
use reconciler::{PodAction, Reconciler};
pub use remains::Declared;
pub use requests::{sidecar_room, starting_room};
pub use settings::Settings;
pub use watch::{BATCH, Change, changes, key};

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
    launcher: Arc<PodLauncher>,
    /// The manager's own comes first.
    places: Vec<Place>,
}

/// A namespace where pods run.
struct Place {
    team: Option<String>,
    client: Client,
    actions: mpsc::UnboundedReceiver<PodAction>,
    /// Absent until the namespace's rules are known.
    demands: latest::Sender<Option<Demands>>,
}

/// A client whose default is this namespace, or else the manager's.
pub fn client(namespace: Option<&str>) -> anyhow::Result<Client> {
    // Never a kubeconfig: pods must reach the manager, and nobody's current context should get them by accident.
    let mut config = kube::Config::incluster().context("the setting `kubernetes` works only inside a pod")?;
    (config.default_retry, config.read_timeout) = (false, Some(watch::SILENCE));
    namespace.into_iter().for_each(|namespace| namespace.clone_into(&mut config.default_namespace));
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
        let owner = owner_of_pods(&client, &settings).await?;
        let (mut launcher, mut places) = (PodLauncher::default(), Vec::new());
        for team in [None].into_iter().chain(settings.teams().map(|(team, _)| Some(team.clone()))) {
            let client = team.as_deref().map_or(Ok(client.clone()), |team| self::client(Some(team)))?;
            let (sender, actions) = mpsc::unbounded_channel();
            launcher.actions.insert(team.clone(), sender);
            places.push(Place { team, client, actions, demands: Default::default() });
        }
        let builder = PodBuilder { settings, owner, tokens, team: None };
        Ok(Self { client, builder, launcher: launcher.into(), places })
    }

    pub fn launcher(&self) -> Arc<dyn Launcher> {
        self.launcher.clone()
    }

    pub fn pod_addresses(&self) -> PodAddresses {
        PodAddresses::new(self.client.clone())
    }

    pub fn agent_accounts(&self) -> AgentAccounts {
        AgentAccounts::new(self.client.clone(), &self.builder.settings.account("agent"))
    }

    /// Runs as long as the control loop and the pods' owner do.
    pub async fn run(
        self,
        control: Control,
        lease: Lease,
        roster: Part<dyn Roster>,
        declared: latest::Receiver<Declared>,
    ) -> Result<(), Stopped> {
        let Self { client, builder, launcher, places } = self;
        let mut known = Vec::from_iter(places.iter().map(|place| place.demands.subscribe()));
        let pods = select_all(
            places.into_iter().map(|place| Box::pin(place.run(builder.clone(), &control, &lease, &declared))),
        );
        // Nothing is placed before the namespaces' rules are known, though a team's that is broken holds up nobody.
        let nodes = async {
            known[0].wait_for(Option::is_some).await.map_err(|_| Stopped)?;
            let teams = try_join_all(known.iter_mut().map(async |it| it.wait_for(Option::is_some).await.map(drop)));
            drop(tokio::time::timeout(Duration::from_secs(3), teams).await);
            let tenants = async {
                match builder.settings.namespace_only {
                    true => Ok(()),
                    false => tenants::follow(client.clone(), &builder.settings, control.clone()).await,
                }
            };
            let (mut demand, demands) = (launcher.demand.subscribe(), || known[0].borrow().clone().unwrap_or_default());
            demand.mark_changed();
            tokio::try_join!(
                tenants,
                placeholders::follow(Api::default_namespaced(client.clone()), builder.clone(), demand, demands)
            )
        };
        tokio::select! {
            (ended, ..) = pods => ended,
            Err(stopped) = nodes => Err(stopped),
            never = rights::follow(client.clone(), builder.settings.clone(), control.clone()) => never,
            never = standbys::follow(client.clone(), &builder.settings.release, roster), if lease.is_shared() => never,
        }
    }
}

impl Place {
    async fn run(
        self,
        mut builder: PodBuilder,
        control: &Control,
        lease: &Lease,
        declared: &latest::Receiver<Declared>,
    ) -> Result<(), Stopped> {
        let Self { team, client, actions, demands: publisher } = self;
        if let Some(team) = &team {
            builder.owner = loop {
                match owner_of_pods(&client, &builder.settings).await {
                    Ok(owner) => break owner,
                    Err(error) => tracing::error!("no pod can be made in the namespace {team}: {error:#}"),
                }
                tokio::time::sleep(Duration::from_secs(10)).await;
            };
        }
        builder.team = team;
        let mut demands = publisher.subscribe();
        let pods = async {
            demands.wait_for(Option::is_some).await.map_err(|_| Stopped)?;
            let reconciler =
                Reconciler::new(client.clone(), builder.clone(), control.clone(), lease.clone(), declared.clone());
            reconciler.run(actions, || demands.borrow().clone().unwrap_or_default()).await
        };
        tokio::select! {
            ended = namespace::follow(client.clone(), builder.clone(), control.clone(), publisher) => ended,
            ended = pods => ended,
            () = until_replaced(Api::default_namespaced(client.clone()), builder.owner.clone()) => Ok(()),
        }
    }
}

/// The release has a ConfigMap in each namespace where it runs pods, so that uninstalling it removes them.
async fn owner_of_pods(client: &Client, settings: &Settings) -> anyhow::Result<OwnerReference> {
    let owner = call(Api::<ConfigMap>::default_namespaced(client.clone()).get(&settings.release)).await;
    let owner = owner.with_context(|| format!("cannot read the ConfigMap {}", settings.release))?;
    owner.controller_owner_ref(&()).context("the ConfigMap has no uid")
}

/// Kubernetes deletes every pod whose owner is gone, so a manager whose ConfigMap was made anew must start anew too.
async fn until_replaced(maps: Api<ConfigMap>, owner: OwnerReference) {
    while !call(maps.get(&owner.name)).await.is_ok_and(|map| watch::key(&map) != owner.uid) {
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
    tracing::error!("the ConfigMap {}, which owns the applications' pods, was replaced", owner.name);
}

#[derive(Default)]
struct PodLauncher {
    /// By team.
    actions: HashMap<Option<String>, mpsc::UnboundedSender<PodAction>>,
    demand: latest::Sender<Vec<Placeholder>>,
}

impl Launcher for PodLauncher {
    /// The pods of a namespace that the settings have dropped are not made anywhere else, where its Secrets' names mean
    /// other things.
    fn launch(&self, app: &App, container: &Container) {
        match self.actions.get(&app.submission.namespace) {
            Some(place) => drop(place.send(PodAction::Launch(app.submission.clone(), Box::new(container.clone())))),
            None => tracing::error!(app = %app.id, "its namespace is no longer among controller.namespaces"),
        }
    }

    fn remove(&self, id: ContainerId, _: &NodeName) {
        self.actions.values().for_each(|place| drop(place.send(PodAction::Remove(id))));
    }

    fn show_demand(&self, placeholders: Vec<Placeholder>) {
        self.demand.send_replace(placeholders);
    }
}

/// A call that failed. With no status, nobody knows whether it took effect.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    status: Option<Box<kube::core::Status>>,
    message: String,
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        self.status.as_ref().map(|status| status.code)
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let unanswered =
        |cause: String| CallError { status: None, message: format!("Kubernetes does not answer: {cause}") };
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(CallError { message: status.message.clone(), status: Some(status) }),
        Ok(Err(error)) => Err(unanswered(stokehold_protocol::root_cause(&error))),
        Err(elapsed) => Err(unanswered(elapsed.to_string())),
    }
}
