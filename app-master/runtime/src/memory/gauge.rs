//! Measures the process, because sizes are estimates and the user's own values are in no account.

use std::fs;

/// How much may be granted between two measurements.
const INTERVAL: usize = 512 << 10;

pub(super) struct Gauge {
    limit: usize,
    unmeasured: usize,
    /// The use at the last refusal.
    high_water: usize,
}

impl Gauge {
    pub fn new(limit: usize) -> Self {
        Self { limit, unmeasured: 0, high_water: 0 }
    }

    pub fn has_room_for(&mut self, bytes: usize) -> bool {
        self.unmeasured += bytes;
        if self.unmeasured < INTERVAL {
            return true;
        }
        self.unmeasured = 0;
        anonymous_memory().is_none_or(|used| self.tolerates(used))
    }

    /// Allocators keep what a spill frees, so use stays high although there is room again. Between three quarters
    /// and seven eighths of the limit, only use that is still rising counts.
    fn tolerates(&mut self, used: usize) -> bool {
        if used <= self.limit / 4 * 3 {
            self.high_water = 0;
            return true;
        }
        let rising = used > self.high_water;
        self.high_water = self.high_water.max(used);
        !rising && used <= self.limit / 8 * 7
    }
}

/// Resident memory that no file backs, and that the kernel therefore cannot reclaim. Only Linux tells.
fn anonymous_memory() -> Option<usize> {
    let statm = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split(' ').skip(1).map(|field| field.parse::<usize>().ok());
    let (resident, file_backed) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(file_backed) * system_value(libc::_SC_PAGESIZE))
}

/// The machine's memory, or less inside a Docker or Kubernetes container with a limit.
pub(super) fn machine_memory() -> usize {
    let physical = system_value(libc::_SC_PHYS_PAGES).saturating_mul(system_value(libc::_SC_PAGESIZE));
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limits.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).fold(physical, usize::min)
}

fn system_value(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` takes any name and touches no memory of ours.
    unsafe { libc::sysconf(name) as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn high_use_is_refused_while_it_rises_and_always_near_the_limit() {
        let mut gauge = Gauge::new(800);
        let verdicts = [600, 620, 620, 610, 630, 630, 710, 710, 500, 620].map(|used| gauge.tolerates(used));
        assert_eq!(verdicts, [true, false, true, true, false, true, false, false, true, false]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn memory_that_no_account_knows_is_seen() {
        let ballast = std::hint::black_box(vec![1u8; 32 << 20]);
        assert!(!Gauge::new(ballast.len()).has_room_for(INTERVAL));
        assert!(Gauge::new(machine_memory()).has_room_for(INTERVAL));
    }
}
