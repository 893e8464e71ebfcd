//! Each queue's settings, and what it inherits from those above it.

use std::collections::BTreeMap;

use serde::Deserialize;
use stokehold_protocol::{Bound, QueueOrder, Resources, Rights, Spec};

use crate::rules::Policy;

const MAX_DEPTH: usize = 8;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a queue's settings, or {{}}")]
pub struct QueueConfig {
    /// What preemption gives back to it. By default, the sum of its queues' guarantees.
    pub guarantee: Bound,
    pub cap: Bound,
    pub weight: Option<f64>,
    pub max_running: Option<u32>,
    pub order: Option<QueueOrder>,
    /// The highest priority that a user may give an application.
    pub max_priority: Option<i32>,
    pub defaults: Spec,
    /// What its applications may name on Kubernetes. Whoever can mount a Secret can read it, so it is nothing by
    /// default.
    pub secrets: Vec<String>,
    pub claims: Vec<String>,
    pub service_accounts: Vec<String>,
    /// Whether pods that an object describes may reach into their nodes, as by a hostPath or a privileged container.
    pub host_access: bool,
    /// The groups that may read its applications and schedules.
    pub readers: Vec<String>,
    /// The groups that may also submit to it.
    pub submitters: Vec<String>,
    /// The groups that may also cancel and rerun others' applications, and steer their schedules.
    pub managers: Vec<String>,
    pub queues: BTreeMap<String, QueueConfig>,
}

/// Whether a queue is `above` itself, or one of those below it.
pub fn is_within(queue: &str, above: &str) -> bool {
    queue.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl QueueConfig {
    /// The queue with this full name below this one, with all that it inherits.
    pub fn find(&self, name: &str) -> Option<Self> {
        let (mut level, mut found) = (&self.queues, Self { defaults: self.defaults.clone(), ..Self::default() });
        for part in name.split('.') {
            let queue = level.get(part)?;
            found.defaults = queue.defaults.clone().or(&found.defaults);
            found.max_priority = queue.max_priority.or(found.max_priority);
            found.host_access |= queue.host_access;
            found.secrets.extend(queue.secrets.iter().cloned());
            found.claims.extend(queue.claims.iter().cloned());
            found.service_accounts.extend(queue.service_accounts.iter().cloned());
            level = &queue.queues;
        }
        Some(found)
    }

    /// Adds the roles that some groups have in this queue, whose full name is `name`, and in those below it.
    pub fn grant(&self, name: &str, groups: &[String], rights: &mut Rights) {
        let lists = |listed: &[String]| listed.iter().any(|group| groups.contains(group));
        let manages = lists(&self.managers);
        let submits = manages || lists(&self.submitters);
        let reads = submits || lists(&self.readers);
        for (has_role, queues) in
            [(reads, &mut rights.read), (submits, &mut rights.submit), (manages, &mut rights.manage)]
        {
            if has_role && !queues.iter().any(|above| is_within(name, above)) {
                queues.push(name.to_owned());
            }
        }
        self.queues.iter().for_each(|(child, queue)| queue.grant(&format!("{name}.{child}"), groups, rights));
    }

    /// Checks the queues below this one, and returns them by their full names.
    pub fn policies(&self) -> Result<BTreeMap<String, Policy>, String> {
        let mut policies = BTreeMap::new();
        for (name, queue) in &self.queues {
            queue.collect(name, name, QueueOrder::Fair, &mut policies)?;
        }
        Ok(policies)
    }

    /// Adds this queue and those below it, and returns its guarantee.
    fn collect(
        &self,
        own_name: &str,
        name: &str,
        inherited: QueueOrder,
        policies: &mut BTreeMap<String, Policy>,
    ) -> Result<Bound, String> {
        let in_queue = |problem| format!("queue {name}: {problem}");
        self.check(own_name, name).map_err(in_queue)?;
        let (order, mut below) = (self.order.unwrap_or(inherited), Vec::new());
        for (child, queue) in &self.queues {
            below.push(queue.collect(child, &format!("{name}.{child}"), order, policies)?);
        }
        let guarantee = self.guarantee_over(below).map_err(in_queue)?;
        let (cap, weight, open) = (self.cap.clone(), self.weight.unwrap_or(1.0), self.queues.is_empty());
        let policy = Policy { guarantee: guarantee.clone(), cap, weight, max_running: self.max_running, order, open };
        policies.insert(name.to_owned(), policy);
        Ok(guarantee)
    }

    fn check(&self, own_name: &str, name: &str) -> Result<(), String> {
        let is_plain = own_name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure(is_plain && (1..=63).contains(&own_name.len()), "a name is up to 63 letters, digits, '-' and '_'")?;
        ensure(name.split('.').count() <= MAX_DEPTH, &format!("queues nest at most {MAX_DEPTH} deep"))?;
        ensure(
            self.weight.is_none_or(|weight| (1e-6..=1e6).contains(&weight)),
            "weight: must be above 0, up to 1000000",
        )?;
        let is_blank =
            [&self.readers, &self.submitters, &self.managers].into_iter().flatten().any(|it| it.trim().is_empty());
        ensure(!is_blank, "the name of a group must not be blank")?;
        ensure(self.defaults.queue.is_none(), "defaults.queue: only the top-level defaults can choose a queue")?;
        self.defaults.validate().map_err(|error| format!("defaults.{error}"))?;
        check_bound("guarantee", &self.guarantee).and(check_bound("cap", &self.cap))
    }

    fn guarantee_over(&self, mut below: Vec<Bound>) -> Result<Bound, String> {
        below.retain(|guarantee| !guarantee.is_empty());
        let sum: Resources = below.iter().map(Bound::stated).sum();
        let all_state = |states: fn(&Bound) -> bool| !below.is_empty() && below.iter().all(states);
        let guarantee = match &self.guarantee {
            own if !own.is_empty() => own.clone(),
            _ => Bound {
                cpu: all_state(|bound| bound.cpu.is_some()).then_some(sum.cpu),
                memory: all_state(|bound| bound.memory.is_some()).then_some(sum.memory),
                extended: sum.extended.clone(),
            },
        };
        // Otherwise any amount of CPU and memory would count as within it.
        let is_bounded = guarantee.cpu.is_some() || guarantee.memory.is_some();
        ensure(is_bounded || guarantee.is_empty() && below.is_empty(), "guarantee: must state cpu or memory")?;
        ensure(guarantee.holds(&sum), &format!("guarantee: {guarantee} is less than its queues' guarantees of {sum}"))?;
        ensure(
            self.cap.holds(&guarantee.stated()),
            &format!("guarantee: {guarantee} is above its cap of {}", self.cap),
        )?;
        Ok(guarantee)
    }
}

pub fn check_bound(field: &str, bound: &Bound) -> Result<(), String> {
    let is_bytes = bound.memory.is_some_and(|memory| (1..1 << 20).contains(&memory.0));
    ensure(!is_bytes, &format!("{field}.memory: needs a unit, as in 64Gi"))?;
    let has_domain = bound.extended.keys().all(|name| name.contains('/'));
    ensure(has_domain, &format!("{field}.extended: a name has a domain, as in nvidia.com/gpu"))
}

fn ensure(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn root(queues: Value) -> QueueConfig {
        serde_json::from_value(json!({"queues": queues})).unwrap()
    }

    #[test]
    fn a_queue_inherits_defaults_order_and_leave_and_its_parent_sums_the_guarantees() {
        let child = json!({"guarantee": {"cpu": 2}, "secrets": ["own"], "defaults": {"priority": 2}});
        let defaults = json!({"priority": 1, "image": "i"});
        let root = root(
            json!({"a": {"order": "fifo", "secrets": ["all"], "defaults": defaults, "queues": {"b": child, "c": child}}}),
        );
        let (policies, b) = (root.policies().unwrap(), root.find("a.b").unwrap());
        assert_eq!((policies["a"].guarantee.to_string(), policies["a.b"].order), ("4 CPU".into(), QueueOrder::Fifo));
        assert_eq!(
            (b.defaults.priority, b.defaults.image.unwrap(), b.secrets.concat()),
            (Some(2), "i".into(), "allown".into())
        );
        assert!(!policies["a"].open && policies["a.c"].open);
    }

    #[test]
    fn settings_that_cannot_hold_are_refused_with_their_queue() {
        let two = json!({"guarantee": {"cpu": 2}});
        for (queues, problem) in [
            (json!({"a.b": {}}), "queue a.b: a name is"),
            (json!({"a": {"weight": 0}}), "queue a: weight:"),
            (json!({"a": {"cap": {"memory": 64}}}), "queue a: cap.memory: needs a unit"),
            (
                json!({"a": {"guarantee": {"extended": {"a.io/gpu": 1}}}}),
                "queue a: guarantee: must state cpu or memory",
            ),
            (
                json!({"a": {"cap": {"cpu": 1}, "queues": {"b": two}}}),
                "queue a: guarantee: 2 CPU is above its cap of 1 CPU",
            ),
            (
                json!({"a": {"guarantee": {"cpu": 3}, "queues": {"b": two, "c": two}}}),
                "queue a: guarantee: 3 CPU is less",
            ),
        ] {
            let error = format!("{:#}", root(queues).policies().unwrap_err());
            assert!(error.starts_with(problem), "{error}");
        }
    }
}
