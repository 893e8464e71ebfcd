//! What a claimed container is told to run, and where others find it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use stokehold_protocol::{ContainerId, Digest, LaunchSpec, Memory, OsText, Runtime, Spec};

use crate::Services;
use crate::cluster::{Cluster, Refusal};

pub fn build(services: &Services, cluster: &Cluster, id: ContainerId) -> Result<LaunchSpec, Refusal> {
    let container = cluster.live_container(id)?;
    let (app, node) = cluster.app(id.app).zip(cluster.node(&container.node)).ok_or(Refusal::Ended(id))?;
    let spec = app.spec();
    let program = spec.artifact.map(|artifact| (spec.program_name().to_owned(), artifact));
    let files: BTreeMap<String, Digest> =
        program.into_iter().chain(spec.files.iter().map(|file| (file.name.clone(), file.artifact))).collect();

    let (command, file_args) = match container.group.as_ref().and_then(|group| group.command.clone()) {
        Some(command) if files.keys().any(|name| name.as_bytes() == command[0].as_bytes()) => (command, vec![0]),
        Some(command) => (command, Vec::new()),
        None => program_command(spec, container.resources.memory),
    };
    let mut env = spec.env.clone();
    if !spec.conf.is_empty() {
        env.insert("STOKE_CONF".to_owned(), serde_json::json!(spec.conf).to_string().into());
    }
    env.extend(container.group.iter().flat_map(|group| group.env.clone()));

    Ok(LaunchSpec {
        token: services.tokens.container(id),
        secret: services.tokens.app_secret(id),
        role: container.role(),
        node: container.node.clone(),
        host: reachable_host(&node.record.host, services.address.ip(), cluster),
        agent_url: node.record.agent_url.clone(),
        resources: container.resources.clone(),
        executor_resources: spec.executor_resources(),
        min_executors: spec.executors.min.unwrap_or(spec.executors.reserved()),
        max_executors: spec.executors.max,
        files,
        command,
        file_args,
        env,
        grace: services.config().stop_grace,
    })
}

/// The command that starts the application's program, and the position of the program's file in it.
fn program_command(spec: &Spec, memory: Memory) -> (Vec<OsText>, Vec<usize>) {
    let mut command: Vec<OsText> = Vec::new();
    if spec.runtime == Some(Runtime::Jar) {
        // The rest of the limit is for the JVM's own code, stacks and buffers.
        command.extend(["java".into(), format!("-Xmx{}k", memory.0 / 1024 * 6 / 10).into()]);
        command.extend(spec.conf.iter().map(|(name, value)| format!("-D{name}={value}").into()));
        command.push(if spec.main_class.is_some() { "-cp" } else { "-jar" }.into());
    }
    let position = command.len();
    command.push(spec.program_name().into());
    command.extend(spec.main_class.clone().map(OsText::from));
    command.extend(spec.args.iter().cloned());
    (command, vec![position])
}

/// An agent beside the manager may have joined over loopback, which means nothing to other hosts. If such hosts can
/// exist, its containers are found where those hosts find the manager.
pub fn reachable_host(host: &str, listening_on: IpAddr, cluster: &Cluster) -> String {
    let is_loopback = |host: &str| host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if !is_loopback(host) || listening_on.is_loopback() {
        return host.to_owned();
    }
    let ready = cluster.nodes().filter(|(_, node)| !node.record.lost);
    let as_others_see_it = ready.filter_map(|(_, node)| node.record.manager_host.clone()).find(|ip| !is_loopback(ip));
    let own_address = || {
        let mut interfaces = if_addrs::get_if_addrs().ok()?.into_iter();
        Some(interfaces.find(|i| i.is_oper_up() && !i.is_loopback() && i.ip().is_ipv4())?.ip().to_string())
    };
    as_others_see_it.or_else(own_address).unwrap_or_else(|| host.to_owned())
}
