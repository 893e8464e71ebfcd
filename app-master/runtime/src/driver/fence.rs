//! Keeping a driver that has been replaced away from its successor's output.
//!
//! With `rerunIfLost` the manager may start another attempt while this one is only cut off from it. A heartbeat that
//! the manager accepts shows that it has not, and silence cannot make it do so for a whole `heartbeatTimeout`.

use std::io;

use stokehold_protocol::{Backoff, Client, ContainerEnv, Heartbeat, RERUN_IF_LOST};

/// Call it before taking an output over and before publishing it. It waits for a manager that is out of reach.
pub fn confirm_attempt() -> io::Result<()> {
    let Some(env) = std::env::var_os(RERUN_IF_LOST).and_then(|_| ContainerEnv::current().ok()?) else { return Ok(()) };
    let ask = move || {
        let (client, heartbeat) = (Client::new(&env.url, &env.token).map_err(io::Error::other)?, Heartbeat::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(Backoff::until_answered(|| client.heartbeat(env.id, &heartbeat))).map(drop).map_err(
            |refusal| {
                io::Error::other(format!(
                    "this driver was given up as lost, and another may have its output: {refusal}"
                ))
            },
        )
    };
    // On a thread of its own, because the caller may be inside a runtime.
    std::thread::Builder::new().spawn(ask)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
