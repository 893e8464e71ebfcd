//! Asks Kubernetes whether the manager may do all that it needs to, so that a missing right is named and not guessed
//! at.

use std::time::Duration;

use futures_util::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

use super::{CallError, Settings, call};
use crate::control::{Command, Control};
use stokehold_manager_core::MissingRights;

const CHECK_EVERY: Duration = Duration::from_secs(30);
const WHILE_MISSING: Duration = Duration::from_secs(3);

struct Right {
    verbs: &'static [&'static str],
    group: &'static str,
    resource: &'static str,
    is_cluster_wide: bool,
    /// Whether no application can run without it.
    is_vital: bool,
}

const fn in_namespace(verbs: &'static [&'static str], resource: &'static str, is_vital: bool) -> Right {
    Right { verbs, group: "", resource, is_cluster_wide: false, is_vital }
}

const fn in_cluster(verbs: &'static [&'static str], group: &'static str, resource: &'static str) -> Right {
    Right { verbs, group, resource, is_cluster_wide: true, is_vital: true }
}

const READ: &[&str] = &["list", "watch"];
const NEEDED: &[Right] = &[
    in_namespace(&["create", "delete", "list", "watch"], "pods", true),
    in_namespace(READ, "events", false),
    in_namespace(READ, "resourcequotas", false),
    in_namespace(READ, "limitranges", false),
    Right { group: "apps", ..in_namespace(READ, "daemonsets", false) },
    Right { group: "batch", ..in_namespace(READ, "jobs", false) },
    in_cluster(READ, "", "nodes"),
    in_cluster(READ, "", "pods"),
    in_cluster(&["create"], "authentication.k8s.io", "tokenreviews"),
];

/// Keeps the log and the state machine told, for ever.
pub async fn follow(client: Client, settings: Settings, control: Control) -> ! {
    let mut known = None;
    loop {
        match missing(&client, &settings).await {
            Ok(missing) if missing != known => {
                match &missing {
                    Some(missing) => tracing::error!("{}", missing.message),
                    None => tracing::info!("the manager has all the rights that it needs"),
                }
                known.clone_from(&missing);
                control.tell(Command::ObserveRights(missing));
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("cannot check the manager's rights: {error}"),
        }
        tokio::time::sleep(if known.is_some() { WHILE_MISSING } else { CHECK_EVERY }).await;
    }
}

async fn missing(client: &Client, settings: &Settings) -> Result<Option<MissingRights>, CallError> {
    let (mut phrases, mut are_vital, mut needs_cluster) = (Vec::new(), false, false);
    for right in NEEDED.iter().filter(|right| !right.is_cluster_wide || !settings.namespace_only) {
        let allowed = try_join_all(right.verbs.iter().map(|verb| is_allowed(client, right, verb))).await?;
        let denied: Vec<_> =
            right.verbs.iter().zip(allowed).filter(|(_, allowed)| !allowed).map(|(verb, _)| *verb).collect();
        if !denied.is_empty() {
            let place = if right.is_cluster_wide { "the cluster" } else { "its namespace" };
            phrases.push(format!("{} {} in {place}", denied.join(" or "), right.resource));
            (are_vital, needs_cluster) = (are_vital || right.is_vital, needs_cluster || right.is_cluster_wide);
        }
    }
    let remedy = if needs_cluster { "grant that, or install the chart with namespaceOnly=true" } else { "grant that" };
    let message =
        format!("the service account {} may not {}; {remedy}", settings.account("manager"), phrases.join(", nor "));
    Ok((!phrases.is_empty()).then_some(MissingRights { message, are_vital }))
}

async fn is_allowed(client: &Client, right: &Right, verb: &str) -> Result<bool, CallError> {
    let asked = ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(right.group.to_owned()),
        resource: Some(right.resource.to_owned()),
        namespace: (!right.is_cluster_wide).then(|| client.default_namespace().to_owned()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(asked), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let review = call(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
