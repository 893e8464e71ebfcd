//! What goes wrong.

use stokehold_protocol::ExitCause;

use super::*;

#[derive(Clone, Copy)]
pub enum Fault {
    /// A notice with all the grace that the executor needs.
    Drain,
    DroppedConnection,
    /// A proxy answers in the manager's place for a while.
    ForeignReplies,
    Preemption,
    Eviction,
    FullKeeper,
    Cancellation,
    Crash,
    CutOff,
    DamagedOutput,
    LostKeeper,
    FlakyTask,
    NoShows(NoShow),
    SickExecutor,
}

use Fault::*;

use super::manager::NoShow;
use super::network::Direction;
use super::world::{Happening, NODES, TIMEOUT};
use crate::blocks::CacheNews;
use crate::event_loop::Event;
use crate::tests::wired::keeper;

/// In order of harm.
pub const FAULTS: [Fault; 19] = [
    Drain,
    DroppedConnection,
    DroppedConnection,
    ForeignReplies,
    Preemption,
    Preemption,
    Eviction,
    FullKeeper,
    Cancellation,
    Crash,
    Crash,
    CutOff,
    DamagedOutput,
    DamagedOutput,
    LostKeeper,
    FlakyTask,
    NoShows(NoShow::Hangs),
    NoShows(NoShow::CannotReachItsDriver),
    SickExecutor,
];
/// How many of those lose nothing at all.
pub const HARMLESS: usize = 4;

impl World {
    pub fn inject(&mut self, fault: Fault) {
        if let NoShows(kind) = fault {
            let count = self.rng.usize(1..7);
            return self.manager.no_shows.extend(std::iter::repeat_n(kind, count));
        }
        let victims = self.executors.iter().filter(|(_, it)| it.has_joined && it.is_reachable()).map(|(&id, _)| id);
        let Some(id) = self.rng.choice(victims.collect::<Vec<_>>()) else { return };
        let (node, pick) = (NodeId(self.rng.u64(..NODES)), self.rng.usize(..1000));
        // How many tries of a task or a stage it may cost. One that costs four may fail a job.
        self.harm += match fault {
            Drain | DroppedConnection | ForeignReplies | NoShows(_) => 0,
            Preemption | Eviction | FullKeeper | Cancellation => 0,
            Crash | CutOff | FlakyTask => 1,
            // A keeper's failure is not believed from a task that was planned before the move.
            DamagedOutput | LostKeeper => 2,
            SickExecutor => 4,
        };
        match fault {
            Drain | Preemption => {
                self.executor(id).notice.get_or_insert(node);
                self.start_executors();
                let grace = self.latency() * self.rng.u32(..8);
                if matches!(fault, Preemption) {
                    self.after(grace, Happening::Dies(id, ExitCause::Preempted));
                }
            }
            DroppedConnection => self.drop_connection(id),
            ForeignReplies => self.manager.hidden_until = self.now() + TIMEOUT.mul_f64(self.rng.f64() / 4.0),
            NoShows(_) => unreachable!(),
            Eviction => {
                let executor = self.executor(id);
                let evicted = std::mem::take(&mut executor.cache).into_keys();
                executor.news.extend(evicted.map(|(cache, partition)| CacheNews::Dropped { cache, partition }));
            }
            FullKeeper => self.next_upload_fails = true,
            Cancellation => {
                if let Some(&job) = self.jobs.keys().nth(pick % 2) {
                    self.cancelled.push(job);
                    self.after(Duration::ZERO, Happening::AtDriver(Event::JobCancelled(job)));
                }
            }
            Crash => self.kill(id, ExitCause::Exited),
            CutOff => {
                self.executor(id).cut_off = true;
                self.after(TIMEOUT, Happening::GivenUp(id));
            }
            DamagedOutput => {
                let outputs = &mut self.executor(id).outputs;
                if let Some(&output) = outputs.keys().nth(pick % outputs.len().max(1)) {
                    outputs.remove(&output);
                }
            }
            LostKeeper => self.kept.retain(|(at, _), _| *at != keeper(node)),
            FlakyTask => self.next_task_fails = true,
            SickExecutor => self.executor(id).sick = true,
        }
    }

    /// The broken connection and the manager's report come in either order.
    pub fn kill(&mut self, id: ExecutorId, cause: ExitCause) {
        if std::mem::replace(&mut self.executor(id).dead, true) {
            return;
        }
        let (noticed, reported) = (self.arrival(id, Direction::Up), self.latency() * self.rng.u32(1..4));
        self.after(reported, Happening::ExitNoted(id, cause));
        if self.executors[&id].has_joined {
            self.at(noticed, Happening::AtDriver(Event::ExecutorReachable(id, false)));
            self.at(noticed + TIMEOUT, Happening::GivenUp(id));
        }
    }
}
