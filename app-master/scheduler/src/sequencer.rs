//! Numbers the messages of a link, so that each arrives once and in order however often its connection is replaced.
//! It touches no socket or clock.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// One frame of a link.
#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    /// How many of the other side's messages have arrived.
    received: u64,
    /// With how many came before it. A heartbeat has none.
    message: Option<(u64, T)>,
}

/// One end of a link.
pub struct Sequencer<T> {
    /// Kept until the other end says that they have arrived.
    unconfirmed: VecDeque<T>,
    /// The number of the first of those, and of the next to write on this connection.
    confirmed: u64,
    next: u64,
    received: u64,
}

impl<T> Default for Sequencer<T> {
    fn default() -> Self {
        Self { unconfirmed: VecDeque::new(), confirmed: 0, next: 0, received: 0 }
    }
}

impl<T> Sequencer<T> {
    pub fn push(&mut self, message: T) {
        self.unconfirmed.push_back(message);
    }

    /// On a new connection, everything that may have been lost is written again.
    pub fn rewind(&mut self) {
        self.next = self.confirmed;
    }

    pub fn next_to_write(&mut self) -> Option<Envelope<&T>> {
        let number = self.next;
        let message = self.unconfirmed.get((number - self.confirmed) as usize)?;
        self.next += 1;
        Some(Envelope { received: self.received, message: Some((number, message)) })
    }

    pub fn heartbeat(&self) -> Envelope<&T> {
        Envelope { received: self.received, message: None }
    }

    /// Returns the message, if it is the next one and not a repeat.
    pub fn open<U>(&mut self, Envelope { received, message }: Envelope<U>) -> Option<U> {
        while self.confirmed < received && self.unconfirmed.pop_front().is_some() {
            self.confirmed += 1;
        }
        self.next = self.next.max(self.confirmed);
        let (_, message) = message.filter(|(number, _)| *number == self.received)?;
        self.received += 1;
        Some(message)
    }
}
