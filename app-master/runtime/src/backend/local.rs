//! One executor on the driver's own threads, with the same encoding and shuffle as on a cluster.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stokehold_scheduler::{BlockLocation, ClusterSettings, Event, ExecutorId, ExecutorLink, Limits, NodeId};

use super::Backend;
use crate::block::{BlockClient, BlockStore};
use crate::events::Events;
use crate::executor::Executor;
use crate::memory::MemoryBudget;
use crate::task::{Engine, Services};

const BLOCK_MEMORY: usize = 256 << 20;

pub fn start(
    engine: Engine,
    events: &Events,
    slots: usize,
    scratch: PathBuf,
    memory_budget: Option<usize>,
) -> io::Result<Backend> {
    let id = ExecutorId::default();
    let budget = MemoryBudget::of_machine(memory_budget, slots, scratch.clone());
    let store = Arc::new(BlockStore::new(scratch, BLOCK_MEMORY));
    let blocks = Arc::new(BlockClient::new(Some((id, Arc::clone(&store)))));
    let (joined, events) = (events, events.clone());
    let report = move |message| events.send(Event::FromExecutor(id, message));
    let location = BlockLocation { executor: id, address: None };
    let services = Services { location, store, blocks: Arc::clone(&blocks), budget, broadcasts: Arc::default() };
    let executor = Executor::start(engine, slots, services, report)?;

    let send = Box::new(move |message| executor.handle(message));
    joined.send(Event::ExecutorAdded(id, ExecutorLink { slots, node: NodeId::default(), send }));
    let limits = Limits { min: 1, max: Some(1), slots_per_executor: slots };
    Ok(Backend {
        blocks,
        limits,
        settings: ClusterSettings::default(),
        backlog: Default::default(),
        request: Box::new(drop),
    })
}
