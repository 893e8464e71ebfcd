//! The loop's part in an executor's going, whether that was arranged or not.

use std::time::Instant;

use super::EventLoop;
use super::environment::{Environment, Request};
use crate::blocks::Keeper;
use crate::dag::DagEvent;
use crate::departures::{Standing, Step, WhyLeaving};
use crate::ids::{ExecutorId, ShuffleId, TaskId};
use crate::messages::{HandOverNews, ToExecutor};
use crate::task::ExecutorLoss;

/// Of executors that went before these, a fetch learns by waiting.
const GONE_REMEMBERED: usize = 1024;

impl<E: Environment> EventLoop<E> {
    pub(super) fn standing_changed(&mut self, executor: ExecutorId, standing: Standing, now: Instant) {
        if self.executors.has(executor) {
            let has_notice = standing.has_notice;
            self.departures.set_standing(executor, standing);
            if has_notice {
                self.start_leaving(executor, WhyLeaving::Notice, now);
            }
        }
    }

    pub(super) fn start_leaving(&mut self, executor: ExecutorId, reason: WhyLeaving, now: Instant) {
        if self.executors.has(executor) {
            tracing::info!(%executor, ?reason, "an executor is leaving");
            self.executors.set_in_service(executor, false, now);
            self.departures.start(executor, reason);
        }
    }

    pub(super) fn see_off_executors(&mut self, now: Instant) {
        while let Some((_, executor)) = self.executors.spare().filter(|&(due, _)| due <= now) {
            match self.dag.caches.has_blocks_on(executor) {
                true => self.executors.set_in_service(executor, true, now),
                false => self.start_leaving(executor, WhyLeaving::Idle, now),
            }
        }
        let outputs = |executor| self.dag.outputs.outputs_of(executor).collect();
        for (executor, step) in self.departures.steps(outputs, |executor| self.tasks.has_tasks_on(executor)) {
            match step {
                Step::HandOver(keeper, outputs) => self.executors.send(executor, ToExecutor::HandOver(keeper, outputs)),
                Step::Go => self.release(executor),
                Step::Stay => self.executors.set_in_service(executor, true, now),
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
            self.environment.request(Request::DeleteKept(keeper, shuffle));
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
        self.environment.request(Request::Release(executor));
        self.lose_executor(executor, &ExecutorLoss { cause: format!("executor {executor} has left"), counts: false });
    }

    pub(super) fn lose_executor(&mut self, executor: ExecutorId, loss: &ExecutorLoss) {
        self.remove_executor(executor, loss);
        self.environment.record(|ledger, now| ledger.executor_lost(executor, loss, now));
        self.tasks.executor_lost(executor, loss).into_iter().for_each(|event| self.tell_dag(event));
    }

    /// The true cause of a failed fetch, if the executor took its outputs with it.
    pub(super) fn fate_of(&self, executor: ExecutorId) -> Option<String> {
        let has_moved = self.departures.moves().any(|(moved, _)| moved == executor);
        self.gone.iter().find(|(gone, _)| *gone == executor && !has_moved).map(|(_, fate)| fate.clone())
    }

    fn remove_executor(&mut self, executor: ExecutorId, loss: &ExecutorLoss) {
        if !self.executors.remove(executor) {
            return;
        }
        let excused = self.departures.is_leaving(executor);
        if let Some((keeper, kept)) = self.departures.gone(executor, self.tasks.next_task()) {
            self.executors.send_to_all(|| ToExecutor::Moved(executor, keeper.clone()));
            self.tell_dag(DagEvent::OutputsKept(executor, keeper, kept));
        }
        self.executors.send_to_all(|| ToExecutor::Gone(vec![executor]));
        self.environment.write_off(executor);
        self.gone.truncate(GONE_REMEMBERED);
        self.gone.push_front((executor, loss.cause.clone()));
        self.tell_dag(DagEvent::ExecutorLost { executor, excused });
    }
}
