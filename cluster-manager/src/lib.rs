//! Stokehold's cluster manager: it decides who gets CPU and memory on which node.
//!
//! `cluster` decides and `control` is the one loop that stores and carries out its decisions. `api` turns
//! requests into events for that loop, and `launcher` starts and removes containers.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release. Programs use `stokehold`.

mod api;
/// Public only for the benchmark.
#[doc(hidden)]
pub mod cluster;
mod config;
mod control;
mod history;
mod kubernetes;
mod launch_spec;
mod launcher;
mod logs;
mod queues;
mod retention;
mod signals;
mod spark_adapter;
mod store;
mod submission;
mod telemetry;
mod tls;
mod tokens;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::serve::ListenerExt;
use stokehold_protocol::{ArtifactFolder, DataFolder};
use tokio::net::TcpListener;
use tokio::sync::watch;

use api::Sessions;
pub use config::Config;
use control::Control;
use history::Histories;
use kubernetes::{AgentAccounts, Kubernetes};
use launcher::AgentLauncher;
use logs::Logs;
use store::Store;
pub use tls::Tls;
use tokens::Tokens;

pub struct Options {
    /// An address and port, or a host name and port.
    pub listen: String,
    pub data: PathBuf,
    /// The admin token; by default one is generated into the data folder.
    pub token: Option<String>,
    pub config: Config,
    pub tls: Option<Tls>,
}

/// What the request handlers share.
struct Services {
    settings: watch::Sender<Settings>,
    control: Control,
    tokens: Tokens,
    sessions: Sessions,
    artifacts: ArtifactFolder,
    logs: Logs,
    histories: Histories,
    agents: Arc<AgentLauncher>,
    agent_accounts: Option<AgentAccounts>,
    address: SocketAddr,
    data: PathBuf,
}

struct Settings {
    config: Arc<Config>,
    /// Why the latest change was refused.
    error: Option<String>,
}

impl Services {
    fn config(&self) -> Arc<Config> {
        self.settings.borrow().config.clone()
    }
}

/// Changes the settings of a manager that runs.
pub struct Reloader(Arc<Services>);

impl Reloader {
    /// Takes the settings if they were read and are sound. Otherwise the earlier ones stay.
    pub fn offer(&self, read: anyhow::Result<Config>) {
        let services = &self.0;
        let config = read.map(|config| Config { kubernetes: services.config().kubernetes.clone(), ..config });
        match config.and_then(|config| Ok((config.rules()?, config))) {
            Ok((rules, config)) => {
                services.control.tell(move |state| state.cluster.reconfigure(rules));
                services.settings.send_replace(Settings { config: config.into(), error: None });
                tracing::info!("took the new settings");
            }
            Err(error) => {
                tracing::error!("refused the new settings, and kept the old: {error:#}");
                services.settings.send_modify(|settings| settings.error = Some(format!("{error:#}")));
            }
        }
    }
}

/// A manager that has its port and its data, and has not begun to answer.
pub struct Manager {
    listener: TcpListener,
    tls: Option<tokio_rustls::TlsAcceptor>,
    services: Arc<Services>,
    control_loop: control::Running,
    kubernetes: Option<Kubernetes>,
    _data: DataFolder,
}

impl Manager {
    pub async fn open(options: Options) -> anyhow::Result<Self> {
        let Options { listen, data, token, config, tls } = options;
        let tls = tls.as_ref().map(Tls::acceptor).transpose()?;
        let rules = config.rules()?;
        let listener = TcpListener::bind(&listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {listen} (choose another with --listen)"))?;
        let data = DataFolder::lock(&data)?;
        let store = Store::open(&data.path().join(store::FILE))?;
        let is_generated = token.is_none();
        let admin = token.map_or_else(|| data.token("token"), Ok)?;
        let tokens = Tokens::new(admin, &store.signing_key()?)?;
        let sessions = Sessions::new(&store.signing_key()?);
        store.tokens()?.into_iter().for_each(|(hash, token)| tokens.admit(hash, token));
        let artifacts = ArtifactFolder::open(&data.path().join("artifacts")).context("cannot open the artifacts")?;
        let agents = Arc::new(AgentLauncher::new(tokens.clone()));
        let mut kubernetes = None;
        if let Some(settings) = config.kubernetes.clone() {
            let kubernetes = kubernetes.insert(Kubernetes::connect(settings, tokens.clone()).await?);
            if is_generated {
                kubernetes.publish_token(tokens.admin()).await?;
            }
        }
        let launcher = kubernetes.as_ref().map_or_else(|| agents.clone() as _, Kubernetes::launcher);
        let agent_accounts = kubernetes.as_ref().map(Kubernetes::agent_accounts);
        let (control, control_loop) = Control::start(store, rules, launcher)?;
        let (logs, address) = (Logs::new(data.path().join("logs")), listener.local_addr()?);
        let settings = watch::Sender::new(Settings { config: config.into(), error: None });
        let services = Arc::new(Services {
            data: data.path().to_owned(),
            settings,
            control,
            tokens,
            sessions,
            artifacts,
            logs,
            histories: Histories::new(data.path().join("logs")),
            agents,
            agent_accounts,
            address,
        });
        Ok(Self { listener, tls, services, control_loop, kubernetes, _data: data })
    }

    pub fn address(&self) -> SocketAddr {
        self.services.address
    }

    pub fn reloader(&self) -> Reloader {
        Reloader(self.services.clone())
    }

    pub fn admin_token(&self) -> &str {
        self.services.tokens.admin()
    }

    /// Signs a browser in as the admin, for some minutes, if it follows `#ticket=` in a link to the pages.
    pub fn admin_ticket(&self) -> String {
        self.services.sessions.ticket(self.admin_token())
    }

    /// Answers requests until the store fails. Dropping the future is as safe as any crash.
    pub async fn serve(self) -> anyhow::Result<()> {
        let listener = self.listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let control = self.services.control.clone();
        let pods = async { Some(self.kubernetes?.run(control).await) };
        // A plain `Router` would build its routes again for each connection.
        let router = api::router(self.services.clone()).into_make_service();
        let answer = async {
            match self.tls {
                Some(acceptor) => axum::serve(tls::TlsListener::new(listener, acceptor), router).await,
                None => axum::serve(listener, router).await,
            }
        };
        tokio::select! {
            never = retention::run(self.services) => never,
            Some(Ok(())) = pods => Err(anyhow::anyhow!("the watches on Kubernetes ended")),
            served = answer => Ok(served?),
            failure = self.control_loop.failure() => Err(failure),
        }
    }
}
