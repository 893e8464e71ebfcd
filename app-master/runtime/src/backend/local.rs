//! One executor on the driver's own threads, with the same encoding and shuffle as on a cluster.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{ExecutorLink, Limits, SchedulerBackend};
use crate::block::{BlockClient, BlockLocation, BlockStore};
use crate::executor::Executor;
use crate::ids::{ExecutorId, NodeId};
use crate::memory::MemoryBudget;
use crate::scheduler::{Event, Events};
use crate::settings::ClusterSettings;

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
    let blocks = Arc::new(BlockClient::new(Some((id, Arc::clone(&store)))));
    let (joined, events) = (events, events.clone());
    let report = move |message| events.send(Event::FromExecutor(id, message));
    let location = BlockLocation { executor: id, address: None };
    let executor = Executor::start(location, slots, store, Arc::clone(&blocks), budget, report)?;

    let send = Box::new(move |message| executor.handle(message));
    joined.send(Event::ExecutorAdded(id, ExecutorLink { slots, node: NodeId::default(), send }));
    let limits = Limits { min: 1, max: Some(1), slots_per_executor: slots };
    Ok(SchedulerBackend::new(blocks, limits, ClusterSettings::default(), |_| {}))
}
