//! What a claimed container is told to run, and where others find it.

use std::collections::BTreeMap;

use stokehold_manager_core::Refusal;
use stokehold_manager_core::Submission;
use stokehold_protocol::{
    ContainerId, FileSpec, Jvm, LaunchSpec, OsText, RERUN_IF_LOST, Role, Runtime, SCHEDULED_AT, Spec,
};

use super::Services;
use super::error::ApiResult;
use crate::control::{ControlError, Query, is_loopback};

pub async fn build(services: &Services, id: ContainerId) -> ApiResult<LaunchSpec> {
    let launch = services.control.ask(|reply| Query::Launch(id, reply)).await?;
    let (submission, container, mut node) = launch.ok_or(ControlError::from(Refusal::Ended(id)))?;
    make_reachable(services, vec![&mut node.host]).await?;
    let spec = &submission.spec;
    let program = FileSpec { name: spec.program_name().to_owned(), artifact: spec.artifact, url: spec.url.clone() };
    let all_files = || std::iter::once(&program).chain(&spec.files);
    let files: BTreeMap<_, _> = all_files().filter_map(|file| Some((file.name.clone(), file.artifact?))).collect();
    let urls: BTreeMap<_, _> = all_files().filter_map(|file| Some((file.name.clone(), file.url.clone()?))).collect();

    let own_command = || std::iter::once(spec.program_name().into()).chain(spec.args.iter().cloned()).collect();
    let command: Vec<OsText> =
        container.group.as_ref().and_then(|group| group.command.clone()).unwrap_or_else(own_command);
    let starts_with_file = files.keys().chain(urls.keys()).any(|name| name.as_bytes() == command[0].as_bytes());
    let mut env = spec.env.clone();
    if !spec.conf.is_empty() && spec.runtime != Some(Runtime::Spark) {
        env.insert("STOKE_CONF".to_owned(), serde_json::json!(spec.conf).to_string().into());
    }
    if spec.rerun_if_lost == Some(true) {
        env.insert(RERUN_IF_LOST.to_owned(), "true".into());
    }
    env.extend(submission.origin.scheduled_at.map(|due| (SCHEDULED_AT.to_owned(), due.timestamp().to_string().into())));
    env.extend(container.group.iter().flat_map(|group| group.env.clone()));

    let config = services.config();
    let without_agents = config.kubernetes.as_ref().filter(|settings| settings.namespace_only);
    Ok(LaunchSpec {
        token: services.tokens.container(id),
        secret: services.tokens.app_secret(id),
        role: container.role(),
        node: container.place().clone(),
        host: node.host,
        agent_url: without_agents.map_or(&node.agent_url, |settings| &settings.url).clone(),
        resources: container.program_size(),
        executor_resources: spec.executor_resources(),
        min_executors: spec.executors.min.unwrap_or(spec.executors.reserved()),
        max_executors: spec.executors.max,
        files,
        urls,
        command,
        file_args: if starts_with_file { vec![0] } else { Vec::new() },
        jvm: jvm(spec),
        env,
        secret_variables: secret_variables(&submission, container.role()),
        grace: config.stop_grace,
    })
}

fn secret_variables(submission: &Submission, role: Role) -> Vec<String> {
    let own = submission.spec.secret_env.iter().filter_map(|entry| entry.name.as_deref().or(entry.key.as_deref()));
    let stated = submission.pods.iter().filter_map(|pods| pods.of(role)["containers"][0]["env"].as_array()).flatten();
    let stated = stated.filter(|it| it["valueFrom"]["secretKeyRef"].is_object()).filter_map(|it| it["name"].as_str());
    own.chain(stated).map(str::to_owned).collect()
}

fn jvm(spec: &Spec) -> Option<Jvm> {
    let runtime = spec.runtime.filter(|runtime| *runtime != Runtime::Native)?;
    let names = spec.files.iter().map(|file| file.name.as_str());
    let jars =
        std::iter::once(spec.program_name()).chain(names.filter(|name| name.to_ascii_lowercase().ends_with(".jar")));
    Some(Jvm {
        runtime,
        main_class: spec.main_class.clone(),
        jars: jars.map(str::to_owned).collect(),
        conf: spec.conf.clone(),
    })
}

/// An agent beside the manager may have joined over loopback, which means nothing to other hosts. If such hosts can
/// exist, its containers are found where those hosts find the manager.
pub async fn make_reachable(services: &Services, mut hosts: Vec<&mut String>) -> ApiResult<()> {
    hosts.retain(|host| is_loopback(host));
    if hosts.is_empty() || services.address.ip().is_loopback() {
        return Ok(());
    }
    let own_address = || crate::address::outward().map(|ip| ip.to_string());
    if let Some(address) = services.control.ask(Query::ManagerHost).await?.or_else(own_address) {
        hosts.into_iter().for_each(|host| host.clone_from(&address));
    }
    Ok(())
}
