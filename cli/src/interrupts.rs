//! The signals that ask a command to end.

use std::io;

use nix::sys::signal::{SigHandler, Signal::SIGHUP};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, SIGTERM, and the loss of the terminal unless that is ignored, as under `nohup`.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        // SAFETY: no handler is installed, and the earlier one is only compared.
        let earlier = unsafe { nix::sys::signal::signal(SIGHUP, SigHandler::SigIgn) }?;
        let hangup = (!matches!(earlier, SigHandler::SigIgn)).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    /// Waits for the next, and returns the exit code that a shell shows for it.
    pub async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.interrupt.recv() => 130,
            _ = self.terminate.recv() => 143,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => 129,
        }
    }
}
