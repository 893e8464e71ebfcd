//! A task's input or result, from wherever it comes.

use bytes::Buf;
use stokehold_scheduler::{BlockId, EncodedResult, TaskFailure};

use super::TaskHandle;
use crate::block::{Chunk, Sections, Spool, Unavailable};
use crate::failure::TaskResult;

type Blame = Box<dyn Fn(Unavailable) -> TaskFailure + Send>;

/// Gives chunks that have been checked. What it fails with tells the driver what to compute again.
pub struct ChunkReader {
    current: Sections,
    later: Box<dyn Iterator<Item = Sections> + Send>,
    /// Whether the current chunk has been read, but not yet given out.
    is_ahead: bool,
    blame: Blame,
    /// The task whose shuffle input this is.
    reducer: Option<TaskHandle>,
}

impl ChunkReader {
    pub(super) fn new(current: Sections, blame: impl Fn(Unavailable) -> TaskFailure + Send + 'static) -> Self {
        Self { current, later: Box::new(std::iter::empty()), is_ahead: false, blame: Box::new(blame), reducer: None }
    }

    pub(super) fn of_shuffle(task: TaskHandle, mut sections: impl Iterator<Item = Sections> + Send + 'static) -> Self {
        let blame = |Unavailable { executor, cause }| TaskFailure::FetchFailed { executor, cause: cause.to_string() };
        let first = Self::new(sections.next().unwrap_or_default(), blame);
        Self { later: Box::new(sections), reducer: Some(task), ..first }
    }

    /// One pass over a spool from [`TaskHandle::spool`].
    pub fn of_spool(spool: &Spool) -> TaskResult<Self> {
        let failure = |cause| TaskFailure::Error(format!("cannot read a scratch file: {cause}"));
        Ok(Self::new(spool.replay().map_err(failure)?, move |error| failure(error.cause)))
    }

    pub(crate) fn of_result(EncodedResult { task, bytes }: EncodedResult) -> Self {
        let sections = Sections::of_one(BlockId::Result(task), bytes.len() as u64, Box::new(bytes.reader()));
        Self::new(sections, move |error| {
            TaskFailure::Error(format!("cannot read the result of task {task}: {}", error.cause))
        })
    }

    /// Reads the first chunk at once, so that a block that is not there shows before anything has been used.
    pub(super) fn read_ahead(mut self) -> TaskResult<Self> {
        self.is_ahead = self.advance()?;
        Ok(self)
    }

    /// `None` at the end, and from then on.
    pub fn read(&mut self) -> TaskResult<Option<Chunk<'_>>> {
        self.reducer.iter().try_for_each(TaskHandle::check_killed)?;
        if !(std::mem::take(&mut self.is_ahead) || self.advance()?) {
            return Ok(None);
        }
        let (bytes, chunk) = (std::mem::take(&mut self.current.bytes), self.current.chunk());
        if let Some(task) = &self.reducer {
            task.count(|task| {
                task.records_read += u64::from(chunk.records);
                task.shuffle_read_bytes += bytes;
            });
        }
        Ok(Some(chunk))
    }

    fn advance(&mut self) -> TaskResult<bool> {
        while !self.current.advance().map_err(&self.blame)? {
            let Some(next) = self.later.next() else { return Ok(false) };
            self.current = next;
        }
        Ok(true)
    }
}
