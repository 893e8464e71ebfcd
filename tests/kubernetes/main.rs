//! The chart and the manager on a real Kubernetes. `tests/kubernetes/run` runs this, one test at a time.

#![cfg(test)]

mod failures;
mod install;
mod jobs;
mod placement;
mod release;
#[path = "../support/mod.rs"]
mod support;
