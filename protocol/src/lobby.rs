//! Accepting connections so that strangers cannot use up a process's memory or descriptors.
//!
//! A new connection waits in a lobby until its peer has proved something. The lobby has a fixed size, and those
//! who dawdle in it are disconnected to make room.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until};

/// How long a peer has to prove itself.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long it has while the lobby is full, which newcomers wait out in the kernel's queue. It is enough for a crowd
/// of real peers to finish their handshakes.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(1);
/// The same for a peer that has sent nothing.
const PATIENCE_WITH_SILENCE: Duration = Duration::from_millis(20);

/// How many newcomers may wait in the kernel's queue. With the usual 128, a crowd would keep real peers out of it.
const BACKLOG: i32 = 4096;

/// Lets one connection out of the lobby.
#[derive(Debug, Clone, Default)]
pub struct Pass(Arc<Signs>);

#[derive(Debug, Default)]
struct Signs {
    has_spoken: AtomicBool,
    is_granted: AtomicBool,
}

impl Pass {
    /// The peer has shown a secret or a token, so its connection is no longer shed.
    pub fn grant(&self) {
        self.0.is_granted.store(true, Ordering::Relaxed);
    }

    pub fn is_granted(&self) -> bool {
        self.0.is_granted.load(Ordering::Relaxed)
    }
}

struct Guest {
    since: Instant,
    pass: Pass,
    task: AbortHandle,
}

impl Guest {
    fn due(&self, is_full: bool) -> Instant {
        match is_full {
            false => self.since + PATIENCE,
            true if self.pass.0.has_spoken.load(Ordering::Relaxed) => self.since + PATIENCE_WHEN_FULL,
            true => self.since + PATIENCE_WITH_SILENCE,
        }
    }
}

/// Runs `serve` as a task for each connection that sends something, with at most `room` connections in the lobby.
pub async fn accept_forever<F: Future<Output: Send> + Send>(
    listener: TcpListener,
    room: usize,
    serve: impl FnOnce(TcpStream, Pass) -> F + Clone + Send + 'static,
) -> Infallible {
    _ = SockRef::from(&listener).listen(BACKLOG);
    let (mut lobby, mut is_starved) = (Vec::<Guest>::new(), false);
    loop {
        lobby.retain(|guest| !guest.pass.is_granted() && !guest.task.is_finished());
        let is_full = std::mem::take(&mut is_starved) || lobby.len() >= room;
        let first = lobby.iter().map(|guest| guest.due(is_full)).enumerate().min_by_key(|(_, due)| *due);
        match first {
            Some((at, due)) if due <= Instant::now() => {
                lobby.remove(at).task.abort();
                // Its descriptor is closed only once its task has had a turn.
                tokio::task::yield_now().await;
            }
            _ if is_full => sleep(PATIENCE_WITH_SILENCE / 4).await,
            _ => tokio::select! {
                () = sleep_until(first.map_or_else(Instant::now, |(_, due)| due)), if first.is_some() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => lobby.push(admit(socket, serve.clone())),
                    // Most likely the process is out of descriptors.
                    Err(_) => is_starved = true,
                },
            },
        }
    }
}

fn admit<F: Future<Output: Send> + Send>(
    socket: TcpStream,
    serve: impl FnOnce(TcpStream, Pass) -> F + Send + 'static,
) -> Guest {
    let pass = Pass::default();
    let own = pass.clone();
    let task = tokio::spawn(async move {
        if socket.set_nodelay(true).and(socket.peek(&mut [0]).await).is_ok_and(|count| count > 0) {
            own.0.has_spoken.store(true, Ordering::Relaxed);
            serve(socket, own).await;
        }
    });
    Guest { since: Instant::now(), pass, task: task.abort_handle() }
}
