//! The pod of a container. It holds nothing of the program's: the supervisor claims that with its one-time token.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};
use stokehold_protocol::{BOOTSTRAP_TOKEN, ContainerId, POD_FOLDER, Resources, Role, Spec, Volume};

use super::{Settings, requests};
use crate::cluster::Container;
use crate::tokens::Tokens;

pub const MAIN: &str = "main";
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
const CONTAINER_LABEL: &str = "stokehold/container";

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
            ("app.kubernetes.io/component", role.to_string()),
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
        let mut pod_spec = self.settings.pod_spec.clone();
        let own = serde_json::from_value(self.pod_spec(spec, container)).expect("it has the shape of a PodSpec");
        pod_spec.merge_from(own);
        Pod { metadata, spec: Some(pod_spec), status: None }
    }

    fn pod_spec(&self, spec: &Spec, container: &Container) -> Value {
        let (settings, placing) = (&self.settings, spec.of(container.role()));
        let (cpu, memory) = (container.resources.cpu.to_string(), container.resources.memory.0.to_string());
        let own_mount = json!({"name": "stokehold", "mountPath": POD_FOLDER});
        let base = |name: &str| {
            json!({
                "name": name,
                "image": settings.image,
                "imagePullPolicy": settings.image_pull_policy,
                "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "volumeMounts": [own_mount],
            })
        };

        let (mut main, mut init, mut stoke) = (base(MAIN), Vec::new(), "stoke".to_owned());
        if let Some(image) = spec.image.as_ref().filter(|image| **image != settings.image) {
            stoke = format!("{POD_FOLDER}/stoke");
            (main["image"], main["imagePullPolicy"]) = (json!(image), Value::Null);
            init.push(base("supervisor"));
            init[0]["command"] = json!(["stoke", "copy-self", stoke]);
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

/// What the state machine has booked for one of its pods.
pub fn booking(pod: &PodSpec) -> Resources {
    let main = pod.containers.iter().find(|container| container.name == MAIN);
    main.and_then(|main| main.resources.as_ref()?.requests.as_ref()).map(requests::resources).unwrap_or_default()
}
