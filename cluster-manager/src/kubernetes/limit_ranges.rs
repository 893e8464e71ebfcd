//! What a namespace demands of each container's size.

use k8s_openapi::api::core::v1::{Container, LimitRange};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use serde_json::{Value, json};
use stokehold_protocol::{Bound, Cpu, Memory, Resources};

use super::requests::{self, Side, amounts};
use stokehold_manager_core::Ceiling;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Demands {
    /// The least that a container may request.
    pub least: Resources,
    /// If containers must have a CPU limit, it is this or their request, whichever is larger.
    pub cpu_limit: Option<Cpu>,
    pub ceilings: Vec<Ceiling>,
}

impl Demands {
    /// `counts_limits` says whether a quota counts CPU limits.
    pub fn of<'a>(ranges: impl Iterator<Item = &'a LimitRange>, counts_limits: bool) -> Self {
        let (mut demands, mut default, mut is_tight) = (Self::default(), None::<u64>, counts_limits);
        for range in ranges {
            let items = range.spec.iter().flat_map(|spec| &spec.limits);
            for item in items.filter(|item| matches!(item.type_.as_str(), "Container" | "Pod")) {
                let (most, of_pod) = (amounts(item.max.as_ref()), item.type_ == "Pod");
                let min = requests::resources(&amounts(item.min.as_ref()));
                demands.least = demands.least.each_max(&Resources::new(min.cpu, min.memory));
                // The API server makes a container's maximum its default, unless that is stated.
                default = default.into_iter().chain(amounts(item.default.as_ref()).remove("cpu")).min();
                is_tight |= of_pod && most.contains_key("cpu");
                is_tight |= amounts(item.max_limit_request_ratio.as_ref()).contains_key("cpu");
                let (cpu, memory) = (most.get("cpu").copied().map(Cpu), most.get("memory").copied().map(Memory));
                let most = Bound { cpu, memory, ..Bound::default() };
                demands.ceilings.extend((!most.is_empty()).then(|| Ceiling {
                    limit_range: range.name_any(),
                    of_pod,
                    most,
                }));
            }
        }
        Self { cpu_limit: is_tight.then_some(0).or(default).map(Cpu), ..demands }
    }

    /// The `resources` of a container for a program of this size, but for its CPU limit.
    pub fn resources(&self, size: &Resources) -> Value {
        let size = size.clone().each_max(&self.least);
        let mut limits = json!({"memory": size.memory.0.to_string()});
        if !size.disk.is_zero() {
            limits[requests::DISK] = size.disk.0.to_string().into();
        }
        for (name, count) in &size.extended {
            limits[name] = count.to_string().into();
        }
        let mut requests = limits.clone();
        requests["cpu"] = size.cpu.to_string().into();
        json!({"requests": requests, "limits": limits})
    }

    /// Gives a container the CPU limit that is demanded, unless the chart's values state one. No limit stays below the
    /// request.
    pub fn limit_cpu(&self, container: &mut Container) {
        let of = |side| requests::stated(container.resources.as_ref(), side).remove("cpu").map(Cpu);
        if let Some((request, limit)) = of(Side::Requests).zip(of(Side::Limits).or(self.cpu_limit)) {
            let limits = container.resources.get_or_insert_default().limits.get_or_insert_default();
            limits.insert("cpu".to_owned(), Quantity(limit.max(request).to_string()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPU request and limit of a container that asks for `millis`.
    fn cpu(item: Value, counts_limits: bool, millis: u64) -> String {
        let range = serde_json::from_value(json!({"metadata": {"name": "r"}, "spec": {"limits": [item]}})).unwrap();
        let size = Resources::new(Cpu(millis), Memory(1 << 30));
        let demands = Demands::of([&range].into_iter(), counts_limits);
        let mut container =
            serde_json::from_value(json!({"name": "c", "resources": demands.resources(&size)})).unwrap();
        demands.limit_cpu(&mut container);
        let resources = json!(container.resources);
        format!("{} {}", resources["requests"]["cpu"], resources["limits"]["cpu"]).replace('"', "")
    }

    #[test]
    fn a_container_gets_a_cpu_limit_only_where_one_is_demanded_and_never_below_its_request() {
        let default = json!({"type": "Container", "default": {"cpu": "500m"}});
        assert_eq!(cpu(json!({"type": "Container", "max": {"memory": "2Gi"}}), false, 250), "250m null");
        assert_eq!([cpu(default.clone(), false, 250), cpu(default.clone(), false, 1000)], ["250m 500m", "1 1"]);
        assert_eq!(cpu(default, true, 250), "250m 250m");
        assert_eq!(cpu(json!({"type": "Pod", "max": {"cpu": "4"}}), false, 250), "250m 250m");
        let ratio = json!({"type": "Container", "default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "2"}});
        assert_eq!(cpu(ratio, false, 250), "250m 250m");
        assert_eq!(cpu(json!({"type": "Container", "min": {"cpu": "400m"}}), false, 250), "400m null");
    }
}
