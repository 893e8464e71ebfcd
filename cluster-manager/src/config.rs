//! The manager's settings file.

use std::time::Duration;

use serde::Deserialize;
use stokehold_protocol::{Memory, Span};

use crate::cluster::Timeouts;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// How long a node or a container may be silent before it counts as lost.
    pub heartbeat_timeout: Span,
    /// How long a placed container may take to start.
    pub start_timeout: Span,
    /// How long a program has between SIGTERM and SIGKILL.
    pub stop_grace: Span,
    pub max_artifact_size: Memory,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heartbeat_timeout: Span(Duration::from_secs(30)),
            start_timeout: Span(Duration::from_secs(300)),
            stop_grace: Span(Duration::from_secs(5)),
            max_artifact_size: Memory::mebibytes(4096),
        }
    }
}

impl Config {
    pub(crate) fn validate(&self) -> anyhow::Result<()> {
        for (field, span) in [("heartbeatTimeout", self.heartbeat_timeout), ("startTimeout", self.start_timeout)] {
            anyhow::ensure!(span.0 >= Duration::from_secs(1), "{field}: must be at least 1s");
        }
        Ok(())
    }

    pub(crate) fn timeouts(&self) -> Timeouts {
        Timeouts { heartbeat: self.heartbeat_timeout.0, start: self.start_timeout.0 }
    }

    /// How long a long poll is held, which is also the period of every heartbeat.
    pub(crate) fn hold(&self) -> Duration {
        (self.heartbeat_timeout.0 / 6).min(Duration::from_secs(5))
    }
}
