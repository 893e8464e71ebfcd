//! The `kubernetes` part of the manager's settings, which the chart writes.

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use stokehold_protocol::ContainerId;

use crate::queues::QueueConfig;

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
    /// The claim that holds the data folder.
    pub data_claim: String,
    /// What every application's pod starts from.
    #[serde(default)]
    pub pod_spec: PodSpec,
    pub placeholders: Option<Placeholders>,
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

    /// Refuses a queue that would let its applications become the manager.
    pub fn check_queue(&self, name: &str, queue: &QueueConfig) -> anyhow::Result<()> {
        let own = [
            ("secrets", &queue.secrets, self.token_secret.clone()),
            ("claims", &queue.claims, self.data_claim.clone()),
            ("serviceAccounts", &queue.service_accounts, self.account("manager")),
            ("serviceAccounts", &queue.service_accounts, self.account("agent")),
        ];
        for (field, allowed, own) in own {
            anyhow::ensure!(!allowed.contains(&own), "queue {name}: {field}: {own:?} is Stokehold's own");
        }
        Ok(())
    }
}
