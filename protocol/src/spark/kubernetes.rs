//! The `spark.kubernetes.*` settings that have a field in the spec.

use std::collections::BTreeMap;

use super::fault;
use crate::{SecretEnv, Spec, SpecError, Volume};

/// Takes the settings that it translates out of `conf`. The adapter warns of those that are left,
/// except for `memoryOverheadFactor`, by which it sizes executors.
pub(super) fn adopt(spec: &mut Spec) -> Result<(), SpecError> {
    let mut shared = Shared::default();
    for (name, value) in std::mem::take(&mut spec.conf) {
        let translated = match name.strip_prefix("spark.kubernetes.") {
            Some(key) => translate(spec, &mut shared, key, value.trim()).map_err(|problem| fault(&name, problem))?,
            None => false,
        };
        if !translated {
            spec.conf.insert(name, value);
        }
    }
    spec.image = spec.image.take().or(shared.role_image).or(shared.image);
    spec.service_account = spec.service_account.take().or(shared.service_account);
    Ok(())
}

/// What Spark sets for each role, and a spec for all its pods.
#[derive(Default)]
struct Shared {
    image: Option<String>,
    role_image: Option<String>,
    service_account: Option<String>,
}

fn translate(spec: &mut Spec, shared: &mut Shared, key: &str, value: &str) -> Result<bool, String> {
    let (scope, rest) = key.split_once('.').unwrap_or((key, ""));
    match (scope, rest) {
        ("container", "image") => shared.image = Some(value.to_owned()),
        ("driver" | "executor", "container.image") => agree(&mut shared.role_image, value)?,
        ("authenticate", "driver.serviceAccountName" | "executor.serviceAccountName") => {
            agree(&mut shared.service_account, value)?;
        }
        ("driverEnv", name) => drop(spec.env.entry(name.to_owned()).or_insert(value.into())),
        ("node", _) if let Some(label) = rest.strip_prefix("selector.") => {
            fill(&mut spec.driver.node_selector, label, value);
            fill(&mut spec.executor.node_selector, label, value);
        }
        ("driver" | "executor", _) => return translate_for_role(spec, scope, rest, value),
        _ => return Ok(false),
    }
    Ok(true)
}

fn translate_for_role(spec: &mut Spec, role: &str, key: &str, value: &str) -> Result<bool, String> {
    let container = if role == "driver" { &mut spec.driver } else { &mut spec.executor };
    match key.split_once('.').unwrap_or((key, "")) {
        ("request", "cores") => {
            container.cpu = container.cpu.or(Some(value.parse().map_err(|error| format!("{error}"))?));
        }
        ("node", rest) if let Some(label) = rest.strip_prefix("selector.") => {
            fill(&mut container.node_selector, label, value);
        }
        ("label", name) => fill(&mut container.labels, name, value),
        ("annotation", name) => fill(&mut container.annotations, name, value),
        ("secrets", secret) => {
            let volume = Volume { mount_path: value.to_owned(), secret: Some(secret.to_owned()), ..Volume::default() };
            add(&mut spec.volumes, volume);
        }
        ("secretKeyRef", name) => {
            let (secret, key) = value.split_once(':').ok_or("must be SECRET:KEY")?;
            add(
                &mut spec.secret_env,
                SecretEnv { secret: secret.into(), key: Some(key.into()), name: Some(name.into()) },
            );
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn agree(field: &mut Option<String>, value: &str) -> Result<(), String> {
    match field.get_or_insert_with(|| value.to_owned()) {
        other if other == value => Ok(()),
        other => Err(format!("differs from the driver's {other:?}, and all of an application's pods share one")),
    }
}

fn fill(map: &mut BTreeMap<String, String>, name: &str, value: &str) {
    map.entry(name.to_owned()).or_insert_with(|| value.to_owned());
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
