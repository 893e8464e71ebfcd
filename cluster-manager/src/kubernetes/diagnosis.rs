//! Reading what Kubernetes says of a pod.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodCondition};
use stokehold_protocol::{Exit, ExitCause, NoticeCause, Role};

use super::CallError;
use super::marks;
use stokehold_manager_core::{Death, Hindrance, Outlook};

#[derive(Debug, PartialEq)]
pub enum Diagnosis {
    Hindered(Hindrance),
    /// Its volume is attached to another node.
    VolumeElsewhere(String),
    /// Kubernetes is removing it, with what it says of that.
    Leaving(NoticeCause, String),
    Ended(Exit, Death),
}

fn hindered(outlook: Outlook, message: String) -> Diagnosis {
    Diagnosis::Hindered(Hindrance { outlook, message })
}

fn cannot_start(why: &str) -> Diagnosis {
    Diagnosis::Ended(Exit::new(ExitCause::StartFailed, format!("could not start: {why}")), Death::Confirmed)
}

/// What a failed create means. Unless the container has ended by it, the create should be tried again.
pub(super) fn of_refusal(error: &CallError) -> Diagnosis {
    let message = format!("its pod was refused: {error}");
    match error.status.as_ref().map(|status| status.code) {
        Some(403) if error.message.contains("exceeded quota") || error.message.contains("status unknown for quota") => {
            hindered(Outlook::OverQuota, message)
        }
        Some(403) if error.message.contains("cannot create resource") => hindered(Outlook::Blocked, message),
        Some(400 | 403 | 413 | 422) => cannot_start(&message),
        _ => hindered(Outlook::Slow, format!("its pod is not created yet: {error}")),
    }
}

/// What a pod's status says, if it is more than that all is well.
pub fn of_pod(pod: &Pod, role: Role) -> Option<Diagnosis> {
    if let Some(exit) = end(pod, role) {
        return Some(Diagnosis::Ended(exit, Death::Confirmed));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        let cause = if is_drained(pod) { NoticeCause::Drained } else { NoticeCause::Evicted };
        return Some(Diagnosis::Leaving(cause, format!("its pod {}", disruption(pod))));
    }
    if let Some(verdict) = condition(pod, "PodScheduled").filter(|condition| condition.status == "False") {
        let said = verdict.message.as_deref().or(verdict.reason.as_deref()).unwrap_or_default();
        // The rest is about the nodes that the pin rules out, and about preemption.
        let why = said.split(". ").next().unwrap_or(said).trim_end_matches('.');
        let nominated = pod.status.as_ref()?.nominated_node_name.is_some();
        let outlook = match why.to_ascii_lowercase() {
            why if why.contains("persistentvolumeclaim") && !why.contains("unbound") && !why.contains("node(s)") => {
                Outlook::Blocked
            }
            why if why.contains("unbound") || nominated || verdict.reason.as_deref() != Some("Unschedulable") => {
                Outlook::Slow
            }
            _ if marks::is_pinned(pod) => Outlook::Misplaced,
            why if why.contains("insufficient") || why.contains("too many pods") => Outlook::Crowded,
            // An autoscaler may yet add a node that will have it.
            _ => Outlook::Slow,
        };
        return Some(hindered(outlook, format!("its pod cannot be scheduled: {why}")));
    }
    containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let (reason, said) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
        let bad_image = format!("the image {} cannot be pulled ({reason}): {said}", container.image);
        match reason {
            "ContainerCreating" | "PodInitializing" => None,
            "InvalidImageName" | "ErrImageNeverPull" => Some(cannot_start(&bad_image)),
            "ErrImagePull" | "ImagePullBackOff" => Some(hindered(Outlook::Blocked, bad_image)),
            _ => Some(hindered(Outlook::Blocked, format!("its container cannot be made ({reason}): {said}"))),
        }
    })
}

/// What an event adds about a pod whose status only says that it is being made.
pub fn of_event(event: &Event) -> Option<Diagnosis> {
    let (reason, said) = (event.reason.as_deref()?, event.message.as_deref()?);
    match reason {
        "FailedMount" if said.contains("not found") => {
            Some(hindered(Outlook::Blocked, format!("a volume cannot be mounted: {said}")))
        }
        "FailedAttachVolume" if said.contains("Multi-Attach") => {
            Some(Diagnosis::VolumeElsewhere(format!("a volume can be on only one node, and is on another: {said}")))
        }
        // The pod's status says so too, but only at the kubelet's next look.
        "Failed" if said.starts_with("Failed to pull image") => {
            let image = said.split('"').nth(1).unwrap_or_default();
            Some(hindered(Outlook::Blocked, format!("the image {image} cannot be pulled: {said}")))
        }
        "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox" | "NetworkNotReady" => {
            Some(hindered(Outlook::Slow, format!("its pod is not ready to run ({reason}): {said}")))
        }
        "Pulling" => Some(hindered(Outlook::Slow, format!("its node is {}", said.replacen("Pulling", "pulling", 1)))),
        _ => None,
    }
}

/// The end of a pod that is no more, from its last known state. Its program may outlive a forced deletion.
pub fn of_deleted(last: &Pod, role: Role) -> Diagnosis {
    let lost = || Exit::new(ExitCause::Lost, format!("was lost: its pod {}", disruption(last)));
    end(last, role)
        .map_or_else(|| Diagnosis::Ended(lost(), Death::Presumed), |exit| Diagnosis::Ended(exit, Death::Confirmed))
}

/// How a finished pod ended. It counts only if the supervisor did not get to report a better account.
fn end(pod: &Pod, role: Role) -> Option<Exit> {
    let status = pod.status.as_ref()?;
    let ends = || containers(pod).filter_map(|c| Some((c.name.as_str(), c.state.as_ref()?.terminated.as_ref()?)));
    let main_name = marks::main_name(pod);
    let main = ends().find(|(name, _)| *name == main_name).map(|(_, end)| end);
    // The phase comes later than the container's own end, but with the reason for an eviction. Beside a sidecar that
    // runs on, it never comes.
    let has_sidecars = pod.spec.as_ref()?.containers.len() > 1;
    if !marks::has_finished(pod) && (main.is_none() || !has_sidecars) {
        return None;
    }
    let memory_kill = || Exit { signal: Some(9), ..Exit::out_of_memory(role, marks::main_size(pod).memory) };
    if main.is_some_and(|end| end.reason.as_deref() == Some("OOMKilled")) {
        return Some(memory_kill());
    }
    if status.reason.as_deref() == Some("Evicted")
        && status.message.as_deref().is_some_and(|said| blames_disk_limit(said, main_name))
    {
        let kill = Exit::out_of_disk(role, marks::main_size(pod).disk);
        return Some(Exit {
            message: format!("{} (Kubernetes also counts what it writes to its image)", kill.message),
            ..kill
        });
    }
    if is_drained(pod) {
        return Some(Exit::new(ExitCause::Preempted, format!("was preempted because its pod {}", disruption(pod))));
    }
    if pod.metadata.deletion_timestamp.is_some() || status.reason.is_some() || disruptor(pod).is_some() {
        return Some(Exit::new(ExitCause::Lost, format!("was lost: its pod {}", disruption(pod))));
    }
    let failed = main.map(|end| (main_name, end)).or_else(|| ends().find(|(_, end)| end.exit_code != 0));
    let Some((name, end)) = failed.filter(|(_, end)| end.exit_code != 0) else {
        return Some(Exit::new(ExitCause::Lost, "was lost: its pod ended without a report"));
    };
    let said = end.message.as_deref().and_then(|message| message.trim().lines().last()).map(|line| format!(": {line}"));
    let (said, code) = (said.unwrap_or_default(), end.exit_code);
    Some(match end.reason.as_deref() {
        // On cgroup v2 the kernel kills the supervisor with the program, and the runtime can miss why. Nothing in the
        // pod can kill its first process, and Kubernetes would have said so.
        Some("Error") if name == main_name && code == 137 => {
            let kill = memory_kill();
            Exit {
                message: format!("{} (Kubernetes shows only a SIGKILL, which seldom has another cause)", kill.message),
                ..kill
            }
        }
        Some("Error" | "Unknown" | "ContainerStatusUnknown") if name == main_name => {
            Exit::new(ExitCause::Lost, format!("was lost: its supervisor ended with {code}{said}"))
        }
        _ => {
            Exit::new(ExitCause::StartFailed, format!("could not start: the container {name} ended with {code}{said}"))
        }
    })
}

/// Only the kubelet's wording tells a pod that passed its own limit from a node that is short of disk.
fn blames_disk_limit(message: &str, main: &str) -> bool {
    message.contains("Pod ephemeral local storage usage exceeds")
        || message.contains(&format!("Container {main} exceeded its local ephemeral storage limit"))
}

/// Whether it was evicted as `kubectl drain` and node autoscalers do it.
fn is_drained(pod: &Pod) -> bool {
    disruptor(pod).is_some_and(|condition| condition.reason.as_deref() == Some("EvictionByEvictionAPI"))
}

/// What was done to a pod, worded to follow its name.
fn disruption(pod: &Pod) -> String {
    let own = pod.status.as_ref().and_then(|status| Some((status.reason.as_deref()?, status.message.as_deref())));
    let theirs =
        disruptor(pod).and_then(|condition| Some((condition.reason.as_deref()?, condition.message.as_deref())));
    let Some((reason, said)) = own.or(theirs) else { return "was deleted".to_owned() };
    let verb = match reason {
        "PreemptionByScheduler" | "Preempting" => "preempted",
        _ if reason.starts_with("OutOf") || reason == "NodeAffinity" => "turned away by its node",
        _ => "evicted",
    };
    format!("was {verb} ({reason}): {}", said.unwrap_or_default().trim())
}

fn disruptor(pod: &Pod) -> Option<&PodCondition> {
    condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True")
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}

/// The states that a test cluster cannot be brought to show. The Kubernetes suite covers the others on real pods.
#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::marks::MAIN;
    use super::*;

    fn read(status: Value) -> Diagnosis {
        let main = json!({"name": MAIN, "resources": {"requests": {"memory": "64Mi"}}});
        let pod = json!({"metadata": {}, "spec": {"containers": [main]}, "status": status});
        of_pod(&serde_json::from_value(pod).unwrap(), Role::Executor).unwrap()
    }

    fn lost(message: &str) -> Diagnosis {
        Diagnosis::Ended(Exit::new(ExitCause::Lost, message), Death::Confirmed)
    }

    #[test]
    fn a_kill_of_the_whole_cgroup_is_a_memory_kill_also_if_the_runtime_does_not_say_so() {
        let ended = |code, reason| {
            let end = json!({"terminated": {"exitCode": code, "reason": reason}});
            read(json!({"phase": "Failed", "containerStatuses": [{"name": MAIN, "state": end}]}))
        };
        for reason in ["OOMKilled", "Error"] {
            let Diagnosis::Ended(exit, Death::Confirmed) = ended(137, reason) else { panic!() };
            assert_eq!(exit.cause, ExitCause::OutOfMemory);
            assert!(exit.message.starts_with("was killed for memory (limit 64Mi); raise --executor-memory"));
        }
        assert_eq!(ended(1, "Error"), lost("was lost: its supervisor ended with 1"));
        assert_eq!(ended(137, "ContainerStatusUnknown"), lost("was lost: its supervisor ended with 137"));
    }

    #[test]
    fn events_name_a_failed_pull_and_a_volume_on_another_node() {
        let read = |reason: &str, message: &str| {
            let event = json!({"metadata": {}, "involvedObject": {}, "reason": reason, "message": message});
            of_event(&serde_json::from_value(event).unwrap()).unwrap()
        };
        let said = r#"Failed to pull image "a:1": not found"#;
        assert_eq!(read("Failed", said), hindered(Outlook::Blocked, format!("the image a:1 cannot be pulled: {said}")));
        let said = r#"Multi-Attach error for volume "pv" Volume is already used by pod(s) r-app-1-1-0"#;
        assert!(matches!(read("FailedAttachVolume", said), Diagnosis::VolumeElsewhere(_)));
    }

    #[test]
    fn what_the_kubelet_does_is_not_the_applications_fault() {
        let failed = |reason| read(json!({"phase": "Failed", "reason": reason, "message": "Too little."}));
        assert_eq!(failed("Evicted"), lost("was lost: its pod was evicted (Evicted): Too little."));
        assert_eq!(failed("OutOfcpu"), lost("was lost: its pod was turned away by its node (OutOfcpu): Too little."));
    }

    #[test]
    fn a_pod_that_waits_for_a_volume_or_for_its_victims_stays_where_it_is() {
        let outlook = |message: &str, nominated: Option<&str>| {
            let verdict =
                json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            match read(json!({"phase": "Pending", "conditions": [verdict], "nominatedNodeName": nominated})) {
                Diagnosis::Hindered(hindrance) => hindrance.outlook,
                ended => panic!("{ended:?}"),
            }
        };
        assert_eq!(outlook("pod has unbound immediate PersistentVolumeClaims", None), Outlook::Slow);
        assert_eq!(outlook("1 Insufficient cpu", Some("node")), Outlook::Slow);
        assert_eq!(outlook("1 node(s) didn't match PersistentVolume's node affinity", None), Outlook::Misplaced);
    }
}
