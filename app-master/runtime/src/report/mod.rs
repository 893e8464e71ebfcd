//! Tells people what the driver is doing: the manager on a cluster, and standard error on local threads.
//!
//! The event loop only updates the `Ledger` in memory. Another thread encodes, sends and draws.

mod progress;
mod sender;

use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use stokehold_protocol::{AppId, ContainerEnv, ContainerId};
use stokehold_scheduler::Ledger;

pub use progress::Progress;

pub struct Reporter {
    ledger: Mutex<Ledger>,
    /// Locked before the ledger, so that a bar is never drawn after its job has ended.
    progress: Option<Mutex<Progress>>,
}

impl Reporter {
    /// Reports to the manager until the process ends.
    pub fn to_manager(env: &ContainerEnv) -> io::Result<Arc<Self>> {
        let reporter = Arc::new(Self { ledger: Mutex::new(Ledger::new(env.id)), progress: None });
        sender::start(Arc::clone(&reporter), env)?;
        Ok(reporter)
    }

    /// Shows progress until it is dropped.
    pub fn to_terminal() -> io::Result<Arc<Self>> {
        let ledger = Mutex::new(Ledger::new(ContainerId { app: AppId(0), attempt: 0, index: 0 }));
        let reporter = Arc::new(Self { ledger, progress: Progress::to_stderr().map(Mutex::new) });
        if let Some(interval) = reporter.progress.as_ref().map(|progress| progress.lock().interval()) {
            let reporter = Arc::downgrade(&reporter);
            std::thread::Builder::new().name("stokehold-progress".into()).spawn(move || {
                while reporter.upgrade().map(|reporter| reporter.draw()).is_some() {
                    std::thread::sleep(interval);
                }
            })?;
        }
        Ok(reporter)
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// Call it before results go to the user's program, which may print them.
    pub fn clear_terminal(&self) {
        self.progress.iter().for_each(|progress| progress.lock().clear());
    }

    fn draw(&self) {
        if let Some(mut progress) = self.progress.as_ref().map(Mutex::lock) {
            let running = self.ledger().running_stages();
            progress.show(&running);
        }
    }
}
