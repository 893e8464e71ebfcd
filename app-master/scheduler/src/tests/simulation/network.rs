//! The connection between the driver and each executor, which may break at any moment with frames on their way.

use super::world::{self, Happening};
use super::*;
use crate::event_loop::Event;
use crate::messages::{ToDriver, ToExecutor};
use crate::sequencer::{Envelope, Sequencer};

#[derive(Clone, Copy)]
pub enum Direction {
    Down,
    Up,
}

#[derive(Default)]
pub struct Line {
    /// Which connection is in use. Frames of any other are lost.
    connection: u32,
    pub is_up: bool,
    at_driver: Sequencer<ToExecutor>,
    at_executor: Sequencer<ToDriver>,
    /// When the last frame in each direction arrives. A connection keeps its order.
    arrivals: [Duration; 2],
}

impl World {
    pub fn send_to_driver(&mut self, id: ExecutorId, message: ToDriver) {
        self.executor(id).line.at_executor.push(message);
        self.write_frames(id);
    }

    pub fn send_to_executor(&mut self, id: ExecutorId, message: ToExecutor) {
        self.executor(id).line.at_driver.push(message);
        self.write_frames(id);
    }

    fn write_frames(&mut self, id: ExecutorId) {
        while let line @ Line { is_up: true, .. } = &mut self.executor(id).line {
            let (direction, bytes) = match (line.at_driver.next_to_write(), &mut line.at_executor) {
                (Some(envelope), _) => (Direction::Down, postcard::to_allocvec(&envelope).unwrap()),
                (None, at_executor) => match at_executor.next_to_write() {
                    Some(envelope) => (Direction::Up, postcard::to_allocvec(&envelope).unwrap()),
                    None => return,
                },
            };
            let (connection, arrival) = (line.connection, self.arrival(id, direction));
            self.at(arrival, Happening::Frame { id, connection, direction, bytes });
        }
    }

    pub fn arrival(&mut self, id: ExecutorId, direction: Direction) -> Duration {
        let delay = self.latency() + if self.executors[&id].cut_off { world::TIMEOUT } else { Duration::ZERO };
        let earliest = self.now() + delay;
        let last = &mut self.executor(id).line.arrivals[direction as usize];
        *last = earliest.max(*last);
        *last
    }

    pub fn frame_arrives(&mut self, id: ExecutorId, connection: u32, direction: Direction, bytes: &[u8]) {
        let line = &mut self.executor(id).line;
        match direction {
            _ if line.connection != connection => {}
            Direction::Down => {
                let message = line.at_executor.open(postcard::from_bytes::<Envelope<_>>(bytes).unwrap());
                message.into_iter().for_each(|message| self.receive(id, message));
            }
            Direction::Up => {
                let message = line.at_driver.open(postcard::from_bytes::<Envelope<_>>(bytes).unwrap());
                message.into_iter().for_each(|message| self.tell_driver(Event::FromExecutor(id, message)));
            }
        }
    }

    pub fn drop_connection(&mut self, id: ExecutorId) {
        let line = &mut self.executor(id).line;
        if std::mem::take(&mut line.is_up) {
            line.connection += 1;
            self.driver.tell(Event::ExecutorReachable(id, false));
            let pause = self.latency() * 3;
            self.after(pause, Happening::Dials(id));
        }
    }

    pub fn dial(&mut self, id: ExecutorId) {
        if !self.executors[&id].is_reachable() || !self.executors[&id].has_joined && !self.register(id) {
            return;
        }
        let line = &mut self.executor(id).line;
        line.is_up = true;
        line.at_driver.rewind();
        line.at_executor.rewind();
        self.driver.tell(Event::ExecutorReachable(id, true));
        self.write_frames(id);
    }
}
