//! Accepting connections so that strangers cannot use up a process's memory or descriptors.
//!
//! A new connection waits in a lobby until its peer has proved something. The lobby has a fixed size, and whoever has
//! waited longest is disconnected to make room.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

/// How long a peer has to prove itself.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long it has when the lobby is full. Newcomers wait in the kernel's queue meanwhile.
const PATIENCE_WHEN_FULL: Duration = Duration::from_millis(100);

/// Lets one connection out of the lobby.
#[derive(Debug, Clone, Default)]
pub struct Pass(Arc<AtomicBool>);

impl Pass {
    /// The peer has shown a secret or a token, so its connection is no longer shed.
    pub fn grant(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_granted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Runs `serve` as a task for each connection, with at most `room` of them in the lobby.
pub async fn accept_forever<F: Future<Output: Send> + Send + 'static>(
    listener: TcpListener,
    room: usize,
    mut serve: impl FnMut(TcpStream, Pass) -> F,
) -> Infallible {
    let mut lobby = VecDeque::<(Instant, Pass, AbortHandle)>::new();
    loop {
        lobby.retain(|(_, pass, task)| !pass.is_granted() && !task.is_finished());
        let has_room = lobby.len() < room;
        let patience = if has_room { PATIENCE } else { PATIENCE_WHEN_FULL };
        let due = lobby.front().map_or_else(Instant::now, |(since, ..)| *since) + patience;
        tokio::select! {
            biased;
            () = sleep_until(due) => {
                let stranger = lobby.pop_front_if(|(_, pass, _)| !pass.is_granted());
                stranger.into_iter().for_each(|(.., task)| task.abort());
                // Its descriptor is closed only once its task has had a turn.
                tokio::task::yield_now().await;
            }
            accepted = listener.accept(), if has_room => match accepted {
                Ok((socket, _)) => {
                    drop(socket.set_nodelay(true));
                    let pass = Pass::default();
                    lobby.push_back((Instant::now(), pass.clone(), tokio::spawn(serve(socket, pass)).abort_handle()));
                }
                // Most likely it is out of descriptors, and trying again at once would only spin.
                Err(_) => {
                    tokio::time::sleep(PATIENCE_WHEN_FULL).await;
                    lobby.drain(..).filter(|(_, pass, _)| !pass.is_granted()).for_each(|(.., task)| task.abort());
                }
            },
        }
    }
}
