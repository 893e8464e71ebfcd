//! Counting room as kube-scheduler does.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use stokehold_protocol::{Cpu, Memory, Resources};

pub type Quantities = BTreeMap<String, Quantity>;

/// The amount called `name`, in units of `1 / scale`. This is not the spec's syntax: here `512m` is half a byte.
pub fn amount(quantities: &Quantities, name: &str, scale: f64) -> Option<u64> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let text = quantities.get(name)?.0.as_str();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let position = |suffixes: &[&str]| suffixes.iter().position(|suffix| *suffix == &text[number.len()..]);
    let unit = match position(&BINARY) {
        Some(at) => 1024f64.powi(at as i32 + 1),
        None => 1000f64.powi(position(&DECIMAL)? as i32 - 3),
    };
    Some((number.parse::<f64>().ok()? * unit * scale).round() as u64)
}

pub fn resources(quantities: &Quantities) -> Resources {
    let (cpu, memory) = (amount(quantities, "cpu", 1000.0), amount(quantities, "memory", 1.0));
    let extended = quantities.keys().filter(|name| name.contains('/'));
    let extended = extended.filter_map(|name| Some((name.clone(), amount(quantities, name, 1.0).filter(|n| *n > 0)?)));
    Resources { cpu: Cpu(cpu.unwrap_or(0)), memory: Memory(memory.unwrap_or(0)), extended: extended.collect() }
}

/// The most that a pod needs at any time, with its runtime's overhead.
pub fn of_pod(pod: &PodSpec) -> Resources {
    let stated = |quantities: Option<&Quantities>| quantities.map(resources).unwrap_or_default();
    let request = |container: &Container| stated(container.resources.as_ref().and_then(|r| r.requests.as_ref()));
    let (mut sidecars, mut peak) = (Resources::default(), Resources::default());
    for init in pod.init_containers.iter().flatten() {
        peak = peak.each_max(&(&sidecars + request(init)));
        if init.restart_policy.as_deref() == Some("Always") {
            sidecars += request(init);
        }
    }
    let running = sidecars + pod.containers.iter().map(request).sum::<Resources>();
    // The API server sees to it that a request for the whole pod is at least its containers' sum.
    let whole = stated(pod.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
    running.each_max(&peak).each_max(&whole) + stated(pod.overhead.as_ref())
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
            assert_eq!(amount(&[("x".into(), Quantity(text.into()))].into(), "x", 1000.0), Some(thousandths), "{text}");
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
        assert_eq!(of_pod(&serde_json::from_value(pod).unwrap()).to_string(), "2100m CPU and 111Mi memory");
    }
}
