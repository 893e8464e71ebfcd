//! Executors that are leaving. Each finishes its tasks and copies its map outputs to a keeper, which is a node's
//! agent. Readers turn to the keeper only once the executor has gone, so plans never change.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::blocks::{Keeper, OutputId};
use crate::ids::{ExecutorId, ShuffleId, TaskId};

/// What the manager says about an executor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Best first.
    pub keepers: Vec<Keeper>,
    /// Whether it will be stopped soon: it is preempted or evicted, or its node is being drained.
    pub has_notice: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyLeaving {
    Idle,
    Excluded,
    Notice,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    HandOver(Keeper, Vec<OutputId>),
    Go,
    /// Being idle is no reason to lose outputs.
    Stay,
}

#[derive(Default)]
pub struct Departures {
    standings: HashMap<ExecutorId, Standing>,
    leaving: BTreeMap<ExecutorId, Departure>,
    /// Those that had to stay. What they did hand over is not sent again.
    stayed: HashMap<ExecutorId, Departure>,
    moved: BTreeMap<ExecutorId, Move>,
    keepers: HashMap<ShuffleId, BTreeSet<Keeper>>,
}

struct Departure {
    reason: WhyLeaving,
    keeper: Option<Keeper>,
    /// Each output is asked for once.
    asked: BTreeSet<OutputId>,
    kept: BTreeSet<OutputId>,
    /// Requests that the executor has not finished.
    requests: usize,
    /// Whether one of them has failed. An output that the executor has lost is skipped, and is no failure.
    failed: bool,
    /// Whether the executor may have outputs that have not been asked for.
    unlisted: bool,
}

struct Move {
    keeper: Keeper,
    /// The first task whose executor had been told.
    since: TaskId,
    shuffles: BTreeSet<ShuffleId>,
}

impl Departures {
    pub fn set_standing(&mut self, executor: ExecutorId, standing: Standing) {
        self.standings.insert(executor, standing);
    }

    pub fn is_leaving(&self, executor: ExecutorId) -> bool {
        self.leaving.contains_key(&executor)
    }

    /// A later reason replaces an earlier one, and starts the hand-over again if it calls for another keeper.
    pub fn start(&mut self, executor: ExecutorId, reason: WhyLeaving) {
        let keepers = self.standings.get(&executor).map_or(&[][..], |standing| &standing.keepers);
        let keeper = keepers.first().cloned();
        let goes_on = |earlier: &Departure| {
            earlier.keeper == keeper
                || earlier.reason == reason && keepers.iter().any(|it| Some(it) == earlier.keeper.as_ref())
        };
        let resumed = self.stayed.remove(&executor).map(|it| Departure {
            asked: it.kept.clone(),
            failed: false,
            unlisted: true,
            ..it
        });
        let departure = match self.leaving.remove(&executor).or(resumed) {
            Some(earlier) if goes_on(&earlier) => Departure { reason, ..earlier },
            earlier => {
                let requests = earlier.map_or(0, |earlier| earlier.requests);
                let (asked, kept) = Default::default();
                Departure { reason, keeper, asked, kept, requests, failed: false, unlisted: true }
            }
        };
        self.leaving.insert(executor, departure);
    }

    /// One of its tasks has ended.
    pub fn look_again(&mut self, executor: ExecutorId) {
        self.leaving.entry(executor).and_modify(|departure| departure.unlisted = true);
    }

    pub fn steps(
        &mut self,
        outputs: impl Fn(ExecutorId) -> Vec<OutputId>,
        has_tasks: impl Fn(ExecutorId) -> bool,
    ) -> Vec<(ExecutorId, Step)> {
        let mut steps = Vec::new();
        let staying = self.leaving.extract_if(.., |&executor, departure| {
            let step = departure.step(|| outputs(executor), || has_tasks(executor));
            let stays = step == Some(Step::Stay);
            steps.extend(step.map(|step| (executor, step)));
            stays
        });
        self.stayed.extend(staying);
        steps
    }

    pub fn kept(&mut self, executor: ExecutorId, keeper: Keeper, output: OutputId) {
        if let Some(departure) = self.leaving.get_mut(&executor).filter(|it| it.keeper.as_ref() == Some(&keeper)) {
            departure.kept.insert(output);
        }
        self.keepers.entry(output.shuffle).or_default().insert(keeper);
    }

    pub fn request_ended(&mut self, executor: ExecutorId, failed: bool) {
        if let Some(departure) = self.leaving.get_mut(&executor) {
            departure.requests -= 1;
            departure.failed |= failed;
        }
    }

    /// Returns what outlives the executor, if anything does.
    pub fn gone(&mut self, executor: ExecutorId, next_task: TaskId) -> Option<(Keeper, BTreeSet<OutputId>)> {
        self.standings.remove(&executor);
        self.stayed.remove(&executor);
        let Departure { keeper, kept, .. } = self.leaving.remove(&executor)?;
        let mut shuffles: BTreeSet<_> = kept.iter().map(|output| output.shuffle).collect();
        shuffles.retain(|shuffle| self.keepers.contains_key(shuffle));
        let keeper = keeper.filter(|_| !shuffles.is_empty())?;
        self.moved.insert(executor, Move { keeper: keeper.clone(), since: next_task, shuffles });
        Some((keeper, kept))
    }

    /// What a new executor must be told.
    pub fn moves(&self) -> impl Iterator<Item = (ExecutorId, &Keeper)> {
        self.moved.iter().map(|(&executor, moved)| (executor, &moved.keeper))
    }

    pub fn has_moved_since(&self, executor: ExecutorId, task: TaskId) -> bool {
        self.moved.get(&executor).is_some_and(|moved| task < moved.since)
    }

    /// Returns the keepers that have files of the shuffle.
    pub fn forget(&mut self, shuffle: ShuffleId) -> BTreeSet<Keeper> {
        self.moved.retain(|_, moved| {
            moved.shuffles.remove(&shuffle);
            !moved.shuffles.is_empty()
        });
        self.keepers.remove(&shuffle).unwrap_or_default()
    }
}

impl Departure {
    fn step(&mut self, outputs: impl Fn() -> Vec<OutputId>, has_tasks: impl Fn() -> bool) -> Option<Step> {
        if self.requests > 0 {
            return None;
        }
        if let Some(keeper) = &self.keeper
            && std::mem::take(&mut self.unlisted)
        {
            let unasked: Vec<_> = outputs().into_iter().filter(|&output| self.asked.insert(output)).collect();
            if !unasked.is_empty() {
                self.requests += 1;
                return Some(Step::HandOver(keeper.clone(), unasked));
            }
        }
        if has_tasks() {
            return None;
        }
        let stays = self.reason == WhyLeaving::Idle
            && (self.failed || self.keeper.is_none())
            && outputs().iter().any(|output| !self.kept.contains(output));
        Some(if stays { Step::Stay } else { Step::Go })
    }
}
