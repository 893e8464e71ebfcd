//! Where pods are, by the API server's word. A program could name any address as its own.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use stokehold_protocol::ContainerId;

use super::call;

const REMEMBERED: usize = 10_000;

pub struct PodAddresses {
    client: Client,
    known: Mutex<HashMap<ContainerId, String>>,
}

impl PodAddresses {
    pub(super) fn new(client: Client) -> Self {
        Self { client, known: Mutex::default() }
    }

    /// The IP address of a live container's pod, once that has one.
    pub async fn of(&self, id: ContainerId, namespace: Option<&str>, pod: &str) -> anyhow::Result<Option<String>> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(address) = known().get(&id) {
            return Ok(Some(address.clone()));
        }
        // The manager may list pods, and has no right to get one.
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace.unwrap_or(self.client.default_namespace()));
        let found = call(pods.list(&ListParams::default().fields(&format!("metadata.name={pod}")))).await?;
        let address = found.items.into_iter().find_map(|pod| pod.status?.pod_ip);
        let mut known = known();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.extend(address.clone().map(|address| (id, address)));
        Ok(address)
    }
}
