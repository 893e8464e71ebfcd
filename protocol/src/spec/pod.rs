//! The parts of a spec that shape an application's pods.

use serde::{Deserialize, Serialize};

use super::{Spec, SpecError, require};

/// Where Stokehold keeps its own files in every pod.
pub const POD_FOLDER: &str = "/stokehold";

/// A claim, a Secret or a ConfigMap, mounted in every container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Volume {
    pub mount_path: String,
    pub claim: Option<String>,
    pub secret: Option<String>,
    pub config_map: Option<String>,
    /// A folder or file of the volume to mount, in place of all of it.
    pub sub_path: Option<String>,
    pub read_only: Option<bool>,
}

/// Variables from a Secret: all its keys, or one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SecretEnv {
    pub secret: String,
    pub key: Option<String>,
    /// The variable's name, if it is not the key's.
    pub name: Option<String>,
}

/// Lets a pod onto tainted nodes, exactly as in Kubernetes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    /// Empty, with the operator `Exists`, for every key.
    pub key: String,
    pub operator: TolerationOperator,
    pub value: String,
    /// Every effect by default.
    pub effect: Option<TaintEffect>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Spec {
    /// With one of these labels a pod could pass for the manager's, and be sent its requests.
    pub fn reserves_label(label: &str) -> bool {
        match label.split_once('/') {
            Some(("app.kubernetes.io", name)) => ["name", "instance", "component"].contains(&name),
            prefixed => prefixed.is_some_and(|(prefix, _)| prefix == "stokehold"),
        }
    }

    pub(crate) fn validate_pods(&self) -> Result<(), SpecError> {
        for (at, volume) in self.volumes.iter().enumerate() {
            let sources = [&volume.claim, &volume.secret, &volume.config_map].into_iter().flatten().count();
            require(sources == 1, &format!("volumes[{at}]"), "needs exactly one of claim, secret and configMap")?;
            let path = std::path::Path::new(&volume.mount_path);
            let problem = format!("must be an absolute path outside {POD_FOLDER}");
            require(
                path.is_absolute() && !path.starts_with(POD_FOLDER),
                &format!("volumes[{at}].mountPath"),
                &problem,
            )?;
        }
        for (at, entry) in self.secret_env.iter().enumerate() {
            require(entry.name.is_none() || entry.key.is_some(), &format!("secretEnv[{at}].name"), "needs a key")?;
        }
        for (role, container) in [("driver", &self.driver), ("executor", &self.executor)] {
            if let Some(label) = container.labels.keys().find(|label| Self::reserves_label(label)) {
                return Err(SpecError::new(format!("{role}.labels"), format!("{label} is set by Stokehold")));
            }
        }
        Ok(())
    }
}
