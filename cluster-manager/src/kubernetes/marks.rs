//! The labels and annotations by which the manager knows its pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use stokehold_protocol::Resources;

use super::requests::{self, Side};

/// The usual name of the container that runs the program.
pub const MAIN: &str = "main";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
pub const COMPONENT: &str = "app.kubernetes.io/component";
pub const CONTAINER: &str = "stokehold/container";
/// The component of a placeholder.
pub const PLACEHOLDER: &str = "placeholder";
/// Holds what the state machine has booked for the pod, as JSON.
pub const BOOKED: &str = "stokehold/booked";
/// Is there if kube-scheduler chooses the pod's node.
pub const UNPINNED: &str = "stokehold/unpinned";
/// Names the container that runs the program, if that is not [`MAIN`].
pub const MAIN_CONTAINER: &str = "stokehold/main";
/// Holds the name of a pod that is not called after its container.
pub const NAME: &str = "stokehold/name";
/// Holds the uid of the object for whose sake the pod stays once it has finished.
pub const KEPT_FOR: &str = "stokehold/kept-for";
/// Holds the root of the manager's certificate.
pub const CA: &str = "stokehold/ca";
/// The Spark operator's label for the name of a pod's SparkApplication.
pub const SPARK_APPLICATION: &str = "sparkoperator.k8s.io/app-name";

pub fn main_name(pod: &Pod) -> &str {
    pod.annotations().get(MAIN_CONTAINER).map_or(MAIN, String::as_str)
}

pub fn has_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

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
    let main = pod.spec.iter().flat_map(|spec| &spec.containers).find(|container| container.name == main_name(pod));
    requests::resources(&requests::stated(main.and_then(|main| main.resources.as_ref()), Side::Requests))
}
