//! The `kubernetes` part of the manager's settings, which the chart writes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use stokehold_protocol::{Bound, ContainerId, Span};

use stokehold_manager_core::{QueueConfig, is_within};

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
    /// Where the manager has that `ca.crt`, for the pods of namespaces that lack the Secret.
    pub ca_file: Option<PathBuf>,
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
    pub controller: Option<Controller>,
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

/// Which objects are turned into applications and schedules.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Controller {
    /// The manager's.
    pub own_namespace: String,
    /// The namespaces to watch, each with its queue. With none, the manager's own goes to the default queue.
    #[serde(default)]
    pub namespaces: BTreeMap<String, String>,
    /// Whether the Spark operator's kinds are watched too.
    #[serde(default)]
    pub spark_operator: bool,
}

impl Controller {
    pub fn watched(&self) -> impl Iterator<Item = &String> {
        self.namespaces.keys().chain(self.namespaces.is_empty().then_some(&self.own_namespace))
    }
}

impl Settings {
    /// The namespaces other than the manager's, each with the queue whose pods run there.
    pub fn teams(&self) -> impl Iterator<Item = (&String, &String)> {
        self.controller.iter().flat_map(|it| it.namespaces.iter().filter(|(name, _)| **name != it.own_namespace))
    }

    pub fn team_of(&self, queue: &str) -> Option<String> {
        self.teams().find(|(_, own)| is_within(queue, own)).map(|(namespace, _)| namespace.clone())
    }

    /// The queue of a namespace's objects, if it is watched. `usual` is the default queue.
    pub fn queue_of<'a>(&'a self, namespace: &str, usual: &'a str) -> Option<&'a str> {
        let controller = self.controller.as_ref().filter(|it| it.watched().any(|watched| watched == namespace))?;
        Some(controller.namespaces.get(namespace).map_or(usual, String::as_str))
    }

    /// A queue's pods run in one namespace, so no two namespaces can share any part of one.
    pub fn check_namespaces(&self, exists: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.namespace_only || self.teams().next().is_none(),
            "controller.namespaces: namespaceOnly has no others"
        );
        let all = || self.controller.iter().flat_map(|controller| &controller.namespaces);
        for (namespace, queue) in all() {
            anyhow::ensure!(exists(queue), "controller.namespaces.{namespace}: there is no queue {queue:?}");
            if let Some((other, _)) = all().find(|(other, above)| *other != namespace && is_within(queue, above)) {
                anyhow::bail!(
                    "controller.namespaces.{namespace}: {queue} belongs to {other}; give each a queue of its own"
                );
            }
        }
        Ok(())
    }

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
