//! A job: one action's hold on an RDD. It computes its partitions in one round or, like `take`, in several.

use std::ops::Range;
use std::sync::Arc;

use crate::ids::{JobId, StageId};
use crate::lineage::{CallSite, Node, Shipped};

pub struct JobSubmitted {
    pub job: JobId,
    /// Already resolved.
    pub rdd: Arc<Node>,
    pub site: CallSite,
    /// The most bytes that one round may return.
    pub max_result_size: u64,
}

/// Partitions that are computed together. Their results leave the scheduler once all of them are there.
pub struct Round {
    pub partitions: Range<usize>,
    pub consumer: Shipped,
    /// Whether the job ends with it.
    pub last: bool,
}

pub(super) struct ActiveJob {
    pub submitted: JobSubmitted,
    /// `None` between rounds.
    pub result_stage: Option<StageId>,
    /// Results that have left cannot be computed again, so from then on a change of input fails the job.
    pub has_returned_results: bool,
}
