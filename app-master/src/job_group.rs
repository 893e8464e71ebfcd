//! Cancelling jobs from another thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use stokehold_runtime::Jobs;
use stokehold_scheduler::{Error, JobId, Result};

/// Jobs that can be cancelled together, from any thread. Clones share the group.
///
/// ```
/// use stokehold::{Context, Error, JobGroup};
///
/// let endless = Context::local()?.parallelize([0u64], 1).flat_map(|start| start..);
/// let group = JobGroup::new();
/// let outcome = std::thread::scope(|scope| {
///     scope.spawn(|| group.cancel());
///     group.run(|| endless.count())
/// });
/// assert!(matches!(outcome, Err(Error::Cancelled)));
/// # Ok::<(), stokehold::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct JobGroup(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    cancelled: bool,
    jobs: HashMap<JobId, Jobs>,
}

thread_local! {
    /// The groups whose `run` this thread is inside.
    static ENTERED: RefCell<Vec<JobGroup>> = const { RefCell::new(Vec::new()) };
}

impl JobGroup {
    /// A group with no jobs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `actions`. Every job that this thread starts meanwhile belongs to the group. Groups may be nested.
    pub fn run<R>(&self, actions: impl FnOnce() -> R) -> R {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                ENTERED.with_borrow_mut(Vec::pop);
            }
        }
        ENTERED.with_borrow_mut(|groups| groups.push(self.clone()));
        let _leave = Leave;
        actions()
    }

    /// Makes the group's jobs, running and future, fail with [`Error::Cancelled`]. It does not wait for them.
    ///
    /// Their tasks stop at their next batch of records. A stage that another job also needs runs on.
    pub fn cancel(&self) {
        let mut members = self.0.lock();
        members.cancelled = true;
        members.jobs.drain().for_each(|(job, jobs)| jobs.cancel(job));
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.lock().cancelled
    }
}

impl fmt::Debug for JobGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobGroup").field("cancelled", &self.is_cancelled()).finish_non_exhaustive()
    }
}

/// A job's place in its groups. Dropping it leaves them.
pub(crate) struct Membership {
    job: JobId,
    groups: Vec<JobGroup>,
}

impl Membership {
    /// Joins the groups that this thread is in. The job must have been submitted, or the scheduler could hear of its
    /// cancellation first.
    pub fn join(job: JobId, jobs: &Jobs) -> Result<Self> {
        let membership = Self { job, groups: ENTERED.with_borrow(Vec::clone) };
        for group in &membership.groups {
            let mut members = group.0.lock();
            if members.cancelled {
                return Err(Error::Cancelled);
            }
            members.jobs.insert(job, jobs.clone());
        }
        Ok(membership)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.groups.iter().for_each(|group| _ = group.0.lock().jobs.remove(&self.job));
    }
}
