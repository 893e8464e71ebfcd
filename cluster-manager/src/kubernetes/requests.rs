//! Counting room as kube-scheduler and quotas do.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use stokehold_protocol::{Cpu, Memory, Resources};

pub const DISK: &str = "ephemeral-storage";

pub type Quantities = BTreeMap<String, Quantity>;
/// By the resource's name: CPU in thousandths, and all else in wholes.
pub type Amounts = BTreeMap<String, u64>;

/// In units of `1 / scale`. This is not the spec's syntax: here `512m` is half a byte.
fn parse(Quantity(text): &Quantity, scale: f64) -> Option<u64> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let position = |suffixes: &[&str]| suffixes.iter().position(|suffix| *suffix == &text[number.len()..]);
    let unit = match position(&BINARY) {
        Some(at) => 1024f64.powi(at as i32 + 1),
        None => 1000f64.powi(position(&DECIMAL)? as i32 - 3),
    };
    Some((number.parse::<f64>().ok()? * unit * scale).round() as u64)
}

pub fn amounts(quantities: Option<&Quantities>) -> Amounts {
    let scale = |name: &str| if matches!(name, "cpu" | "requests.cpu" | "limits.cpu") { 1000.0 } else { 1.0 };
    let all = quantities.into_iter().flatten();
    all.filter_map(|(name, quantity)| Some((name.clone(), parse(quantity, scale(name))?))).collect()
}

/// The part that the state machine keeps books on.
pub fn resources(amounts: &Amounts) -> Resources {
    let of = |name: &str| amounts.get(name).copied().unwrap_or(0);
    let extended = amounts.iter().filter(|(name, count)| name.contains('/') && **count > 0);
    let extended = extended.map(|(name, count)| (name.clone(), *count)).collect();
    Resources { cpu: Cpu(of("cpu")), memory: Memory(of("memory")), disk: Memory(of(DISK)), extended }
}

#[derive(Clone, Copy)]
pub enum Side {
    Requests,
    Limits,
}

/// A request that is left out is as large as the limit.
pub fn stated(resources: Option<&ResourceRequirements>, side: Side) -> Amounts {
    let mut stated = amounts(resources.and_then(|resources| resources.limits.as_ref()));
    if let Side::Requests = side {
        stated.extend(amounts(resources.and_then(|resources| resources.requests.as_ref())));
    }
    stated
}

/// The most that a pod needs at any time, with its runtime's overhead.
pub fn of_pod(pod: &PodSpec, side: Side) -> Amounts {
    let of = |container: &Container| stated(container.resources.as_ref(), side);
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    for init in pod.init_containers.iter().flatten() {
        let beside_sidecars = combine(running.clone(), of(init), u64::saturating_add);
        if is_sidecar(init) {
            running = beside_sidecars.clone();
        }
        peak = combine(peak, beside_sidecars, u64::max);
    }
    let running = pod.containers.iter().map(of).fold(running, |sum, more| combine(sum, more, u64::saturating_add));
    // The API server sees to it that an amount for the whole pod is at least its containers' sum.
    let most = combine(combine(running, peak, u64::max), stated(pod.resources.as_ref(), side), u64::max);
    combine(most, amounts(pod.overhead.as_ref()), u64::saturating_add)
}

/// What a pod takes while it runs, beyond its container called `main`.
pub fn beside(pod: &PodSpec, main: &str, side: Side) -> Amounts {
    let sidecars = pod.init_containers.iter().flatten().filter(|init| is_sidecar(init));
    let others = sidecars.chain(pod.containers.iter().filter(|container| container.name != main));
    let each = others.map(|container| stated(container.resources.as_ref(), side));
    each.fold(amounts(pod.overhead.as_ref()), |sum, more| combine(sum, more, u64::saturating_add))
}

/// The room that the sidecars of a PodSpec take, if its first container is the program's.
pub fn sidecar_room(pod: &PodSpec) -> Resources {
    resources(&beside(pod, pod.containers.first().map_or("", |main| &main.name), Side::Requests))
}

/// The most room that it needs before its program starts.
pub fn starting_room(pod: &PodSpec) -> Resources {
    resources(&of_pod(&PodSpec { containers: Vec::new(), ..pod.clone() }, Side::Requests))
}

fn is_sidecar(init: &Container) -> bool {
    init.restart_policy.as_deref() == Some("Always")
}

fn combine(mut one: Amounts, other: Amounts, how: fn(u64, u64) -> u64) -> Amounts {
    for (name, amount) in other {
        one.entry(name).and_modify(|own| *own = how(*own, amount)).or_insert(amount);
    }
    one
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_read_as_kubernetes_means_them() {
        for (text, thousandths) in
            [("2", 2000), ("100m", 100), ("1.5Ki", 1_536_000), ("1e3", 1_000_000), ("2M", 2_000_000_000), ("512m", 512)]
        {
            assert_eq!(parse(&Quantity(text.into()), 1000.0), Some(thousandths), "{text}");
        }
    }

    #[test]
    fn a_pod_needs_the_larger_of_its_start_and_its_run() {
        let needs = |cpu: &str, memory: &str| json!({"requests": {"cpu": cpu, "memory": memory}});
        let pod = json!({
            "initContainers": [
                {"name": "sidecar", "restartPolicy": "Always", "resources": needs("100m", "10Mi")},
                {"name": "setup", "resources": needs("2", "10Mi")},
            ],
            "containers": [{"name": "a", "resources": needs("500m", "100Mi")}, {"name": "b"}],
            "overhead": {"memory": "1Mi"},
        });
        let pod = serde_json::from_value(pod).unwrap();
        assert_eq!(resources(&of_pod(&pod, Side::Requests)).to_string(), "2100m CPU and 111Mi memory");
        assert_eq!(resources(&beside(&pod, "a", Side::Requests)).to_string(), "100m CPU and 11Mi memory");
    }
}
