//! One action's job, on the thread that waits for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use stokehold_runtime::{JobWaiter, Jobs};
use stokehold_scheduler::{CallSite, Error, Node, Result, Round, Shipped};

use crate::batch::{AnyBatch, NewBatch};
use crate::job_group::Membership;

/// Dropping it ends the job, and kills any tasks that are running for it.
pub(crate) struct Job {
    waiter: JobWaiter,
    _groups: Membership,
}

impl Job {
    pub fn start(jobs: &Jobs, node: &Arc<Node>, site: CallSite) -> Result<Self> {
        let waiter = jobs.start(node, site)?;
        Ok(Self { _groups: Membership::join(waiter.id, jobs)?, waiter })
    }

    /// Feeds those partitions to `consumer`, and appends what it wrote to `out`, in their order. A job that is told of
    /// its `last` round is forgotten by the time that this returns.
    ///
    /// Results are decoded here, and not by the scheduler, because that runs the user's `Deserialize`.
    pub fn run(
        &mut self,
        partitions: Range<usize>,
        consumer: Result<Shipped>,
        last: bool,
        new_batch: NewBatch,
        out: &mut dyn AnyBatch,
    ) -> Result<()> {
        let mut results = BTreeMap::new();
        self.waiter.run(Round { partitions, consumer: consumer?, last }, |portion, mut chunks| {
            let batch = results.entry(portion).or_insert_with(new_batch);
            batch.clear();
            while let Some(chunk) = chunks.read().map_err(|failure| Error::Driver(failure.to_string()))? {
                batch.decode(chunk)?;
            }
            Ok(())
        })?;
        results.into_values().for_each(|mut batch| batch.move_to(out));
        Ok(())
    }
}
