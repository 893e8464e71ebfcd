//! Laying an application's own PodSpec over the pod that the manager has built.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm, PodSpec};
use serde_json::Value;

use super::limit_ranges::Demands;
use super::marks::MAIN;

/// The template's first container is the program's, and gives that its name, which is returned.
pub fn apply(pod: &mut PodSpec, template: &Value, demands: &Demands) -> String {
    let mut template: PodSpec = serde_json::from_value(template.clone()).unwrap_or_default();
    let (Some(stated), Some(main)) =
        (template.containers.first_mut(), pod.containers.iter_mut().find(|it| it.name == MAIN))
    else {
        return MAIN.to_owned();
    };
    main.name.clone_from(&stated.name);
    let name = stated.name.clone();
    // These lists would be replaced as a whole.
    stated.env_from = Some(main.env_from.take().into_iter().chain(stated.env_from.take()).flatten().collect());
    let (own, theirs) =
        (required_nodes(pod).and_then(Option::take), required_nodes(&mut template).and_then(Option::take));
    pod.merge_from(template);
    if let Some(required) = own.into_iter().chain(theirs).reduce(both) {
        let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution = Some(required);
    }
    pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()).for_each(|it| demands.limit_cpu(it));
    name
}

fn required_nodes(pod: &mut PodSpec) -> Option<&mut Option<NodeSelector>> {
    Some(&mut pod.affinity.as_mut()?.node_affinity.as_mut()?.required_during_scheduling_ignored_during_execution)
}

/// A selector holds if any of its terms does, so each term of one is joined with each of the other.
fn both(one: NodeSelector, other: NodeSelector) -> NodeSelector {
    let join = |one: &NodeSelectorTerm, other: &NodeSelectorTerm| NodeSelectorTerm {
        match_expressions: Some(
            one.match_expressions.iter().chain(&other.match_expressions).flatten().cloned().collect(),
        ),
        match_fields: Some(one.match_fields.iter().chain(&other.match_fields).flatten().cloned().collect()),
    };
    let terms =
        one.node_selector_terms.iter().flat_map(|one| other.node_selector_terms.iter().map(|other| join(one, other)));
    NodeSelector { node_selector_terms: terms.collect() }
}
