//! The manager, its agents and the `stoke` command, as real processes.
//!
//! The tests in `privileged` need root, cgroups, `ip` and `curl`: `cargo test --test cluster -- --ignored`.

#![cfg(test)]

mod access;
mod chaos;
mod cleanup;
mod elastic;
mod faults;
mod harness;
mod mistakes;
mod privileged;
mod programs;
mod proxies;
mod released;
mod runtimes;
mod sharing;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
