//! The manager's settings file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use stokehold_manager_core::{DEFAULT_QUEUE, Placement, QueueConfig, Rules};
use stokehold_protocol::{Memory, Span, Spec, SpecError, Token, TokenRole, spark};

use crate::kubernetes;
use crate::sign_on::SignOn;
use crate::tokens::{self, Identity};

/// The settings that are in force.
pub struct Settings {
    pub config: Arc<Config>,
    /// Why the latest change was refused.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// How long a node or a container may be silent before it counts as lost.
    pub heartbeat_timeout: Span,
    /// How long a placed container may take to start.
    pub start_timeout: Span,
    /// How long a pod may be stuck on what somebody must mend, such as a wrong image or a missing Secret.
    pub blocked_timeout: Span,
    /// How long applications may hold each other's room before the last of them is ended.
    pub stall_timeout: Span,
    /// How long an executor has between a notice and its stop.
    pub notice_grace: Span,
    /// How long a program has between SIGTERM and SIGKILL.
    pub stop_grace: Span,
    pub max_artifact_size: Memory,
    /// How much is kept of each output of each container.
    pub max_log_size: Memory,
    pub max_queued: u32,
    /// The hosts that a spec's webhook may name: `NAME`, `NAME:PORT` or `*.DOMAIN`.
    pub webhook_hosts: Vec<String>,
    /// How long a browser or a terminal stays signed in.
    pub session_lifetime: Span,
    pub(crate) sign_on: Option<SignOn>,
    pub(crate) connect: Connect,
    pub(crate) retention: Retention,
    pub(crate) placement: Placement,
    pub(crate) preemption: Preemption,
    /// For what applications' specs leave open.
    pub(crate) defaults: Spec,
    pub(crate) queues: BTreeMap<String, QueueConfig>,
    /// Makes containers pods. It is read only at the start.
    pub(crate) kubernetes: Option<kubernetes::Settings>,
    /// A hash of each part of the file, by which the audit trail tells what has changed.
    #[serde(skip)]
    pub(crate) sections: BTreeMap<String, String>,
}

/// The gateway for Spark Connect.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Connect {
    pub enabled: bool,
    /// How long a server is kept after its last call.
    pub idle_timeout: Span,
    /// How long calls wait for a server that has no room.
    pub wait_timeout: Span,
    /// Each server's, without a program.
    pub spec: Spec,
}

impl Default for Connect {
    fn default() -> Self {
        Self { enabled: true, idle_timeout: seconds(3600), wait_timeout: seconds(120), spec: Spec::default() }
    }
}

impl Connect {
    fn check(&self) -> anyhow::Result<()> {
        let Spec { artifact, url, file_name, runtime, main_class, args, .. } = &self.spec;
        let has_program = artifact.is_some() || url.is_some() || file_name.is_some() || main_class.is_some();
        ensure!(
            !has_program && runtime.is_none() && args.is_empty(),
            "connect.spec: names a program, and the gateway brings its own"
        );
        ensure!(self.idle_timeout >= seconds(1), "connect.idleTimeout: must be at least 1s");
        let mut spec = self.spec.clone();
        let settled = spark::adopt(&mut spec).and_then(|()| spec.validate()).and_then(|()| spark::settle(&mut spec));
        settled.map_err(|error| anyhow!("connect.spec.{error}"))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preemption {
    enabled: bool,
    /// How long an application waits before room is taken back for it.
    after: Span,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Retention {
    /// How long a finished application is kept, and an artifact after its last use.
    pub age: Span,
    /// How many finished applications are kept.
    pub applications: usize,
    /// How much all logs and histories may take.
    pub logs: Memory,
    /// How much all artifacts may take.
    pub artifacts: Memory,
    /// How long an entry of the audit trail is kept.
    pub audit: Span,
    /// How long a day's usage is kept.
    pub usage: Span,
}

impl Default for Retention {
    fn default() -> Self {
        let (days, logs, artifacts) = (|count: u64| seconds(count * 86_400), Memory(8 << 30), Memory(8 << 30));
        Self { age: days(30), applications: 10_000, logs, artifacts, audit: days(400), usage: days(800) }
    }
}

const fn seconds(count: u64) -> Span {
    Span(Duration::from_secs(count))
}

impl Default for Preemption {
    fn default() -> Self {
        Self { enabled: true, after: seconds(5) }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heartbeat_timeout: seconds(30),
            start_timeout: seconds(300),
            blocked_timeout: seconds(60),
            stall_timeout: seconds(120),
            notice_grace: seconds(10),
            stop_grace: seconds(5),
            max_artifact_size: Memory::mebibytes(4096),
            max_log_size: Memory::mebibytes(256),
            max_queued: 10_000,
            webhook_hosts: Vec::new(),
            session_lifetime: seconds(12 * 3600),
            sign_on: None,
            connect: Connect::default(),
            retention: Retention::default(),
            placement: Placement::default(),
            preemption: Preemption::default(),
            defaults: Spec::default(),
            queues: BTreeMap::new(),
            kubernetes: None,
            sections: BTreeMap::new(),
        }
    }
}

impl Config {
    /// Takes note of the `document` that these settings were read from.
    pub fn read_from(mut self, document: &Value) -> Self {
        let fields = |value: &Value| value.as_object().cloned().unwrap_or_default().into_iter();
        let queues = fields(&document["queues"]).map(|(name, queue)| (format!("queues.{name}"), queue));
        let sections = fields(document).filter(|(name, _)| name != "queues").chain(queues);
        self.sections = sections.map(|(name, value)| (name, tokens::hash(&value.to_string()))).collect();
        self
    }

    /// Checks the settings, and returns the state machine's part of them.
    #[doc(hidden)]
    pub fn rules(&self) -> anyhow::Result<Rules> {
        for (field, span) in [
            ("heartbeatTimeout", self.heartbeat_timeout),
            ("startTimeout", self.start_timeout),
            ("sessionLifetime", self.session_lifetime),
            ("retention.audit", self.retention.audit),
            ("retention.usage", self.retention.usage),
        ] {
            ensure!(span >= seconds(1), "{field}: must be at least 1s");
        }
        ensure!(self.stall_timeout >= seconds(4), "stallTimeout: must be at least 4s");
        let (logs, artifacts) = (self.retention.logs, self.retention.artifacts);
        let own = [("maxArtifactSize", self.max_artifact_size), ("maxLogSize", self.max_log_size)];
        for (field, size) in own.into_iter().chain([("retention.logs", logs), ("retention.artifacts", artifacts)]) {
            ensure!(size.0 >= 1024, "{field}: must be at least 1Ki; give a unit, as in 512Mi");
        }
        ensure!(self.max_queued > 0, "maxQueued: must be at least 1");
        let is_host =
            |host: &&String| !host.trim().is_empty() && !host.trim_start_matches("*.").contains(['/', '*', '@']);
        if let Some(wrong) = self.webhook_hosts.iter().find(|host| !is_host(host)) {
            bail!("webhookHosts: {wrong:?} is not NAME, NAME:PORT or *.DOMAIN");
        }
        self.connect.check()?;
        self.sign_on.iter().try_for_each(SignOn::check)?;
        self.defaults.validate().map_err(|error| anyhow!("defaults.{error}"))?;
        let root = self.root();
        let queues = root.policies().map_err(anyhow::Error::msg)?;
        for (field, spec) in [("defaults", &self.defaults), ("connect.spec", &self.connect.spec)] {
            let closed = spec.queue.as_ref().filter(|name| !queues.get(*name).is_some_and(|queue| queue.open));
            closed
                .into_iter()
                .try_for_each(|name| bail!("{field}.queue: there is no queue {name:?} that takes applications"))?;
        }
        if let Some(kubernetes) = &self.kubernetes {
            kubernetes.check()?;
            kubernetes.check_namespaces(|name| queues.contains_key(name))?;
            queues.keys().try_for_each(|name| kubernetes.check_queue(name, &root.find(name).unwrap_or_default()))?;
        }
        Ok(Rules {
            heartbeat: self.heartbeat_timeout.0,
            start: self.start_timeout.0,
            blocked: self.blocked_timeout.0,
            pod_prefix: self.kubernetes.as_ref().map(|settings| settings.release.clone()),
            namespace_only: self.kubernetes.as_ref().is_some_and(|settings| settings.namespace_only),
            queues,
            teams: self
                .kubernetes
                .iter()
                .flat_map(|it| it.teams())
                .map(|(name, queue)| (name.clone(), queue.clone()))
                .collect(),
            max_queued: self.max_queued,
            placement: self.placement,
            preempt_after: self.preemption.enabled.then_some(self.preemption.after.0),
            notice: self.notice_grace.0,
            stall: self.stall_timeout.0,
            placeholders: self.kubernetes.as_ref().and_then(|k| k.placeholders.as_ref()).map_or(0, |p| p.max),
        })
    }

    /// The queue that all others are below.
    pub(crate) fn root(&self) -> QueueConfig {
        let mut queues = self.queues.clone();
        if queues.is_empty() {
            queues.insert(DEFAULT_QUEUE.to_owned(), QueueConfig::default());
        }
        QueueConfig { defaults: self.defaults.clone(), queues, ..QueueConfig::default() }
    }

    /// Whether a token is a named one, or a person's from the provider that is now in force.
    pub(crate) fn vouches_for(&self, token: &Token) -> bool {
        token.subject.as_ref().is_none_or(|subject| self.sign_on.as_ref().is_some_and(|it| it.has_issued(subject)))
    }

    /// A token with the role that its groups give it.
    pub(crate) fn in_effect(&self, token: Token) -> Token {
        let mut user = Identity::from(token.clone());
        self.entitle(&mut user);
        Token { role: user.role, ..token }
    }

    /// Gives a user the roles that their groups have.
    pub(crate) fn entitle(&self, user: &mut Identity) {
        let groups = &user.token.groups;
        if groups.is_empty() {
            return;
        }
        self.queues.iter().for_each(|(name, queue)| queue.grant(name, groups, &mut user.rights));
        if self.sign_on.iter().flat_map(|it| &it.admins).any(|group| groups.contains(group)) {
            user.role = TokenRole::Admin;
        }
    }

    /// The URL of a webhook, if these settings let the manager call it.
    pub(crate) fn webhook(&self, text: &str) -> Result<Url, SpecError> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| SpecError::new("webhook", "must be an http or https URL"))?;
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let covers = |listed: String| match listed.strip_prefix('*') {
            Some(domain) => host.ends_with(domain) || with_port.ends_with(domain),
            None => listed == host || listed == with_port,
        };
        if self.webhook_hosts.iter().map(|listed| listed.trim().to_lowercase()).any(covers) {
            return Ok(url);
        }
        Err(SpecError::new("webhook", format!("{with_port} is not among the webhookHosts of the manager's settings")))
    }

    /// How long a long poll is held, which is also the period of every heartbeat.
    pub(crate) fn hold(&self) -> Duration {
        (self.heartbeat_timeout.0 / 6).min(Duration::from_secs(5))
    }
}
