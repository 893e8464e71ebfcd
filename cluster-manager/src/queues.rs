//! Each queue's settings.

use serde::Deserialize;
use stokehold_protocol::{Spec, SpecError};

/// What a queue's applications may name on Kubernetes. Whoever can mount a Secret can read it, so it is nothing by
/// default.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct QueueConfig {
    pub secrets: Vec<String>,
    pub claims: Vec<String>,
    pub service_accounts: Vec<String>,
}

impl QueueConfig {
    pub fn permits(&self, queue: &str, spec: &Spec) -> Result<(), SpecError> {
        let check = |field: String, name: Option<&String>, list: &str, allowed: &[String]| match name {
            Some(name) if !allowed.contains(name) => {
                Err(SpecError::new(field, format!("{name:?} is not among the {list} that queue {queue} may use")))
            }
            _ => Ok(()),
        };
        for (at, volume) in spec.volumes.iter().enumerate() {
            check(format!("volumes[{at}].secret"), volume.secret.as_ref(), "secrets", &self.secrets)?;
            check(format!("volumes[{at}].claim"), volume.claim.as_ref(), "claims", &self.claims)?;
        }
        for (at, entry) in spec.secret_env.iter().enumerate() {
            check(format!("secretEnv[{at}].secret"), Some(&entry.secret), "secrets", &self.secrets)?;
        }
        check("serviceAccount".into(), spec.service_account.as_ref(), "serviceAccounts", &self.service_accounts)
    }
}
