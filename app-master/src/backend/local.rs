//! One executor on the driver's own threads, with the same encoding and shuffle as on a cluster.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{ExecutorLink, SchedulerBackend};
use crate::block::{BlockClient, BlockLocation, BlockStore};
use crate::executor::Executor;
use crate::ids::ExecutorId;
use crate::memory::MemoryBudget;
use crate::scheduler::{Event, Events};

const BLOCK_MEMORY: usize = 256 << 20;

pub(crate) fn start(
    events: &Events,
    slots: usize,
    scratch: PathBuf,
    memory_budget: Option<usize>,
) -> io::Result<SchedulerBackend> {
    let id = ExecutorId::default();
    let budget = MemoryBudget::of_machine(memory_budget, slots, scratch.clone());
    let store = Arc::new(BlockStore::new(scratch, BLOCK_MEMORY));
    let blocks = Arc::new(BlockClient::new(Some((id, Arc::clone(&store))), None));
    let events = events.clone();
    let report = move |update| events.send(Event::Status(id, update));
    let location = BlockLocation { executor: id, address: None };
    let executor = Executor::start(location, slots, store, Arc::clone(&blocks), budget, report)?;

    let mut backend = SchedulerBackend::new(blocks);
    backend.add_executor(id, ExecutorLink { slots, send: Box::new(move |message| executor.handle(message)) });
    Ok(backend)
}
