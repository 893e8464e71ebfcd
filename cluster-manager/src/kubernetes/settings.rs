//! The `kubernetes` part of the manager's settings, which the chart writes.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use stokehold_protocol::{Bound, ContainerId, Span};

use stokehold_manager_core::QueueConfig;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Names the pods, the service accounts, and the ConfigMap that owns the pods.
    pub release: String,
    /// Where pods reach the manager.
    pub url: String,
    /// An image with a statically linked `stoke` on its path.
    pub image: String,
    pub image_pull_policy: String,
    pub token_secret: String,
    /// Where the manager puts a token that can only read metrics.
    pub metrics_secret: Option<String>,
    /// The Secret with the manager's certificate, if it serves TLS. Pods get its `ca.crt`.
    pub tls_secret: Option<String>,
    /// The Secret with the URL of the database, if there is one.
    pub database_secret: Option<String>,
    /// The claim that holds the data folder.
    pub data_claim: String,
    /// What every application's pod starts from.
    #[serde(default)]
    pub pod_spec: PodSpec,
    #[serde(default)]
    pub pod_labels: BTreeMap<String, String>,
    pub placeholders: Option<Placeholders>,
    /// Whether the manager has rights only in its namespace. It then has no agents, and kube-scheduler places the pods.
    #[serde(default)]
    pub namespace_only: bool,
    /// What the queues share then, if that is less than the namespace's quota.
    #[serde(default)]
    pub capacity: Bound,
    /// How long a driver may go on once a drain has evicted its pod.
    #[serde(default = "ten_minutes")]
    pub drain_timeout: Span,
}

fn ten_minutes() -> Span {
    Span(Duration::from_secs(600))
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Placeholders {
    pub max: usize,
    /// A class that ranks below every real pod.
    pub priority_class_name: String,
}

impl Settings {
    pub fn pod_name(&self, id: ContainerId) -> String {
        format!("{}-{id}", self.release)
    }

    pub(super) fn account(&self, component: &str) -> String {
        format!("{}-{component}", self.release)
    }

    pub fn check(&self) -> anyhow::Result<()> {
        stokehold_manager_core::check_bound("capacity", &self.capacity).map_err(anyhow::Error::msg)?;
        anyhow::ensure!(self.namespace_only || self.capacity.is_empty(), "capacity: is only for namespaceOnly");
        anyhow::ensure!(self.drain_timeout.0.as_secs() <= 30 * 86_400, "drainTimeout: must be at most 30d");
        Ok(())
    }

    /// Refuses a queue that would let its applications become the manager.
    pub fn check_queue(&self, name: &str, queue: &QueueConfig) -> anyhow::Result<()> {
        let own = [
            ("secrets", &queue.secrets, self.token_secret.clone()),
            ("claims", &queue.claims, self.data_claim.clone()),
            ("serviceAccounts", &queue.service_accounts, self.account("manager")),
            ("serviceAccounts", &queue.service_accounts, self.account("agent")),
        ];
        let secrets = self.metrics_secret.iter().chain(&self.tls_secret).chain(&self.database_secret);
        for (field, allowed, own) in own.into_iter().chain(secrets.map(|own| ("secrets", &queue.secrets, own.clone())))
        {
            anyhow::ensure!(!allowed.contains(&own), "queue {name}: {field}: {own:?} is Stokehold's own");
        }
        Ok(())
    }
}
