//! How long a set's tasks take, and what follows from that: short ones are sent ahead, and stragglers are copied.

use std::time::Duration;

/// A longer task hides the round trip for the next one well enough.
const SHORT: Duration = Duration::from_millis(1);
/// How much work may wait for each slot.
const QUEUED_WORK: Duration = Duration::from_millis(4);
const MAX_QUEUED: usize = 256;
/// No task is a straggler before this.
const LEAST_STRAGGLE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Pace {
    run_times: Vec<Duration>,
    /// A moving average.
    recent: Duration,
    /// An executor died with queued tasks, so it is not known which was running.
    pub one_at_a_time: bool,
}

impl Pace {
    pub fn record(&mut self, run_time: Duration) {
        self.recent = if self.run_times.is_empty() { run_time } else { (self.recent * 7 + run_time) / 8 };
        self.run_times.push(run_time);
    }

    /// How many tasks may wait for each slot. It is never more than have been seen to be short.
    pub fn queue_depth(&self) -> usize {
        if self.one_at_a_time || self.recent > SHORT {
            return 0;
        }
        (QUEUED_WORK.div_duration_f32(self.recent) as usize).min(MAX_QUEUED).min(self.run_times.len())
    }

    /// One and a half times the median, once three quarters of the `tasks` have succeeded.
    pub fn straggler_threshold(&mut self, tasks: usize) -> Option<Duration> {
        let done = self.run_times.len();
        (done >= (tasks * 3 / 4).max(1))
            .then(|| (*self.run_times.select_nth_unstable(done / 2).1 * 3 / 2).max(LEAST_STRAGGLE))
    }
}
