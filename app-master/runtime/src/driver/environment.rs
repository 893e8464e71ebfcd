//! Carries out what the event loop decides.

use std::sync::Arc;

use jiff::Timestamp;
use stokehold_scheduler::{BlockId, BlockLocation, Environment, Event, ExecutorId, Ledger, Request, TaskId, Variable};

use crate::backend::Backend;
use crate::block::SectionId;
use crate::events::Events;
use crate::report::Reporter;

pub(super) struct Surroundings {
    pub backend: Backend,
    pub events: Events,
    pub reporter: Arc<Reporter>,
}

impl Environment for Surroundings {
    fn request(&self, request: Request) {
        (self.backend.request)(request);
    }

    fn set_backlog(&self, tasks: usize) {
        self.backend.backlog.send_if_modified(|backlog| std::mem::replace(backlog, tasks) != tasks);
    }

    fn fetch_result(&self, task: TaskId, location: BlockLocation) {
        let (blocks, events) = (Arc::clone(&self.backend.blocks), self.events.clone());
        tokio::task::spawn_blocking(move || {
            let bytes = blocks.fetch(vec![(&location, SectionId::only(BlockId::Result(task)))]).into_bytes();
            let bytes = bytes.map(Into::into).map_err(|error| error.to_string());
            events.send(Event::ResultFetched { task, executor: location.executor, bytes });
        });
    }

    fn write_off(&self, executor: ExecutorId) {
        self.backend.blocks.write_off(executor);
    }

    fn watch_variable(&self, variable: &Variable) {
        let (events, id) = (self.events.clone(), variable.id);
        variable.on_drop(move || events.send(Event::VariableDropped(id)));
    }

    fn record(&self, change: impl FnOnce(&mut Ledger, Timestamp)) {
        change(&mut self.reporter.ledger(), Timestamp::now());
    }

    fn clear_terminal(&self) {
        self.reporter.clear_terminal();
    }
}
