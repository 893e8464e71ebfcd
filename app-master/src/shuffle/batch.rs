//! Batches that are bounded in bytes too, for operators whose records may be large.

use crate::data::Data;
use crate::memory::heap_size;
use crate::plan::{BATCH, Stream};
use crate::scheduler::TaskResult;

const BATCH_BYTES: usize = 256 << 10;

#[inline]
pub(crate) fn fills_a_batch(records: usize, bytes: usize) -> bool {
    records >= BATCH || bytes >= BATCH_BYTES
}

/// `next` must keep returning `None` after its end.
pub(crate) fn batched<T: Data>(mut next: impl FnMut() -> TaskResult<Option<T>>) -> impl Stream<T> {
    move |out: &mut Vec<T>| {
        let mut bytes = 0;
        while !fills_a_batch(out.len(), bytes)
            && let Some(record) = next()?
        {
            bytes += heap_size(&record);
            out.push(record);
        }
        Ok(())
    }
}
