//! Reading ResourceQuotas as the API server enforces them.
//!
//! What others use is summed from their pods. A quota's own `used` includes ours, and lags behind them.

use k8s_openapi::api::core::v1::{Pod, PodSpec, ResourceQuota};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use stokehold_protocol::Resources;

use super::marks::{self, MAIN};
use super::requests::{self, Amounts, Side, amounts};
use stokehold_manager_core::{Load, Measure, Quota};

/// A pod, as far as quotas care.
#[derive(Debug, Clone, PartialEq)]
pub struct Weight {
    requests: Amounts,
    limits: Amounts,
    has_finished: bool,
    /// When a pod that is being deleted stops counting, even if its node never confirms that.
    given_up_at: Option<Timestamp>,
    has_deadline: bool,
    crosses_namespaces: bool,
    priority_class: Option<String>,
    /// What the state machine has booked for it, if it is one of ours.
    booked: Option<Resources>,
}

impl Weight {
    pub fn of(pod: &Pod, booked: Option<Resources>) -> Self {
        let none = PodSpec::default();
        let spec = pod.spec.as_ref().unwrap_or(&none);
        let affinity = serde_json::json!(spec.affinity).to_string();
        let grace = SignedDuration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0));
        Self {
            given_up_at: pod.metadata.deletion_timestamp.as_ref().and_then(|due| due.0.checked_add(grace).ok()),
            requests: requests::of_pod(spec, Side::Requests),
            limits: requests::of_pod(spec, Side::Limits),
            has_finished: marks::has_finished(pod),
            has_deadline: spec.active_deadline_seconds.is_some(),
            crosses_namespaces: affinity.contains(r#""namespaces":"#) || affinity.contains(r#""namespaceSelector":"#),
            priority_class: spec.priority_class_name.clone(),
            booked,
        }
    }

    pub fn lacks_cpu_limit(&self) -> bool {
        !self.limits.contains_key("cpu")
    }

    pub fn takes_room(&self) -> bool {
        !self.has_finished && self.given_up_at.is_none_or(|at| at >= Timestamp::now())
    }

    fn usage(&self, item: &str) -> u64 {
        let amount = match item.strip_prefix("limits.") {
            _ if item == "count/pods" => return 1,
            _ if !self.takes_room() => None,
            _ if item == "pods" => return 1,
            Some(name) => self.limits.get(name),
            None => self.requests.get(item.trim_start_matches("requests.")),
        };
        amount.copied().unwrap_or(0)
    }

    pub fn is_covered_by(&self, quota: &ResourceQuota) -> bool {
        let is_best_effort = !self.requests.contains_key("cpu") && !self.requests.contains_key("memory");
        let is_in = |scope: &str, operator: &str, values: &[String]| match (scope, operator) {
            ("Terminating", _) => self.has_deadline,
            ("NotTerminating", _) => !self.has_deadline,
            ("BestEffort", _) => is_best_effort,
            ("NotBestEffort", _) => !is_best_effort,
            ("CrossNamespacePodAffinity", _) => self.crosses_namespaces,
            ("PriorityClass", "Exists") => self.priority_class.is_some(),
            ("PriorityClass", "DoesNotExist") => self.priority_class.is_none(),
            ("PriorityClass", _) => {
                self.priority_class.as_ref().is_some_and(|class| values.contains(class)) == (operator == "In")
            }
            _ => false,
        };
        let Some(spec) = &quota.spec else { return false };
        let mut selectors = spec.scope_selector.iter().flat_map(|selector| &selector.match_expressions).flatten();
        spec.scopes.iter().flatten().all(|scope| is_in(scope, "Exists", &[]))
            && selectors.all(|one| is_in(&one.scope_name, &one.operator, one.values.as_deref().unwrap_or_default()))
    }
}

pub fn hard(quota: &ResourceQuota) -> Amounts {
    amounts(quota.spec.as_ref().and_then(|spec| spec.hard.as_ref()))
}

/// The items of a quota that count pods like `sample`, which is as small as they come, given all the `pods` of the
/// namespace.
pub fn items<'a>(quota: &ResourceQuota, sample: &Pod, pods: impl Iterator<Item = &'a Weight> + Clone) -> Vec<Quota> {
    let weight = Weight::of(sample, None);
    let Some(spec) = sample.spec.as_ref().filter(|_| weight.is_covered_by(quota)) else { return Vec::new() };
    let [requested, limited] = [Side::Requests, Side::Limits].map(|side| requests::beside(spec, MAIN, side));
    // Any disk that the sample has is a LimitRange's default, which is not booked.
    let main = Resources { disk: Default::default(), ..marks::main_size(sample) };
    let smallest = Load::one(&(main + requests::resources(&requested)));
    let read = |(item, hard): (String, u64)| {
        let resource = item.trim_start_matches("requests.").trim_start_matches("limits.");
        let measure = match resource {
            "cpu" => Some(Measure::Cpu),
            "memory" => Some(Measure::Memory),
            requests::DISK => Some(Measure::Disk),
            _ if item.starts_with("requests.") && resource.contains('/') => {
                Some(Measure::Extended(resource.to_owned()))
            }
            _ => None,
        };
        // The sidecars' requests are booked, but their limits may be higher.
        let of = |amounts: &Amounts| amounts.get(resource).copied().unwrap_or(0);
        let surplus = if item.starts_with("limits.") { of(&limited).saturating_sub(of(&requested)) } else { 0 };
        let by_count =
            Quota { name: quota.name_any(), per_pod: weight.usage(&item), item, hard, others: 0, measure: None };
        let by_size = measure.is_some().then(|| Quota { measure, per_pod: surplus, ..by_count.clone() });
        // A small pod can take more than its size says: for a large init container, or a CPU limit that the values fix.
        // Then both bounds hold, and each is exact for the pods that exist.
        let has_floor = by_count.per_pod > by_size.as_ref().map_or(0, |by_size| by_size.cost(&smallest));
        by_size.into_iter().chain(has_floor.then_some(by_count))
    };
    let with_others = |read: Quota| {
        let unbooked = |pod: &Weight| {
            pod.usage(&read.item).saturating_sub(pod.booked.as_ref().map_or(0, |size| read.cost(&Load::one(size))))
        };
        Quota { others: pods.clone().filter(|pod| pod.is_covered_by(quota)).map(unbooked).sum(), ..read }
    };
    hard(quota).into_iter().flat_map(read).map(with_others).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use stokehold_protocol::{Cpu, Memory};

    use super::*;

    fn pod(phase: &str, class: Option<&str>) -> Pod {
        let main = json!({"name": MAIN, "resources": {"limits": {"cpu": "1", "ephemeral-storage": "1Ki"}}});
        let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "300m"}}});
        let spec = json!({"containers": [main, sidecar], "priorityClassName": class});
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": {"phase": phase}})).unwrap()
    }

    /// Each item, with what others use and what a container that is booked with 1100m costs.
    fn read(spec: Value, pods: &[Weight]) -> Vec<String> {
        let quota = serde_json::from_value(json!({"metadata": {"name": "q"}, "spec": spec})).unwrap();
        let one = Load::one(&Resources::new(Cpu(1100), Memory(0)));
        let items = items(&quota, &pod("Pending", None), pods.iter());
        items.iter().map(|quota| format!("{} {} {}", quota.item, quota.others, quota.cost(&one))).collect()
    }

    #[test]
    fn others_use_what_their_pods_take_and_what_ours_take_beyond_their_booking() {
        let booked = |millis| Weight::of(&pod("Running", None), Some(Resources::new(Cpu(millis), Memory(0))));
        let foreign = |phase| Weight::of(&pod(phase, None), None);
        let pods = [booked(1100), booked(1000), foreign("Running"), foreign("Succeeded")];
        let hard = json!({
            "count/pods": "9", "cpu": "9", "limits.cpu": "9", "pods": "9", "requests.ephemeral-storage": "1Gi", "secrets": "1",
        });
        let expected = [
            "count/pods 2 1",
            "cpu 1200 1100",
            "limits.cpu 1400 1300",
            "pods 1 1",
            "requests.ephemeral-storage 3072 0",
            "requests.ephemeral-storage 1024 1024",
        ];
        assert_eq!(read(json!({"hard": hard}), &pods), expected);
    }

    #[test]
    fn a_pod_that_takes_more_than_its_size_says_is_also_counted_by_the_piece() {
        let sized = |name, memory| json!({"name": name, "resources": {"requests": {"memory": memory}}});
        let spec = json!({"containers": [sized(MAIN, "4")], "initContainers": [sized("setup", "256")]});
        let sample: Pod = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let quota = serde_json::from_value(json!({"metadata": {}, "spec": {"hard": {"memory": "768"}}})).unwrap();
        let items = items(&quota, &sample, [].iter());
        let fits =
            |size, count| items.iter().all(|item| item.holds(&Load::of(&Resources::new(Cpu(1), Memory(size)), count)));
        assert_eq!([fits(64, 3), fits(64, 4), fits(384, 2), fits(385, 2)], [true, false, true, false]);
    }

    #[test]
    fn a_scope_leaves_out_our_pods_or_some_of_the_others() {
        let pods = [None, Some("high")].map(|class| Weight::of(&pod("Running", class), None));
        let by_class = |operator| {
            let selector = json!({"scopeName": "PriorityClass", "operator": operator, "values": ["high"]});
            read(json!({"hard": {"pods": "9"}, "scopeSelector": {"matchExpressions": [selector]}}), &pods)
        };
        assert_eq!([by_class("In"), by_class("NotIn")], [vec![], vec!["pods 1 1"]]);
        let scoped = |scope| read(json!({"hard": {"pods": "9"}, "scopes": [scope]}), &pods).len();
        assert_eq!(["BestEffort", "NotBestEffort", "Terminating", "NotTerminating"].map(scoped), [0, 1, 0, 1]);
    }
}
