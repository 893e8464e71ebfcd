//! How much one manager can do. `cargo bench --workspace --bench load [placement|heartbeats]` prints the figures.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod heartbeats;
mod placement;

use std::collections::BTreeMap;

use stokehold_protocol::{Cpu, Memory, NodeName, NodeReport, Platform, Resources};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let only = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    for (name, benchmark) in [("placement", placement::run as fn()), ("heartbeats", heartbeats::run)] {
        if only.as_ref().is_none_or(|only| only == name) {
            benchmark();
        }
    }
}

fn node(number: usize, cores: u64) -> (NodeName, NodeReport) {
    let name = format!("node-{number}");
    let report = NodeReport {
        identity: name.clone(),
        host: "127.0.0.1".to_owned(),
        manager_host: None,
        agent_url: String::new(),
        keeper_port: None,
        keeper_key: None,
        kept: Vec::new(),
        platform: Platform::current(),
        capacity: Resources::new(Cpu::cores(cores), Memory::mebibytes(cores << 12)),
        labels: BTreeMap::new(),
        limits_enforced: true,
        short_of_disk: false,
        containers: Vec::new(),
        ended: Vec::new(),
        leaving: false,
        wait: true,
    };
    (name.parse().unwrap(), report)
}
