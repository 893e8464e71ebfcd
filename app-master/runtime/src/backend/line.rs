//! The driver's end of its link with one executor, over each connection that the executor makes.

use stokehold_protocol::Span;
use stokehold_scheduler::{ClusterSettings, Event, ExecutorId, MISSED_HEARTBEATS, ToExecutor};
use tokio::sync::mpsc;

use crate::events::Events;
use crate::net::{Accepted, Break, Link};

pub(super) struct Line {
    pub executor: ExecutorId,
    pub link: Link<ToExecutor>,
    /// The executor's later connections. Each replaces the one before, which may look alive from here.
    pub streams: mpsc::UnboundedReceiver<Accepted>,
    pub settings: ClusterSettings,
    pub events: Events,
}

impl Line {
    /// Returns when the driver has let the executor go, or else with why it must give up on it.
    pub async fn hold(mut self, mut stream: Accepted) -> Option<String> {
        let (executor, timeout) = (self.executor, Span(self.settings.timeout));
        loop {
            let deliver = |message| self.events.send(Event::FromExecutor(executor, message));
            let cause = tokio::select! {
                Some(next) = self.streams.recv() => {
                    stream = next;
                    continue;
                }
                end = self.link.carry(stream, MISSED_HEARTBEATS, deliver) => match end {
                    Break::Farewell => return None,
                    Break::Silence => return Some(format!("sent no heartbeat for {timeout}")),
                    Break::Unsendable(error) => return Some(format!("could not be sent a message: {error}")),
                    Break::Dropped(error) => error,
                },
            };
            self.events.send(Event::ExecutorReachable(executor, false));
            let Some(next) = self.next_stream().await else {
                return Some(format!("lost its connection to the driver ({cause}), and made no other for {timeout}"));
            };
            self.events.send(Event::ExecutorReachable(executor, true));
            stream = next;
        }
    }

    /// It waits in steps, so that a pause of the driver expires nobody.
    async fn next_stream(&mut self) -> Option<Accepted> {
        for _ in 0..MISSED_HEARTBEATS {
            match tokio::time::timeout(self.settings.heartbeat_interval(), self.streams.recv()).await {
                Err(_) if !self.link.is_ended() => {}
                outcome => return outcome.ok()?,
            }
        }
        None
    }
}
