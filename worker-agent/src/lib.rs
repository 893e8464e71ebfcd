//! What runs on a worker node: the agent, and the supervisor that is every container's first process.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release. Programs use `stokehold`.

mod account;
mod agent;
mod cache;
mod cgroup;
mod container;
mod http;
mod keeper;
mod lifeline;
mod machine;
pub mod pod_agent;
mod process_tree;
pub mod supervisor;
mod systemd;

pub use agent::{Agent, Options};
pub use keeper::Options as KeeperOptions;
pub use lifeline::lifeline_closed;
pub use machine::{host_name, machine_capacity};
pub use process_tree::hide_secrets;
