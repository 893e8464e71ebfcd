//! The pod of a container. It holds nothing of the program's: the supervisor claims that with its one-time token.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};
use stokehold_protocol::{BOOTSTRAP_TOKEN, ContainerId, POD_FOLDER, Resources, Role, Spec, Volume};

use super::{Settings, requests};
use crate::cluster::{Container, Placeholder};
use crate::tokens::Tokens;

pub const MAIN: &str = "main";
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const CONTAINER_LABEL: &str = "stokehold/container";
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
const PLACEHOLDER: &str = "placeholder";

#[derive(Clone)]
pub struct PodBuilder {
    pub settings: Settings,
    pub owner: OwnerReference,
    pub tokens: Tokens,
}

impl PodBuilder {
    /// Selects every application's pod of this release.
    pub fn selector(&self) -> String {
        format!("{INSTANCE_LABEL}={},{CONTAINER_LABEL}", self.settings.release)
    }

    pub fn placeholder_selector(&self) -> String {
        format!("{INSTANCE_LABEL}={},{COMPONENT_LABEL}={PLACEHOLDER}", self.settings.release)
    }

    /// A pod with the size and the constraints of the real one, and nothing else of it.
    pub fn placeholder(&self, Placeholder { app, number, role, size, submission }: &Placeholder) -> Pod {
        let (settings, placing) = (&self.settings, submission.spec.of(*role));
        let mut selector = placing.node_selector.clone();
        selector.extend(
            submission.platform.iter().map(|own| ("kubernetes.io/arch".into(), architecture(&own.arch).into())),
        );
        let mut main = self.container(MAIN, size);
        main["command"] = json!(["stoke", "idle"]);
        let own = json!({
            "serviceAccountName": settings.account("application"),
            "automountServiceAccountToken": false,
            "priorityClassName": settings.placeholders.as_ref().map(|own| &own.priority_class_name),
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": selector,
            "tolerations": placing.tolerations,
            "containers": [main],
        });
        let labels = json!({
            "app.kubernetes.io/name": "stokehold",
            INSTANCE_LABEL: settings.release,
            COMPONENT_LABEL: PLACEHOLDER,
            "stokehold/application": app,
        });
        let name = format!("{}-{app}-awaits-{role}-{number}", settings.release);
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [self.owner]});
        let metadata = serde_json::from_value(metadata).expect("it has the shape of metadata");
        Pod { metadata, spec: Some(self.on_base(own)), status: None }
    }

    /// The container that a pod was made for, unless a manager with another store made it and ids only coincide.
    pub fn container_of(&self, pod: &Pod) -> Option<ContainerId> {
        let id = pod.labels().get(CONTAINER_LABEL)?.parse().ok()?;
        let main = pod.spec.as_ref()?.containers.iter().find(|container| container.name == MAIN)?;
        let token = main.env.as_ref()?.iter().find(|variable| variable.name == BOOTSTRAP_TOKEN)?.value.as_ref()?;
        (*token == self.tokens.bootstrap(id) && pod.name_any() == self.settings.pod_name(id)).then_some(id)
    }

    pub fn build(&self, spec: &Spec, container: &Container) -> Pod {
        let (id, role) = (container.id, container.role());
        let (mut labels, mut annotations) = (spec.of(role).labels.clone(), spec.of(role).annotations.clone());
        let own_labels = [
            ("app.kubernetes.io/name", "stokehold".to_owned()),
            (INSTANCE_LABEL, self.settings.release.clone()),
            (COMPONENT_LABEL, role.to_string()),
            ("stokehold/application", id.app.to_string()),
            (CONTAINER_LABEL, id.to_string()),
        ];
        labels.extend(own_labels.map(|(name, value)| (name.to_owned(), value)));
        if role == Role::Driver {
            // An executor can be replaced; a driver's work cannot.
            annotations.entry("cluster-autoscaler.kubernetes.io/safe-to-evict".into()).or_insert("false".into());
            annotations.entry("karpenter.sh/do-not-disrupt".into()).or_insert("true".into());
        }
        let metadata = ObjectMeta {
            name: Some(self.settings.pod_name(id)),
            labels: Some(labels),
            annotations: Some(annotations),
            owner_references: Some(vec![self.owner.clone()]),
            ..ObjectMeta::default()
        };
        Pod { metadata, spec: Some(self.on_base(self.pod_spec(spec, container))), status: None }
    }

    fn on_base(&self, own: Value) -> PodSpec {
        let mut pod_spec = self.settings.pod_spec.clone();
        pod_spec.merge_from(serde_json::from_value(own).expect("it has the shape of a PodSpec"));
        pod_spec
    }

    fn container(&self, name: &str, size: &Resources) -> Value {
        let mut limits = json!({"memory": size.memory.0.to_string()});
        for (name, count) in &size.extended {
            limits[name] = count.to_string().into();
        }
        let mut requests = limits.clone();
        requests["cpu"] = size.cpu.to_string().into();
        json!({
            "name": name,
            "image": self.settings.image,
            "imagePullPolicy": self.settings.image_pull_policy,
            "resources": {"requests": requests, "limits": limits},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }

    fn pod_spec(&self, spec: &Spec, container: &Container) -> Value {
        let (settings, placing) = (&self.settings, spec.of(container.role()));
        let own_mount = json!({"name": "stokehold", "mountPath": POD_FOLDER});
        let base = |name: &str| self.container(name, &container.resources);
        let (mut main, mut init, mut stoke) = (base(MAIN), Vec::new(), "stoke".to_owned());
        if let Some(image) = spec.image.as_ref().filter(|image| **image != settings.image) {
            stoke = format!("{POD_FOLDER}/stoke");
            (main["image"], main["imagePullPolicy"]) = (json!(image), Value::Null);
            init.push(base("supervisor"));
            init[0]["command"] = json!(["stoke", "copy-self", stoke]);
            init[0]["volumeMounts"] = json!([own_mount]);
        }
        main["command"] = json!([stoke, "supervise", container.id]);
        main["args"] = json!(["--url", settings.url, "--folder", POD_FOLDER, "--pod-ip", "$(STOKE_HOST)"]);
        let (mut env, env_from) = secret_env(spec);
        env.push(json!({"name": "STOKE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}));
        env.push(json!({"name": BOOTSTRAP_TOKEN, "value": self.tokens.bootstrap(container.id)}));
        let (mut volumes, mut mounts): (Vec<_>, Vec<_>) = spec.volumes.iter().enumerate().map(volume).unzip();
        volumes.push(json!({"name": "stokehold", "emptyDir": {}}));
        mounts.push(own_mount.clone());
        (main["env"], main["envFrom"], main["volumeMounts"]) = (env.into(), env_from.into(), mounts.into());

        // Affinity rather than `nodeName`, so that kube-scheduler checks the fit and binds the claims.
        let pin = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [container.node]}]});
        json!({
            "restartPolicy": "Never",
            "serviceAccountName": spec.service_account.clone().unwrap_or_else(|| settings.account("application")),
            "automountServiceAccountToken": spec.mount_api_token.unwrap_or(false),
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}},
            "nodeSelector": placing.node_selector,
            "tolerations": placing.tolerations,
            "initContainers": init,
            "containers": [main],
            "volumes": volumes,
        })
    }
}

/// Kubernetes' name for a CPU architecture.
fn architecture(name: &str) -> &str {
    match name {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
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

pub fn is_of_release(pod: &Pod, release: &str) -> bool {
    pod.labels().contains_key(CONTAINER_LABEL) && pod.labels().get(INSTANCE_LABEL).is_some_and(|own| own == release)
}

pub fn is_placeholder_of(pod: &Pod, release: &str) -> bool {
    let has = |label: &str, value: &str| pod.labels().get(label).is_some_and(|own| own == value);
    has(INSTANCE_LABEL, release) && has(COMPONENT_LABEL, PLACEHOLDER)
}

/// What the state machine has booked for one of its pods.
pub fn booking(pod: &PodSpec) -> Resources {
    let main = pod.containers.iter().find(|container| container.name == MAIN);
    main.and_then(|main| main.resources.as_ref()?.requests.as_ref()).map(requests::resources).unwrap_or_default()
}
