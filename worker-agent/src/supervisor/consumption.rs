//! The memory and the CPU time that a container's program has used. Unlike a cgroup's own peak, the memory leaves out
//! cached files.

use std::cell::Cell;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use stokehold_protocol::Memory;

#[derive(Default)]
pub struct Consumption {
    /// The larger of the greatest sum over the processes at any look, and the greatest peak of one process.
    peak_bytes: Cell<u64>,
    cpu_milliseconds: Cell<u64>,
}

impl Consumption {
    /// Takes another look at this process's descendants, and returns their peak memory and their milliseconds of CPU
    /// time. Both are `None` until there have been any.
    pub fn measure(&self) -> (Option<Memory>, Option<u64>) {
        // Those that have ended come first, so that one that ends meanwhile is not counted twice.
        let ((ended_peak, ended_time), (living_peak, living_time)) = (ended(), living());
        self.peak_bytes.update(|peak| peak.max(ended_peak).max(living_peak));
        self.cpu_milliseconds.update(|time| time.max(ended_time + living_time));
        let peak = Some(Memory::mebibytes(self.peak_bytes.get().div_ceil(1 << 20))).filter(|peak| peak.0 > 0);
        (peak, peak.map(|_| self.cpu_milliseconds.get()))
    }
}

fn ended() -> (u64, u64) {
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or((0, 0), |usage| {
        (usage.max_rss() as u64 * unit, (usage.user_time() + usage.system_time()).num_milliseconds() as u64)
    })
}

#[cfg(target_os = "linux")]
fn living() -> (u64, u64) {
    let (mut sum, mut peak, mut ticks) = (0, 0, 0);
    for process in crate::process_tree::descendants() {
        if let (Ok(status), Ok(stat)) = (process.status(), process.stat()) {
            sum += status.rssanon.unwrap_or(0);
            peak = status.vmhwm.unwrap_or(0).max(peak);
            ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        }
    }
    (sum.max(peak) * 1024, ticks * 1000 / procfs::ticks_per_second())
}

#[cfg(not(target_os = "linux"))]
fn living() -> (u64, u64) {
    (0, 0)
}
