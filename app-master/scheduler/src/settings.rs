//! What a submitter decides about an application's executors.

use std::time::Duration;

/// Silence is counted in the driver's own ticks, so that a pause of the driver expires nobody.
pub const MISSED_HEARTBEATS: u32 = 15;

/// The settings that mean something only on a cluster.
#[derive(Clone, Copy, Debug)]
pub struct ClusterSettings {
    pub speculation: bool,
    /// How long a spare executor is kept.
    pub idle_timeout: Duration,
    /// How long an executor may be silent.
    pub timeout: Duration,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self { speculation: false, idle_timeout: Duration::from_secs(10), timeout: Duration::from_secs(30) }
    }
}

impl ClusterSettings {
    pub fn heartbeat_interval(&self) -> Duration {
        self.timeout / MISSED_HEARTBEATS
    }

    /// How long an executor's program may take to reach `Context::new`.
    pub fn start_timeout(&self) -> Duration {
        self.timeout * 4
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub min: u32,
    pub max: Option<u32>,
    pub slots_per_executor: usize,
}

impl Limits {
    pub fn executors_for(&self, backlog: usize) -> u32 {
        let needed = u32::try_from(backlog.div_ceil(self.slots_per_executor)).unwrap_or(u32::MAX);
        needed.max(self.min).min(self.max.unwrap_or(u32::MAX))
    }
}
