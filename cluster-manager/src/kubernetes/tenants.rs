//! Each node's condition, and the room that other tenants hold there.

use std::collections::{HashMap, HashSet};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use stokehold_protocol::{NodeName, Resources, TaintEffect};

use super::requests::{self, Side};
use super::watch::{BATCH, Change, changes, key};
use super::{Settings, marks};
use crate::control::{Command, Control, Stopped};
use stokehold_manager_core::{Taint, Tenancy};

/// Keeps the state machine told, from the moment when both nodes and pods have been listed.
pub async fn follow(client: Client, settings: &Settings, control: Control) -> Result<(), Stopped> {
    enum News {
        Node(Box<Change<Node>>),
        Pod(Box<Change<Pod>>),
    }
    let unfinished = Config::default().fields("status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=");
    let nodes = changes(Api::all(client.clone()), Config::default()).map(Box::new).map(News::Node);
    let pods = changes(Api::all(client.clone()), unfinished).map(Box::new).map(News::Pod);
    let mut batches = futures_util::stream::select(nodes, pods).ready_chunks(BATCH);
    let namespaces =
        settings.teams().map(|(team, _)| team.clone()).chain([client.default_namespace().to_owned()]).collect();
    let mut tenants = Tenants { namespaces, release: settings.release.clone(), ..Tenants::default() };
    while let Some(batch) = batches.next().await {
        for news in batch {
            match news {
                News::Node(change) => tenants.node_changed(*change),
                News::Pod(change) => tenants.pod_changed(*change),
            }
        }
        if tenants.nodes_listed && tenants.pods_listed && (tenants.nodes_removed || !tenants.changed.is_empty()) {
            let (changed, remaining) = tenants.take_news();
            control.insist(Command::ObserveNodes(changed, remaining)).await?;
        }
    }
    Ok(())
}

/// What a pod takes on its node, beyond what the state machine has booked for it.
#[derive(Clone, PartialEq)]
struct Share {
    size: Resources,
    slots: u32,
}

#[derive(Default)]
struct Tenants {
    /// Those where the release has pods.
    namespaces: HashSet<String>,
    release: String,
    /// Each node's key, and the node as if it were empty.
    nodes: HashMap<NodeName, (String, Tenancy)>,
    pods: HashMap<NodeName, HashMap<String, Share>>,
    changed: HashSet<NodeName>,
    nodes_removed: bool,
    nodes_listed: bool,
    pods_listed: bool,
}

impl Tenants {
    fn node_changed(&mut self, change: Change<Node>) {
        match change {
            Change::Exists(node) => {
                let Ok(name) = node.name_any().parse::<NodeName>() else { return };
                let described = (key(&node), describe(node));
                if self.nodes.insert(name.clone(), described.clone()) != Some(described) {
                    self.changed.insert(name);
                }
                return;
            }
            Change::Deleted(node) => self.nodes.retain(|name, _| name.as_str() != node.name_any()),
            Change::Listed(keys) => {
                self.nodes.retain(|_, (key, _)| keys.contains(key));
                self.nodes_listed = true;
            }
            Change::Forbidden => return,
        }
        self.nodes_removed = true;
    }

    fn pod_changed(&mut self, change: Change<Pod>) {
        let (pod, exists) = match change {
            Change::Exists(pod) => (pod, true),
            Change::Deleted(pod) => (pod, false),
            Change::Forbidden => return,
            Change::Listed(keys) => {
                self.pods.values_mut().for_each(|pods| pods.retain(|key, _| keys.contains(key)));
                self.changed.extend(self.nodes.keys().cloned());
                self.pods_listed = true;
                return;
            }
        };
        let Some(spec) = &pod.spec else { return };
        let Some(node) = spec.node_name.as_ref().and_then(|name| name.parse::<NodeName>().ok()) else { return };
        let is_here = pod.namespace().is_some_and(|namespace| self.namespaces.contains(&namespace));
        if is_here && marks::is_component_of(&pod, marks::PLACEHOLDER, &self.release) {
            return;
        }
        let is_own = is_here && marks::is_container_of(&pod, &self.release);
        // Admission can add more to our own pods than was foreseen.
        let booked = if is_own { marks::booking(&pod) } else { Resources::default() };
        let size = requests::resources(&requests::of_pod(spec, Side::Requests)) - booked;
        let share = Share { size, slots: (!is_own).into() };
        let share = Some(share).filter(|share| exists && (share.slots > 0 || share.size != Resources::default()));
        let pods = self.pods.entry(node.clone()).or_default();
        let before = match share.clone() {
            Some(share) => pods.insert(key(&pod), share),
            None => pods.remove(&key(&pod)),
        };
        if before != share {
            self.changed.insert(node);
        }
    }

    /// The nodes that changed, and the names of all nodes if any has gone.
    fn take_news(&mut self) -> (Vec<(NodeName, Tenancy)>, Option<HashSet<NodeName>>) {
        let changed = self.changed.drain().filter_map(|name| {
            let mut tenancy = self.nodes.get(&name)?.1.clone();
            for share in self.pods.get(&name).into_iter().flat_map(HashMap::values) {
                tenancy.others += &share.size;
                tenancy.pod_slots = tenancy.pod_slots.saturating_sub(share.slots);
            }
            Some((name, tenancy))
        });
        let changed = changed.collect();
        let remaining = std::mem::take(&mut self.nodes_removed).then(|| {
            self.pods.retain(|_, pods| !pods.is_empty());
            self.nodes.keys().cloned().collect()
        });
        (changed, remaining)
    }
}

fn describe(node: Node) -> Tenancy {
    let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let allocatable = requests::amounts(status.allocatable.as_ref());
    let taints = spec.taints.into_iter().flatten().filter_map(|taint| {
        let effect = match taint.effect.as_str() {
            "NoSchedule" => TaintEffect::NoSchedule,
            "NoExecute" => TaintEffect::NoExecute,
            _ => return None,
        };
        Some(Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect })
    });
    Tenancy {
        allocatable: requests::resources(&allocatable),
        others: Resources::default(),
        pod_slots: allocatable.get("pods").map_or(0, |pods| *pods as u32),
        ready: status.conditions.iter().flatten().any(|c| c.type_ == "Ready" && c.status == "True"),
        cordoned: spec.unschedulable == Some(true),
        labels: node.metadata.labels.unwrap_or_default(),
        taints: taints.collect(),
    }
}
