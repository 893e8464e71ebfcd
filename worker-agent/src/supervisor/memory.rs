//! The most memory that a container's program has used. Unlike a cgroup's own peak, it leaves out cached files.

use std::cell::Cell;

use nix::sys::resource::{UsageWho, getrusage};
use stokehold_protocol::Memory;

/// The larger of the greatest sum over the processes at any look, and the greatest peak of one process.
#[derive(Default)]
pub struct PeakMemory(Cell<u64>);

impl PeakMemory {
    /// Takes another look at this process's descendants. `None` until there have been any.
    pub fn measure(&self) -> Option<Memory> {
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        let ended = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(0, |usage| usage.max_rss() as u64 * unit);
        self.0.set(self.0.get().max(ended).max(living()));
        Some(Memory::mebibytes(self.0.get().div_ceil(1 << 20))).filter(|peak| peak.0 > 0)
    }
}

#[cfg(target_os = "linux")]
fn living() -> u64 {
    let statuses = crate::process_tree::descendants().into_iter().filter_map(|process| process.status().ok());
    let (sum, peak) = statuses.fold((0, 0), |(sum, peak): (u64, u64), status| {
        (sum + status.rssanon.unwrap_or(0), peak.max(status.vmhwm.unwrap_or(0)))
    });
    sum.max(peak) * 1024
}

#[cfg(not(target_os = "linux"))]
fn living() -> u64 {
    0
}
