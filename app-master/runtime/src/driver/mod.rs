//! The driver's one thread of control, which gives the event loop its events and the time.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use tokio::sync::mpsc;

use super::event_loop::{Event, EventLoop, Events};
use super::result_getter::TaskResultGetter;
use crate::backend::SchedulerBackend;
use crate::error::{Error, Result};
use crate::report::Reporter;

/// Indirect results that are fetched at once.
const RESULT_FETCHERS: usize = 8;

/// A running event loop. Dropping it stops the loop and its backend.
pub(crate) struct Driver {
    pub events: Events,
    thread: Option<JoinHandle<()>>,
}

impl Driver {
    /// `backend` is called inside the loop's own runtime, where it may spawn tasks.
    pub fn start(
        reporter: impl FnOnce() -> io::Result<Arc<Reporter>>,
        backend: impl FnOnce(&Events) -> io::Result<SchedulerBackend>,
    ) -> Result<Self> {
        let start = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = Background(Some(runtime.enable_all().max_blocking_threads(RESULT_FETCHERS).build()?));
            let (events, receiver) = Events::channel();
            let event_loop = {
                let _inside = runtime.0.as_ref().map(|runtime| runtime.enter());
                let backend = backend(&events)?;
                let results = TaskResultGetter { blocks: Arc::clone(&backend.blocks), events: events.clone() };
                EventLoop::new(backend, events.clone(), reporter()?, move |task, location| {
                    results.fetch(task, location)
                })
            };
            let run = move || runtime.run(feed(event_loop, receiver));
            let thread = thread::Builder::new().name("stokehold-driver".into()).spawn(run)?;
            Ok(Self { events, thread: Some(thread) })
        };
        start().map_err(|error: io::Error| Error::Driver(format!("cannot start the driver: {error}")))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.events.send(Event::Stop);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A runtime whose drop never blocks, and so is allowed inside the user's own runtime.
struct Background(Option<tokio::runtime::Runtime>);

impl Background {
    fn run(self, work: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = &self.0 {
            // As a task, it is woken by the connections' tasks without a trip through the kernel.
            _ = runtime.block_on(runtime.spawn(work));
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

async fn feed(mut event_loop: EventLoop, mut receiver: mpsc::UnboundedReceiver<Event>) {
    let mut events = Vec::new();
    loop {
        // The loop holds a sender itself, so this returns only with events.
        let received = receiver.recv_many(&mut events, 256);
        match event_loop.next_deadline() {
            Some(deadline) => _ = tokio::time::timeout_at(deadline.into(), received).await,
            None => _ = received.await,
        }
        let now = Instant::now();
        for event in events.drain(..) {
            if matches!(event, Event::Stop) {
                return;
            }
            event_loop.handle(event, now);
        }
        event_loop.dispatch(now);
    }
}
