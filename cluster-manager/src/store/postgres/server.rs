//! Reaching the server that a URL names.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use deadpool_postgres::{ClientWrapper, Connect};
use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;
use tokio::task::JoinHandle;
use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls;

use crate::store::{StoreError, StoreResult, Trouble};
use crate::tls::{Tls, Trust};

/// What the manager counts on, whatever the server's own defaults are.
const SETTINGS: &str = "\
    SET search_path = stokehold; SET default_transaction_isolation = 'read committed'; \
    SET standard_conforming_strings = on; SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off; \
    SET client_min_messages = warning; SET idle_in_transaction_session_timeout = '10s'; \
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub struct Server {
    /// One for each host of the URL, since the library would wait for ever on a host that accepts and then hangs.
    hosts: Arc<[Config]>,
    /// Which to try first.
    first: Arc<AtomicUsize>,
    tls: MakeRustlsConnect,
}

impl Server {
    /// Takes a URL in libpq's form. No error quotes it, because it may hold a password.
    pub fn at(url: &str) -> anyhow::Result<Self> {
        let url = url.trim_start_matches('\u{feff}').trim();
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        ensure!(is_url, "it must be a URL such as postgres://USER:PASSWORD@HOST/DATABASE");
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The library knows no certificates, and only three of the modes.
        let (mut own, mut others) = (HashMap::new(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some((name @ ("sslmode" | "sslrootcert" | "sslcert" | "sslkey"), value)) => {
                    own.insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned());
                }
                _ => others.push(parameter),
            }
        }
        let (scheme, rest) = base.split_at(base.find("//").unwrap_or(0) + 2);
        let (user, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let parse = |host| format!("{scheme}{user}{host}{path}?{}", others.join("&")).parse::<Config>();
        let hosts = hosts.split(',').map(parse).collect::<Result<Vec<_>, _>>();
        let mut hosts = hosts.map_err(|error| anyhow::anyhow!(stokehold_protocol::root_cause(&error)))?;
        let is_named = |host: &Config| !host.get_hosts().is_empty() || !host.get_hostaddrs().is_empty();
        ensure!(hosts.iter().all(is_named), "it names no host");

        let roots = own.get("sslrootcert").map(String::as_str);
        let roots_file = roots.filter(|roots| *roots != "system");
        let usual = if roots == Some("system") { "verify-full" } else { "prefer" };
        let unproved = Trust::Anyone { must_hold_key: hosts[0].get_channel_binding() == ChannelBinding::Require };
        let (mode, trust) = match own.get("sslmode").map_or(usual, String::as_str) {
            "disable" => (SslMode::Disable, unproved),
            "allow" | "prefer" => (SslMode::Prefer, unproved),
            "require" if roots.is_none() => (SslMode::Require, unproved),
            "require" | "verify-ca" => {
                // Anybody can get a certificate from a public root, for a name of their own.
                let roots = roots_file.context("sslmode=verify-ca needs sslrootcert=FILE; or use verify-full")?;
                (SslMode::Require, Trust::roots(Some(roots), false)?)
            }
            "verify-full" => (SslMode::Require, Trust::roots(roots_file, true)?),
            other => bail!("sslmode is disable, prefer, require, verify-ca or verify-full, not {other:?}"),
        };
        let identity = match (own.get("sslcert"), own.get("sslkey")) {
            (Some(certificate), Some(key)) => Some(Tls { certificate: certificate.into(), key: key.into() }),
            (None, None) => None,
            _ => bail!("sslcert and sslkey go together"),
        };

        for config in &mut hosts {
            config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
            config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(2)));
            config.application_name(config.get_application_name().unwrap_or("stokehold").to_owned());
            config.keepalives_idle(Duration::from_secs(5)).keepalives_interval(Duration::from_secs(2));
            config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(Duration::from_secs(15)));
            if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
                config.password(password);
            }
        }
        let tls = MakeRustlsConnect::new(trust.into_config(identity.as_ref())?);
        Ok(Self { hosts: hosts.into(), first: Arc::default(), tls })
    }

    /// How long the hosts that do not answer may keep a connection from the one that does.
    pub(super) fn detour(&self) -> Duration {
        self.hosts.iter().filter_map(Config::get_connect_timeout).sum()
    }

    async fn connect_to(&self, at: usize) -> Result<(Client, JoinHandle<()>), Error> {
        let (client, mut connection) = self.hosts[at].connect(self.tls.clone()).await?;
        tokio::select! {
            set = client.batch_execute(SETTINGS) => set?,
            Err(error) = &mut connection => return Err(error),
        }
        // Whoever uses the connection hears of its failure.
        Ok((client, tokio::spawn(async { drop(connection.await) })))
    }

    /// Dropping it closes the connection at once.
    pub(super) async fn session(&self) -> StoreResult<ClientWrapper> {
        let (client, task) = self.connect(&Config::new()).await?;
        Ok(ClientWrapper::new(client, task))
    }
}

impl Connect for Server {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let mut at = self.first.load(Ordering::Relaxed);
            for _ in 1..self.hosts.len() {
                let patience = self.hosts[at].get_connect_timeout().copied().unwrap_or_default();
                if let Ok(Ok(connected)) = tokio::time::timeout(patience, self.connect_to(at)).await {
                    return Ok(connected);
                }
                at = (at + 1) % self.hosts.len();
                self.first.store(at, Ordering::Relaxed);
            }
            self.connect_to(at).await
        })
    }
}

/// How long a call may take, after which the database counts as away.
pub(super) async fn within<T>(patience: Duration, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    let silence = || StoreError::new(Trouble::Away, format!("it has not answered for {}s", patience.as_secs()));
    tokio::time::timeout(patience, call).await.unwrap_or_else(|_| Err(silence()))
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        if let Some(said) = error.as_db_error() {
            // The classes of connections, transactions' states, rollbacks, resources, locks, shutdowns and I/O.
            let trouble = match &said.code().code()[..2] {
                _ if *said.code() == SqlState::DISK_FULL => Trouble::Full,
                "08" | "25" | "40" | "53" | "55" | "57" | "58" => Trouble::Away,
                _ => Trouble::Lasting,
            };
            return Self::new(trouble, said.message());
        }
        let io = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
        let is_network = io.is_some_and(|io| !io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()));
        let trouble = if is_network || error.is_closed() { Trouble::Away } else { Trouble::Lasting };
        Self::new(trouble, error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}")))
    }
}
