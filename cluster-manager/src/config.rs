//! The manager's settings file.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use stokehold_protocol::{Memory, Span, Spec};

use crate::cluster::Rules;
use crate::kubernetes;
use crate::queues::QueueConfig;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// How long a node or a container may be silent before it counts as lost.
    pub heartbeat_timeout: Span,
    /// How long a placed container may take to start.
    pub start_timeout: Span,
    /// How long a pod may be stuck on what somebody must mend, such as a wrong image or a missing Secret.
    pub blocked_timeout: Span,
    /// How long a program has between SIGTERM and SIGKILL.
    pub stop_grace: Span,
    pub max_artifact_size: Memory,
    /// For what applications' specs leave open.
    pub(crate) defaults: Spec,
    pub(crate) queues: BTreeMap<String, QueueConfig>,
    /// Makes containers pods.
    pub(crate) kubernetes: Option<kubernetes::Settings>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heartbeat_timeout: Span(Duration::from_secs(30)),
            start_timeout: Span(Duration::from_secs(300)),
            blocked_timeout: Span(Duration::from_secs(60)),
            stop_grace: Span(Duration::from_secs(5)),
            max_artifact_size: Memory::mebibytes(4096),
            defaults: Spec::default(),
            queues: BTreeMap::new(),
            kubernetes: None,
        }
    }
}

impl Config {
    pub(crate) fn validate(&self) -> anyhow::Result<()> {
        for (field, span) in [("heartbeatTimeout", self.heartbeat_timeout), ("startTimeout", self.start_timeout)] {
            anyhow::ensure!(span.0 >= Duration::from_secs(1), "{field}: must be at least 1s");
        }
        self.defaults.validate().map_err(|error| anyhow::anyhow!("defaults.{error}"))?;
        if let Some(kubernetes) = &self.kubernetes {
            self.queues.iter().try_for_each(|(name, queue)| kubernetes.check_queue(name, queue))?;
        }
        Ok(())
    }

    pub(crate) fn rules(&self) -> Rules {
        Rules {
            heartbeat: self.heartbeat_timeout.0,
            start: self.start_timeout.0,
            blocked: self.blocked_timeout.0,
            pod_prefix: self.kubernetes.as_ref().map(|settings| settings.release.clone()),
        }
    }

    /// How long a long poll is held, which is also the period of every heartbeat.
    pub(crate) fn hold(&self) -> Duration {
        (self.heartbeat_timeout.0 / 6).min(Duration::from_secs(5))
    }
}
