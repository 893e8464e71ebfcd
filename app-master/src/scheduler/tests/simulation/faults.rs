//! What goes wrong.

use super::super::wired::keeper;
use super::world::{GIVE_UP, Happening, NODES};
use super::*;
use crate::block::CacheNews;

#[derive(Clone, Copy)]
pub enum Fault {
    /// A notice with all the grace that the executor needs.
    Drain,
    Preemption,
    Eviction,
    FullKeeper,
    Cancellation,
    Crash,
    CutOff,
    DamagedOutput,
    LostKeeper,
    FlakyTask,
    SickExecutor,
}

use Fault::*;

/// In order of harm.
pub const FAULTS: [Fault; 14] = [
    Drain,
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
    SickExecutor,
];

impl World {
    pub fn inject(&mut self, fault: Fault) {
        let victims = self.executors.iter().filter(|(_, executor)| executor.is_reachable()).map(|(&id, _)| id);
        let Some(id) = self.rng.choice(victims.collect::<Vec<_>>()) else { return };
        let (node, pick) = (NodeId(self.rng.u64(..NODES)), self.rng.usize(..1000));
        // How many tries of a task or a stage it may cost. One that costs four may fail a job.
        self.harm += match fault {
            Drain | Preemption | Eviction | FullKeeper | Cancellation => 0,
            Crash | CutOff | FlakyTask => 1,
            // A keeper's failure is not believed from a task that was planned before the move.
            DamagedOutput | LostKeeper => 2,
            SickExecutor => 4,
        };
        match fault {
            Drain | Preemption => {
                (self.executor(id).warned, self.executor(id).written_off) = (true, true);
                let notice = || Event::StandingChanged(id, Standing { keepers: vec![keeper(node)], has_notice: true });
                let (repeat, grace) = (self.latency(), self.latency() * self.rng.u32(..8));
                self.after(Duration::ZERO, Happening::AtDriver(notice()));
                self.after(repeat, Happening::AtDriver(notice()));
                if matches!(fault, Preemption) {
                    self.after(grace, Happening::Dies(id));
                }
            }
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
            Crash => self.kill(id),
            CutOff => {
                self.executor(id).cut_off = true;
                self.after(GIVE_UP, Happening::ReportedLost(id));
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

    /// The broken connection and the manager's report come in either order, and the report may come twice.
    pub fn kill(&mut self, id: ExecutorId) {
        if !std::mem::replace(&mut self.executor(id).dead, true) {
            let noticed = self.arrival(id, 1);
            self.at(noticed, Happening::AtDriver(Event::ExecutorDisconnected(id)));
            for _ in 0..self.rng.u8(1..=2) {
                let reported = self.latency() * self.rng.u32(1..10);
                self.after(reported, Happening::ReportedLost(id));
            }
        }
    }
}
