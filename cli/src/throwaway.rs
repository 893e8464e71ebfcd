//! The cluster that `stoke run` makes for one application when it is given no manager.

use std::path::Path;

use anyhow::Context;
use stokehold_protocol::{Client, Cpu, Memory, Resources, Runtime, Spec, random_token, spark};

use crate::local::Tethered;
use crate::submit::Package;

const NODES: u64 = 2;

/// Starts a manager and two agents, with the caller's folder as every program's.
pub fn start(package: &mut Package) -> anyhow::Result<(Tethered, String)> {
    let (runtime, pin, spec) = (package.runtime(), package.lone_binary().map(Path::to_owned), &mut package.spec);
    let machine = stokehold_agent::machine_capacity();
    let booked = match runtime {
        Runtime::Spark => &mut as_spark_books_it(spec, machine.cpu)?,
        _ => spec,
    };
    let node = fit(booked, machine.cpu);
    let limits = booked.minimum().memory;
    if limits > machine.memory {
        notice!("the containers' memory limits add up to {limits}, and this machine has {}", machine.memory);
    }
    let (token, folder) = (random_token(), std::env::current_dir().context("cannot find the current folder")?);
    let cluster = Tethered::spawn("local", |command| {
        command.args(["--listen", "127.0.0.1:0", "--nodes", &NODES.to_string()]).env("STOKE_TOKEN", &token);
        command.args(["--cpu", &node.cpu.to_string(), "--memory", &node.memory.to_string()]);
        // There is nobody to keep disk for. Limits still hold.
        command.args(["--disk", "1Pi"]);
        command.args(node.extended.iter().map(|(name, count)| format!("--extended={name}={count}")));
        command.arg("--workdir").arg(&folder);
        command.args(pin.into_iter().flat_map(|program| ["--pin".into(), folder.join(program)]));
    })?;
    Ok((cluster, token))
}

/// If the cluster has pinned the program, that spares uploading, hashing and syncing it.
pub async fn connect(cluster: &mut Tethered, token: &str, package: &mut Package) -> anyhow::Result<Client> {
    let line = cluster.ready().await.context("the throw-away cluster did not start")?;
    let (url, pinned) = line.split_once(' ').unwrap_or((&line, ""));
    pinned.parse().into_iter().for_each(|pinned| package.run_from(pinned));
    Ok(Client::new(url, token)?)
}

/// Fills in what the spec leaves open so that its executors get all the cores, and returns the size of a node.
fn fit(spec: &mut Spec, machine: Cpu) -> Resources {
    let (least, most) = (spec.executors.reserved().into(), spec.executors.max.map_or(u64::MAX, u64::from));
    let shares = NODES.min(most).max(least).max(1);
    let cpu = *spec.executor.cpu.get_or_insert(Cpu::cores(machine.slots().div_ceil(shares)));
    spec.executor.memory.get_or_insert(Memory::mebibytes(cpu.slots().saturating_mul(1024)));
    let count = machine.slots().div_ceil(cpu.slots()).max(NODES).min(most).max(least);
    spec.executors.min.get_or_insert(count as u32);
    spec.executors.max.get_or_insert(count as u32);
    spec.executor_resources().times(count.div_ceil(NODES)) + spec.driver_resources()
}

/// Spark's settings count as part of the spec, and its overhead needs room too.
fn as_spark_books_it(spec: &mut Spec, machine: Cpu) -> anyhow::Result<Spec> {
    spark::adopt(spec)?;
    fit(spec, machine);
    let mut as_booked = spec.clone();
    spark::settle(&mut as_booked)?;
    Ok(as_booked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executors_get_all_the_cores_and_what_was_asked_for_always_fits() {
        for (json, cores, executor, count, node) in [
            ("{}", 2, "1 CPU and 1Gi memory", 2, "1250m CPU and 1536Mi memory"),
            ("{}", 16, "8 CPU and 8Gi memory", 2, "8250m CPU and 8704Mi memory"),
            (r#"{"executor": {"cpu": 1}}"#, 8, "1 CPU and 1Gi memory", 8, "4250m CPU and 4608Mi memory"),
            (r#"{"executors": {"min": 5, "max": 5}}"#, 2, "1 CPU and 1Gi memory", 5, "3250m CPU and 3584Mi memory"),
            (r#"{"executors": {"max": 1}}"#, 4, "4 CPU and 4Gi memory", 1, "4250m CPU and 4608Mi memory"),
            (r#"{"executors": {"max": 0}}"#, 1, "1 CPU and 1Gi memory", 0, "250m CPU and 512Mi memory"),
        ] {
            let mut spec = Spec::from_json(json.as_bytes()).unwrap();
            assert_eq!(fit(&mut spec, Cpu::cores(cores)).to_string(), node, "{json}");
            assert_eq!((spec.executor_resources().to_string().as_str(), spec.executors.reserved()), (executor, count));
        }
    }
}
