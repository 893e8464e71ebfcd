//! The pod of a container. It holds nothing of the program's: the supervisor claims that with its one-time token.

use std::collections::BTreeMap;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};
use stokehold_protocol::{
    AppId, BOOTSTRAP_TOKEN, ContainerId, Cpu, ExecutorGroup, Memory, NodeName, POD_FOLDER, Resources, Role, Spec,
    Volume,
};

use super::Settings;
use super::limit_ranges::Demands;
use super::marks::{self, BOOKED, COMPONENT, CONTAINER, INSTANCE, MAIN, PLACEHOLDER, UNPINNED};
use super::template;
use crate::tokens::Tokens;
use stokehold_manager_core::{Container, Leeway, Placeholder, Submission, Time};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Kubernetes' default time from SIGTERM to SIGKILL. A driver has it on top of `drainTimeout`.
const GRACE_SECONDS: i64 = 30;

#[derive(Clone)]
pub struct PodBuilder {
    pub settings: Settings,
    pub owner: OwnerReference,
    pub tokens: Tokens,
    /// The namespace of these pods, if it is not the manager's.
    pub team: Option<String>,
}

impl PodBuilder {
    /// Selects every application's pod of this release.
    pub fn selector(&self) -> String {
        format!("{INSTANCE}={},{CONTAINER}", self.settings.release)
    }

    pub fn placeholder_selector(&self) -> String {
        format!("{INSTANCE}={},{COMPONENT}={PLACEHOLDER}", self.settings.release)
    }

    /// A pod with the size and the constraints of the real one, and nothing else of it.
    pub fn placeholder(
        &self,
        Placeholder { app, number, role, size, submission }: &Placeholder,
        demands: &Demands,
    ) -> Pod {
        let settings = &self.settings;
        let mut main = self.container(MAIN, size, demands);
        main["command"] = json!(["stoke", "idle"]);
        let own = json!({
            "serviceAccountName": settings.account("application"),
            "automountServiceAccountToken": false,
            "priorityClassName": settings.placeholders.as_ref().map(|own| &own.priority_class_name),
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": selector_with_platform(submission, *role),
            "tolerations": submission.spec.of(*role).tolerations,
            "containers": [main],
        });
        let metadata = self.metadata(format!("{}-{app}-awaits-{role}-{number}", settings.release), PLACEHOLDER, *app);
        Pod { metadata, spec: Some(self.on_base(own, demands)), status: None }
    }

    /// The pod of a small executor with an empty spec, to be tried out and never run.
    pub fn sample(&self, demands: &Demands) -> Pod {
        let id = ContainerId { app: AppId(0), attempt: 1, index: 0 };
        let (node, size) =
            ("sample".parse().expect("it is a valid name"), Resources::new(Cpu(1), Memory::mebibytes(4)));
        let container = Container::new(id, node, size, Some(ExecutorGroup::default()), Time(0));
        self.build(&Submission::default(), &container, demands)
    }

    fn metadata(&self, name: String, component: &str, app: AppId) -> ObjectMeta {
        let mut labels = self.settings.pod_labels.clone();
        let (release, app) = (self.settings.release.as_str(), app.to_string());
        let own = [
            ("app.kubernetes.io/name", "stokehold"),
            (INSTANCE, release),
            (COMPONENT, component),
            ("stokehold/application", &app),
        ];
        labels.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let owner_references = Some(vec![self.owner.clone()]);
        ObjectMeta { name: Some(name), labels: Some(labels), owner_references, ..ObjectMeta::default() }
    }

    /// The container that a pod was made for, unless a manager with another store made it and ids only coincide.
    pub fn container_of(&self, pod: &Pod) -> Option<ContainerId> {
        let id = pod.labels().get(CONTAINER)?.parse().ok()?;
        let main = pod.spec.as_ref()?.containers.iter().find(|container| container.name == marks::main_name(pod))?;
        let token = main.env.as_ref()?.iter().find(|variable| variable.name == BOOTSTRAP_TOKEN)?.value.as_ref()?;
        let name = pod.annotations().get(marks::NAME).cloned().unwrap_or_else(|| self.settings.pod_name(id));
        (*token == self.tokens.bootstrap(id) && pod.name_any() == name).then_some(id)
    }

    pub fn build(&self, submission: &Submission, container: &Container, demands: &Demands) -> Pod {
        let (id, role, stated) = (container.id, container.role(), submission.spec.of(container.role()));
        let name = submission.pod_name(&self.settings.release, id, role);
        let mut metadata = self.metadata(name.clone(), role.as_str(), id.app);
        // A spec cannot hold the labels by which the manager knows its pods.
        metadata
            .labels
            .get_or_insert_default()
            .extend(stated.labels.clone().into_iter().chain([(CONTAINER.into(), id.to_string())]));
        let mut annotations = BTreeMap::from([(DEFAULT_CONTAINER.to_owned(), MAIN.to_owned())]);
        let mut own = self.pod_spec(&submission.spec, container, demands);
        if role == Role::Driver {
            // An executor can be replaced; a driver's work cannot.
            annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "false".into());
            annotations.insert("karpenter.sh/do-not-disrupt".into(), "true".into());
            let to_stop = self.settings.pod_spec.termination_grace_period_seconds.unwrap_or(GRACE_SECONDS);
            own["terminationGracePeriodSeconds"] = (self.settings.drain_timeout.0.as_secs() as i64 + to_stop).into();
        }
        annotations.extend(stated.annotations.clone());
        // The manager goes by these, so a spec has no say in them.
        annotations.retain(|name, _| {
            ![marks::MAIN_CONTAINER, marks::NAME, marks::KEPT_FOR, marks::CA].contains(&name.as_str())
        });
        annotations.extend(self.own_ca().map(|root| (marks::CA.to_owned(), root)));
        if name != self.settings.pod_name(id) {
            annotations.insert(marks::NAME.into(), name);
            annotations
                .extend(submission.origin.object.as_ref().map(|it| (marks::KEPT_FOR.to_owned(), it.uid.clone())));
            own["containers"][0]["args"]
                .as_array_mut()
                .into_iter()
                .for_each(|args| args.push("--mirror-outcome".into()));
        }
        annotations.insert(BOOKED.into(), json!(container.resources).to_string());
        if container.leeway != Leeway::None || self.settings.namespace_only {
            annotations.insert(UNPINNED.into(), "true".into());
            own["nodeSelector"] = json!(selector_with_platform(submission, role));
        }
        own["affinity"] = json!(self.node_affinity(container).map(|affinity| json!({"nodeAffinity": affinity})));
        let mut spec = self.on_base(own, demands);
        if let Some(pods) = &submission.pods {
            let main = template::apply(&mut spec, pods.of(role), demands);
            annotations.extend([marks::MAIN_CONTAINER, DEFAULT_CONTAINER].map(|key| (key.to_owned(), main.clone())));
            metadata.labels.get_or_insert_default().insert("spark-app-selector".into(), id.app.to_string());
        }
        metadata.annotations = Some(annotations);
        Pod { metadata, spec: Some(spec), status: None }
    }

    /// A pod cannot mount a Secret of another namespace, so a team's pod carries the root itself.
    fn own_ca(&self) -> Option<String> {
        std::fs::read_to_string(self.team.as_ref().and(self.settings.ca_file.as_ref())?).ok()
    }

    /// Affinity rather than `nodeName`, so that kube-scheduler checks the fit and binds the claims.
    fn node_affinity(&self, container: &Container) -> Option<Value> {
        // A rule on a field takes one value. A term's rules must all hold, and one of the terms must.
        let rule =
            |operator: &str, node: &NodeName| json!({"key": "metadata.name", "operator": operator, "values": [node]});
        let only = |node: &NodeName| json!({"matchFields": [rule("In", node)]});
        let terms: Vec<_> = match &container.leeway {
            Leeway::OneOf(nodes) => nodes.iter().map(only).collect(),
            _ if self.settings.namespace_only => return None,
            Leeway::None => vec![only(&container.node)],
            Leeway::AnyBut(nodes) if nodes.is_empty() => Vec::new(),
            Leeway::AnyBut(nodes) => {
                vec![json!({"matchFields": Vec::from_iter(nodes.iter().map(|node| rule("NotIn", node)))})]
            }
        };
        let preferred = matches!(container.leeway, Leeway::AnyBut(_))
            .then(|| [json!({"weight": 100, "preference": only(&container.node)})]);
        Some(json!({
            "requiredDuringSchedulingIgnoredDuringExecution": (!terms.is_empty()).then(|| json!({"nodeSelectorTerms": terms})),
            "preferredDuringSchedulingIgnoredDuringExecution": preferred,
        }))
    }

    fn on_base(&self, own: Value, demands: &Demands) -> PodSpec {
        let mut pod_spec = self.settings.pod_spec.clone();
        pod_spec.merge_from(serde_json::from_value(own).expect("it has the shape of a PodSpec"));
        let containers = pod_spec.containers.iter_mut().chain(pod_spec.init_containers.iter_mut().flatten());
        containers.for_each(|container| demands.limit_cpu(container));
        pod_spec
    }

    fn container(&self, name: &str, size: &Resources, demands: &Demands) -> Value {
        json!({
            "name": name,
            "image": self.settings.image,
            "imagePullPolicy": self.settings.image_pull_policy,
            "resources": demands.resources(size),
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    fn pod_spec(&self, spec: &Spec, container: &Container, demands: &Demands) -> Value {
        let (settings, placing) = (&self.settings, spec.of(container.role()));
        let own_mount = json!({"name": "stokehold", "mountPath": POD_FOLDER});
        let base = |name: &str| self.container(name, &container.program_size(), demands);
        let (mut main, mut init, mut stoke) = (base(MAIN), Vec::new(), "stoke".to_owned());
        if let Some(image) = spec.image.as_ref().filter(|image| **image != settings.image) {
            stoke = format!("{POD_FOLDER}/stoke");
            (main["image"], main["imagePullPolicy"]) = (json!(image), Value::Null);
            init.push(base("supervisor"));
            init[0]["command"] = json!(["stoke", "copy-self", stoke]);
            init[0]["volumeMounts"] = json!([own_mount]);
        }
        main["command"] = json!([stoke, "supervise", container.id]);
        main["args"] = json!([
            "--url",
            settings.url,
            "--folder",
            POD_FOLDER,
            "--pod-ip",
            "$(STOKE_HOST)",
            "--pod-node",
            "$(STOKE_NODE)",
            "--drain-timeout",
            settings.drain_timeout,
        ]);
        let (mut env, env_from) = secret_env(spec);
        env.push(json!({"name": "STOKE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}));
        env.push(json!({"name": "STOKE_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}));
        env.push(json!({"name": BOOTSTRAP_TOKEN, "value": self.tokens.bootstrap(container.id)}));
        let (mut volumes, mut mounts): (Vec<_>, Vec<_>) = spec.volumes.iter().enumerate().map(volume).unzip();
        volumes.push(json!({"name": "stokehold", "emptyDir": {}}));
        mounts.push(own_mount.clone());
        if let Some(secret) = &settings.tls_secret {
            let (folder, items) = (format!("{POD_FOLDER}/ca"), json!([{"key": "ca.crt", "path": "ca.crt"}]));
            let carried =
                json!({"path": "ca.crt", "fieldRef": {"fieldPath": format!("metadata.annotations['{}']", marks::CA)}});
            volumes.push(match self.team {
                Some(_) => json!({"name": "stokehold-ca", "downwardAPI": {"items": [carried]}}),
                None => json!({"name": "stokehold-ca", "secret": {"secretName": secret, "items": items}}),
            });
            mounts.push(json!({"name": "stokehold-ca", "mountPath": folder, "readOnly": true}));
            // It takes the place of the image's roots, so their usual folders follow.
            env.push(json!({"name": "SSL_CERT_DIR", "value": format!("{folder}:/etc/ssl/certs:/etc/pki/tls/certs")}));
            env.push(json!({"name": "STOKE_CA_FILE", "value": format!("{folder}/ca.crt")}));
        }
        (main["env"], main["envFrom"], main["volumeMounts"]) = (env.into(), env_from.into(), mounts.into());

        json!({
            "restartPolicy": "Never",
            "serviceAccountName": spec.service_account.clone().unwrap_or_else(|| settings.account("application")),
            "automountServiceAccountToken": spec.mount_api_token.unwrap_or(false),
            "nodeSelector": placing.node_selector,
            "tolerations": placing.tolerations,
            "initContainers": init,
            "containers": [main],
            "volumes": volumes,
        })
    }
}

/// For a pod whose node the manager does not choose.
fn selector_with_platform(submission: &Submission, role: Role) -> BTreeMap<String, String> {
    let mut selector = submission.spec.of(role).node_selector.clone();
    selector.insert("kubernetes.io/os".into(), "linux".into());
    if let Some(platform) = &submission.platform {
        let architecture = match platform.arch.as_str() {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        selector.insert("kubernetes.io/arch".into(), architecture.into());
    }
    selector
}

/// Single variables, and whole Secrets.
fn secret_env(spec: &Spec) -> (Vec<Value>, Vec<Value>) {
    let (mut single, mut whole) = (Vec::new(), Vec::new());
    for entry in &spec.secret_env {
        match &entry.key {
            Some(key) => single.push(json!({
                "name": entry.name.as_ref().unwrap_or(key),
                "valueFrom": {"secretKeyRef": {"name": entry.secret, "key": key}},
            })),
            None => whole.push(json!({"secretRef": {"name": entry.secret}})),
        }
    }
    (single, whole)
}

/// A volume and its mount.
fn volume((at, volume): (usize, &Volume)) -> (Value, Value) {
    let name = format!("volume-{at}");
    let source = json!({
        "name": name,
        "persistentVolumeClaim": volume.claim.as_ref().map(|claim| json!({"claimName": claim})),
        "secret": volume.secret.as_ref().map(|secret| json!({"secretName": secret})),
        "configMap": volume.config_map.as_ref().map(|name| json!({"name": name})),
    });
    let Volume { mount_path, sub_path, read_only, .. } = volume;
    (source, json!({"name": name, "mountPath": mount_path, "subPath": sub_path, "readOnly": read_only}))
}
