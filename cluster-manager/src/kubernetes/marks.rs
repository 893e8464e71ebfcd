//! The labels and annotations by which the manager knows its pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use stokehold_protocol::Resources;

use super::pod::MAIN;
use super::requests::{self, Side};

pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const COMPONENT: &str = "app.kubernetes.io/component";
pub const CONTAINER: &str = "stokehold/container";
/// The component of a placeholder.
pub const PLACEHOLDER: &str = "placeholder";
/// Holds what the state machine has booked for the pod, as JSON.
pub const BOOKED: &str = "stokehold/booked";
/// Is there if kube-scheduler chooses the pod's node.
pub const UNPINNED: &str = "stokehold/unpinned";

fn has_label(pod: &Pod, label: &str, value: &str) -> bool {
    pod.labels().get(label).is_some_and(|own| own == value)
}

pub fn is_container_of(pod: &Pod, release: &str) -> bool {
    pod.labels().contains_key(CONTAINER) && has_label(pod, INSTANCE, release)
}

pub fn is_component_of(pod: &Pod, component: &str, release: &str) -> bool {
    has_label(pod, INSTANCE, release) && has_label(pod, COMPONENT, component)
}

pub fn is_pinned(pod: &Pod) -> bool {
    !pod.annotations().contains_key(UNPINNED)
}

/// What the state machine has booked for one of its pods. A pod that does not say has no padding.
pub fn booking(pod: &Pod) -> Resources {
    let stated = pod.annotations().get(BOOKED).and_then(|json| serde_json::from_str(json).ok());
    stated.unwrap_or_else(|| main_size(pod))
}

pub fn main_size(pod: &Pod) -> Resources {
    let main = pod.spec.iter().flat_map(|spec| &spec.containers).find(|container| container.name == MAIN);
    requests::resources(&requests::stated(main.and_then(|main| main.resources.as_ref()), Side::Requests))
}
