//! The chart and the manager on a real Kubernetes. `tests/kubernetes/run` runs this, one test at a time.

#![cfg(test)]

mod failures;
mod install;
mod jobs;
mod maintenance;
mod objects;
mod operator;
mod outages;
mod placement;
#[path = "../support/postgres.rs"]
mod postgres;
mod program;
mod quotas;
mod release;
mod rights;
mod sharing;
mod standby;
#[expect(dead_code, reason = "the process suite uses all of it")]
#[path = "../support/mod.rs"]
mod support;
mod values;
