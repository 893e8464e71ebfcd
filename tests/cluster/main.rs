//! The manager, its agents and the `stoke` command, as real processes.
//!
//! Some tests need root, cgroups, `ip`, `curl`, `nginx` and PostgreSQL: `cargo test --test cluster -- --ignored`.

#![cfg(test)]

mod access;
#[cfg(target_os = "linux")]
mod capture;
mod chaos;
mod cleanup;
mod elastic;
mod faults;
mod full_disks;
mod harness;
mod isolation;
mod mistakes;
mod neighbours;
mod privileged;
mod programs;
mod proxies;
mod released;
mod reruns;
mod runtimes;
mod schedules;
mod sharing;
mod standby;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
mod usage;
mod webhooks;
