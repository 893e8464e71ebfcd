//! A manager's time as the leader: its control loop, its launcher and its routes. With no database, a process has one
//! term. With a database, each term starts from the store, as after a restart.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::{oneshot, watch};

use crate::api::{Services, Sessions, connect};
use crate::audit::Trail;
use crate::config::Settings;
use crate::control::{self, Command, Control};
use crate::kubernetes::{self, Kubernetes};
use crate::launcher::AgentLauncher;
use crate::store::{Lease, Part, Records, Roster, Store};
use crate::telemetry::Telemetry;
use crate::tokens::{self, NamedTokens, Tokens};
use crate::usage::{self, Reports};
use crate::{controller, retention, scheduled_runs, webhooks};

/// What a manager brings to each of its terms.
pub struct Setup {
    pub data: PathBuf,
    pub address: SocketAddr,
    pub token: Option<String>,
    pub metrics_token: Option<String>,
    pub settings: watch::Sender<Settings>,
}

pub struct Term {
    pub services: Arc<Services>,
    store: Store,
    /// Has seen the settings that the loop started with.
    settings: watch::Receiver<Settings>,
    control_loop: oneshot::Receiver<anyhow::Result<()>>,
    kubernetes: Option<Kubernetes>,
}

impl Term {
    pub async fn begin(setup: &Setup, store: Store, lease: Lease, roster: Part<dyn Roster>) -> anyhow::Result<Self> {
        let mut settings = setup.settings.subscribe();
        let config = settings.borrow_and_update().config.clone();
        let on_kubernetes = config.kubernetes.as_ref().map(|own| kubernetes::client(None).map(|client| (client, own)));
        let on_kubernetes = on_kubernetes.transpose()?;
        let (admin, metrics) = own_tokens(setup, &store, on_kubernetes.as_ref()).await?;
        let signing_key = store.records.call(Records::signing_key).await?;
        let tokens = Tokens::new(admin, metrics, &signing_key)?;
        let agents = Arc::new(AgentLauncher::new(tokens.clone()));
        let kubernetes = match on_kubernetes {
            Some((client, own)) => Some(Kubernetes::connect(client, own.clone(), tokens.clone()).await?),
            None => None,
        };
        let launcher = kubernetes.as_ref().map_or_else(|| agents.clone() as _, Kubernetes::launcher);
        let telemetry = Telemetry::default();
        let (records, rules, counts) = (store.records.clone(), config.rules()?, telemetry.clone());
        let (control, control_loop) = store.records.call(|_| control::start(records, rules, launcher, counts)).await?;
        let services = Arc::new(Services {
            data: setup.data.clone(),
            settings: setup.settings.clone(),
            control,
            named_tokens: NamedTokens::load(tokens.clone(), store.records.clone()).await?,
            tokens,
            sessions: Sessions::new(&signing_key),
            trail: Trail::new(store.records.clone()),
            usage: Reports(store.records.clone()),
            telemetry,
            artifacts: store.artifacts.clone(),
            logs: store.logs.clone(),
            log_growth: Default::default(),
            histories: store.histories.clone(),
            backups: store.backups.clone(),
            roster,
            lease,
            agents,
            agent_accounts: kubernetes.as_ref().map(Kubernetes::agent_accounts),
            pod_addresses: kubernetes.as_ref().map(Kubernetes::pod_addresses),
            gateway: connect::Gateway::new()?,
            line_indexes: Default::default(),
            address: setup.address,
        });
        Ok(Self { services, store, settings, control_loop, kubernetes })
    }

    /// Goes on until the store fails. Dropping the future is as safe as any crash.
    pub async fn run(self) -> anyhow::Error {
        let Services { control, lease, roster, .. } = &*self.services;
        let (declared, known) = watch::channel(Default::default());
        let pods = async { Some(self.kubernetes?.run(control.clone(), lease.clone(), roster.clone(), known).await) };
        tokio::select! {
            never = scheduled_runs::run(&self.services) => never,
            never = webhooks::run(&self.services, self.store.records.clone()) => never,
            never = retention::run(control.clone(), self.store.clone(), self.settings.clone()) => never,
            never = connect::end_idle_servers(&self.services) => never,
            never = usage::keep_entering(control) => never,
            never = self.services.trail.follow(self.settings.clone()) => never,
            Err(error) = controller::run(&self.services, &declared) => error,
            Some(Ok(())) = pods => anyhow::anyhow!("the watches on Kubernetes ended"),
            Err(error) = reconfigure(control, self.settings) => error,
            ended = self.control_loop => {
                ended.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!("the control loop stopped"))
            }
        }
    }
}

async fn reconfigure(control: &Control, mut settings: watch::Receiver<Settings>) -> anyhow::Result<()> {
    while settings.changed().await.is_ok() {
        control.tell(Command::Reconfigure(settings.borrow_and_update().config.rules()?));
    }
    Ok(())
}

/// The admin token, and the one for metrics. On Kubernetes, those that were not given are in Secrets.
async fn own_tokens(
    setup: &Setup,
    store: &Store,
    on_kubernetes: Option<&(kube::Client, &kubernetes::Settings)>,
) -> anyhow::Result<(String, Option<String>)> {
    let settle =
        async |given| store.admin.call(|admin| admin.settle(given)).await.context("cannot keep the admin token");
    let (mut admin, mut metrics) = (setup.token.clone(), setup.metrics_token.clone());
    if let Some((client, settings)) = on_kubernetes {
        if admin.is_none() {
            admin = Some(kubernetes::token_in(client, &settings.token_secret, settle(None)).await?);
        }
        if let (None, Some(secret)) = (&metrics, &settings.metrics_secret) {
            metrics = Some(kubernetes::token_in(client, secret, async { Ok(tokens::new_secret()) }).await?);
        }
    }
    Ok((settle(admin).await?, metrics))
}
