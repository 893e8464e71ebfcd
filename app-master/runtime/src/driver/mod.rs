//! The driver's one thread of control, which gives the event loop its events and the time.

mod environment;
mod fence;
mod job;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::Mutex;
use stokehold_protocol::{ContainerEnv, Role, guard_exit_code};
use stokehold_scheduler::{Error, Event, EventLoop, Result};
use tokio::sync::mpsc;

use environment::Surroundings;
pub use fence::confirm_attempt;
pub use job::{JobWaiter, Jobs};

use crate::backend::{Backend, cluster, local};
use crate::events::Events;
use crate::executor::process;
use crate::report::Reporter;
use crate::settings::Conf;
use crate::task::Engine;

/// Indirect results that are fetched at once.
const RESULT_FETCHERS: usize = 8;

/// A running event loop. Dropping it stops the loop and its backend.
pub struct Driver {
    events: Events,
    thread: Option<JoinHandle<()>>,
}

impl Driver {
    /// Runs tasks on `slots` threads of this process.
    pub fn local(engine: Engine, slots: usize, scratch: PathBuf, memory_budget: Option<usize>) -> Result<Arc<Self>> {
        Self::start(Reporter::to_terminal, |events| local::start(engine, events, slots, scratch, memory_budget))
    }

    /// An application has one set of executors, and so one driver, which lasts as long as the process. **In an executor
    /// this never returns**, but runs tasks until the application ends.
    pub fn of_application(engine: Engine, env: &ContainerEnv, memory_budget: Option<usize>) -> Result<Arc<Self>> {
        static DRIVER: Mutex<Option<Arc<Driver>>> = Mutex::new(None);
        let settings = Conf::current()?.cluster_settings()?;
        if env.role == Role::Executor {
            static STARTED: AtomicBool = AtomicBool::new(false);
            if STARTED.swap(true, Ordering::Relaxed) {
                return Err(Error::Driver("this process is already an executor; a task cannot start jobs".into()));
            }
            process::run(engine, env, settings, memory_budget);
        }
        let start = || Self::start(|| Reporter::to_manager(env), |events| cluster::start(events, env, settings));
        match &mut *DRIVER.lock() {
            Some(driver) => Ok(Arc::clone(driver)),
            none => Ok(Arc::clone(none.insert(start()?))),
        }
    }

    /// `max_result_size` is the most bytes that one round of a job may return.
    pub fn jobs(&self, max_result_size: u64) -> Jobs {
        Jobs { events: self.events.clone(), max_result_size }
    }

    /// `backend` is called inside the loop's own runtime, where it may spawn tasks.
    fn start(
        reporter: impl FnOnce() -> io::Result<Arc<Reporter>>,
        backend: impl FnOnce(&Events) -> io::Result<Backend>,
    ) -> Result<Arc<Self>> {
        guard_exit_code();
        let start = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = Background(Some(runtime.enable_all().max_blocking_threads(RESULT_FETCHERS).build()?));
            let (events, receiver) = Events::channel();
            let event_loop = {
                let _inside = runtime.0.as_ref().map(|runtime| runtime.enter());
                let backend = backend(&events)?;
                EventLoop::new(
                    backend.limits,
                    backend.settings,
                    Surroundings { backend, events: events.clone(), reporter: reporter()? },
                )
            };
            let run = move || runtime.run(feed(event_loop, receiver));
            let thread = thread::Builder::new().name("stokehold-driver".into()).spawn(run)?;
            Ok(Arc::new(Self { events, thread: Some(thread) }))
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

async fn feed(mut event_loop: EventLoop<Surroundings>, mut receiver: mpsc::UnboundedReceiver<Event>) {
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
