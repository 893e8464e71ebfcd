//! The way to the driver's event loop, from any thread.

use stokehold_scheduler::Event;
use tokio::sync::mpsc;

#[derive(Clone)]
pub struct Events(mpsc::UnboundedSender<Event>);

impl Events {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Once the loop has stopped, events are dropped, which a job's waiter notices.
    pub fn send(&self, event: Event) {
        _ = self.0.send(event);
    }
}
