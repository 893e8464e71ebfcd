//! Turns task outputs into values, away from the scheduler's loop.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::event_loop::{Event, Events};
use super::task::EncodedResult;
use crate::block::{BlockClient, BlockId, BlockLocation, ChunkError, SectionReader};
use crate::error::{Error, Result};
use crate::ids::TaskId;

pub(super) struct TaskResultGetter {
    pub blocks: Arc<BlockClient>,
    pub events: Events,
}

impl TaskResultGetter {
    /// Fetches an indirect result on another thread. The task has not succeeded until it has arrived.
    pub fn fetch(&self, task: TaskId, location: BlockLocation) {
        let (blocks, events) = (Arc::clone(&self.blocks), self.events.clone());
        tokio::task::spawn_blocking(move || {
            let bytes = blocks.fetch_whole(&location, BlockId::Result(task)).map(Into::into);
            events.send(Event::ResultFetched { task, executor: location.executor, bytes });
        });
    }

    /// Runs the user's `Deserialize`, so it is called on the thread that waits for the job.
    pub fn decode<T: DeserializeOwned>(EncodedResult { task, bytes }: &EncodedResult) -> Result<Vec<T>> {
        let (mut reader, mut rest, mut records) = (SectionReader::default(), &bytes[..], Vec::new());
        let mut ended = rest.is_empty();
        while !ended {
            ended = match reader.read_chunk(BlockId::Result(*task), 0, &mut rest, &mut records) {
                Ok(ended) => ended,
                Err(ChunkError::Codec(error)) => return Err(error.into()),
                Err(ChunkError::Damaged(error)) => {
                    return Err(Error::Driver(format!("cannot read the result of task {task}: {error}")));
                }
            };
        }
        Ok(records)
    }
}
