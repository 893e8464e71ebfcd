//! What a queue lets its applications' pods name and do.

use serde_json::Value;
use stokehold_manager_core::{PodTemplates, QueueConfig};
use stokehold_protocol::{Role, Spec, SpecError};

use crate::config::Config;

/// The kinds of volume that reach nothing but the pod's own namespace.
const CONFINED_VOLUMES: [&str; 7] =
    ["configMap", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected", "secret"];

#[derive(Clone, Copy)]
enum Named {
    Secret,
    Claim,
    ServiceAccount,
    ConfigMap,
}

pub struct Leave<'a> {
    name: &'a str,
    queue: &'a QueueConfig,
    /// Absent off Kubernetes.
    release: Option<&'a str>,
    /// Where the queue's pods run, if not beside the manager.
    pub namespace: Option<String>,
    /// Whether what the queue has no list of is open, because the namespace is the submitter's own.
    is_at_home: bool,
}

impl<'a> Leave<'a> {
    pub fn new(config: &'a Config, name: &'a str, queue: &'a QueueConfig, is_object: bool) -> Self {
        let namespace = config.kubernetes.as_ref().and_then(|settings| settings.team_of(name));
        let release = config.kubernetes.as_ref().map(|settings| settings.release.as_str());
        Self { name, queue, release, is_at_home: is_object && namespace.is_some(), namespace }
    }

    pub fn check(&self, spec: &Spec, pods: Option<&PodTemplates>) -> Result<(), SpecError> {
        if self.release.is_none() {
            let used =
                [("volumes", spec.volumes.len()), ("secretEnv", spec.secret_env.len())].into_iter().find(|it| it.1 > 0);
            return used.map_or(Ok(()), |it| {
                Err(SpecError::new(it.0, "needs Kubernetes, and this manager runs plain processes"))
            });
        }
        let check = |field: String, kind, name: Option<&str>| {
            self.may_name(kind, name).map_err(|why| SpecError::new(field, why))
        };
        for (at, volume) in spec.volumes.iter().enumerate() {
            check(format!("volumes[{at}].configMap"), Named::ConfigMap, volume.config_map.as_deref())?;
            check(format!("volumes[{at}].secret"), Named::Secret, volume.secret.as_deref())?;
            check(format!("volumes[{at}].claim"), Named::Claim, volume.claim.as_deref())?;
        }
        for (at, entry) in spec.secret_env.iter().enumerate() {
            check(format!("secretEnv[{at}].secret"), Named::Secret, Some(&entry.secret))?;
        }
        check("serviceAccount".into(), Named::ServiceAccount, spec.service_account.as_deref())?;
        let mut templates = pods.iter().flat_map(|pods| Role::ALL.iter().map(|role| (role, pods.of(*role))));
        templates.try_for_each(|(role, pod)| self.check_part("", pod).map_err(|why| SpecError::new(role.as_str(), why)))
    }

    fn may_name(&self, kind: Named, name: Option<&str>) -> Result<(), String> {
        let Some(name) = name else { return Ok(()) };
        let (list, allowed) = match kind {
            Named::Secret => ("secrets", &self.queue.secrets),
            Named::Claim => ("claims", &self.queue.claims),
            Named::ServiceAccount => ("serviceAccounts", &self.queue.service_accounts),
            Named::ConfigMap if Some(name) == self.release => return Err("holds the manager's own settings".into()),
            Named::ConfigMap => return Ok(()),
        };
        if allowed.iter().any(|own| own == name) || allowed.is_empty() && self.is_at_home {
            return Ok(());
        }
        Err(format!("{name:?} is not among the {list} that queue {} may use", self.name))
    }

    /// Goes through all of a PodSpec, since sidecars and projected volumes name the same things in further places.
    fn check_part(&self, key: &str, part: &Value) -> Result<(), String> {
        let fields = match part {
            Value::Array(items) => return items.iter().try_for_each(|item| self.check_part(key, item)),
            Value::Object(fields) => fields,
            _ => return self.check_value(key, part),
        };
        let named =
            |kind, field: &str| self.may_name(kind, part[field].as_str()).map_err(|why| format!("{key}: {why}"));
        match key {
            "secret" => named(Named::Secret, "secretName").and(named(Named::Secret, "name"))?,
            "secretRef" | "secretKeyRef" | "imagePullSecrets" | "nodePublishSecretRef" => named(Named::Secret, "name")?,
            "azureFile" => named(Named::Secret, "secretName")?,
            "configMap" | "configMapRef" | "configMapKeyRef" => named(Named::ConfigMap, "name")?,
            "persistentVolumeClaim" => named(Named::Claim, "claimName")?,
            // A new claim can be a copy of another.
            "dataSource" | "dataSourceRef" => named(Named::Claim, "name")?,
            "volumes" => {
                let reaching =
                    fields.keys().filter(|kind| *kind != "name" && !CONFINED_VOLUMES.contains(&kind.as_str()));
                reaching
                    .into_iter()
                    .try_for_each(|kind| self.may_reach_host(&format!("the {kind} volume {}", part["name"])))?;
            }
            _ => {}
        }
        fields.iter().try_for_each(|(key, part)| self.check_part(key, part))
    }

    fn check_value(&self, key: &str, value: &Value) -> Result<(), String> {
        match key {
            "serviceAccountName" => {
                self.may_name(Named::ServiceAccount, value.as_str()).map_err(|why| format!("serviceAccount: {why}"))
            }
            "hostNetwork" | "hostPID" | "hostIPC" | "privileged" if *value == true => self.may_reach_host(key),
            "hostPort" if *value != 0 => self.may_reach_host(key),
            "add" if *value != "NET_BIND_SERVICE" => self.may_reach_host(&format!("the capability {value}")),
            _ => Ok(()),
        }
    }

    fn may_reach_host(&self, what: &str) -> Result<(), String> {
        if self.queue.host_access {
            Ok(())
        } else {
            Err(format!("{what} needs hostAccess, which queue {} lacks", self.name))
        }
    }
}
