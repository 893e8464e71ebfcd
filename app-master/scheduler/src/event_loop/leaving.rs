//! The loop's part in an executor's going, whether that was arranged or not.

use std::time::Instant;

use super::EventLoop;
use crate::backend::Request;
use crate::block::Keeper;
use crate::ids::{ExecutorId, ShuffleId, TaskId};
use crate::net::{HandOverNews, ToExecutor};
use crate::scheduler::ExecutorLoss;
use crate::scheduler::dag::DagEvent;
use crate::scheduler::departures::{Reason, Standing, Step};

/// Of executors that went before these, a fetch learns by waiting.
const GONE_REMEMBERED: usize = 1024;

impl EventLoop {
    pub(super) fn standing_changed(&mut self, executor: ExecutorId, standing: Standing, now: Instant) {
        if self.backend.has_executor(executor) {
            let has_notice = standing.has_notice;
            self.departures.set_standing(executor, standing);
            if has_notice {
                self.start_leaving(executor, Reason::Notice, now);
            }
        }
    }

    pub(super) fn start_leaving(&mut self, executor: ExecutorId, reason: Reason, now: Instant) {
        if self.backend.has_executor(executor) {
            tracing::info!(%executor, ?reason, "an executor is leaving");
            self.backend.set_in_service(executor, false, now);
            self.departures.start(executor, reason);
        }
    }

    pub(super) fn see_off_executors(&mut self, now: Instant) {
        while let Some((_, executor)) = self.backend.spare_executor().filter(|&(due, _)| due <= now) {
            match self.dag.caches.has_blocks_on(executor) {
                true => self.backend.set_in_service(executor, true, now),
                false => self.start_leaving(executor, Reason::Idle, now),
            }
        }
        let outputs = |executor| self.dag.outputs.outputs_of(executor).collect();
        for (executor, step) in self.departures.steps(outputs, |executor| self.tasks.has_tasks_on(executor)) {
            match step {
                Step::HandOver(keeper, outputs) => self.backend.send(executor, ToExecutor::HandOver(keeper, outputs)),
                Step::Go => self.release(executor),
                Step::Stay => self.backend.set_in_service(executor, true, now),
            }
        }
    }

    pub(super) fn handed_over(&mut self, executor: ExecutorId, keeper: Keeper, news: HandOverNews) {
        match news {
            HandOverNews::Kept(output) => {
                self.departures.kept(executor, keeper, output);
                if !self.dag.outputs.has_shuffle(output.shuffle) {
                    self.delete_kept(output.shuffle);
                }
            }
            HandOverNews::Ended(outcome) => {
                if let Err(cause) = &outcome {
                    tracing::warn!("executor {executor} cannot hand over its shuffle files: {cause}");
                }
                self.departures.request_ended(executor, outcome.is_err());
            }
        }
    }

    pub(super) fn delete_kept(&mut self, shuffle: ShuffleId) {
        for keeper in self.departures.forget(shuffle) {
            self.backend.request(Request::DeleteKept(keeper, shuffle));
        }
    }

    /// Whether `task`, which could not fetch from `source`, would now look for those outputs elsewhere.
    pub(super) fn has_moved_since(&mut self, source: ExecutorId, task: TaskId) -> bool {
        // Its grace has run out, and this is the first news of it.
        if self.departures.is_leaving(source) {
            self.release(source);
        }
        self.departures.has_moved_since(source, task)
    }

    fn release(&mut self, executor: ExecutorId) {
        self.backend.request(Request::Release(executor));
        self.lose_executor(executor, &ExecutorLoss { cause: format!("executor {executor} has left"), counts: false });
    }

    pub(super) fn lose_executor(&mut self, executor: ExecutorId, loss: &ExecutorLoss) {
        self.remove_executor(executor, loss);
        self.reporter.ledger().executor_lost(executor, loss, jiff::Timestamp::now());
        self.tasks.executor_lost(executor, loss).into_iter().for_each(|event| self.tell_dag(event));
    }

    /// The true cause of a failed fetch, if the executor took its outputs with it.
    pub(super) fn fate_of(&self, executor: ExecutorId) -> Option<String> {
        let has_moved = self.departures.moves().any(|(moved, _)| moved == executor);
        self.gone.iter().find(|(gone, _)| *gone == executor && !has_moved).map(|(_, fate)| fate.clone())
    }

    fn remove_executor(&mut self, executor: ExecutorId, loss: &ExecutorLoss) {
        if !self.backend.remove_executor(executor) {
            return;
        }
        let excused = self.departures.is_leaving(executor);
        if let Some((keeper, kept)) = self.departures.gone(executor, self.tasks.next_task()) {
            self.backend.send_to_all(|| ToExecutor::Moved(executor, keeper.clone()));
            self.tell_dag(DagEvent::OutputsKept(executor, keeper, kept));
        }
        self.backend.send_to_all(|| ToExecutor::Gone(vec![executor]));
        self.backend.blocks.write_off(executor);
        self.gone.truncate(GONE_REMEMBERED);
        self.gone.push_front((executor, loss.cause.clone()));
        self.tell_dag(DagEvent::ExecutorLost { executor, excused });
    }
}
