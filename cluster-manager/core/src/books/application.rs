//! One application and its containers.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stokehold_protocol::{
    AppId, AppState, ContainerId, ExecutorGroup, ExitCause, Memory, NodeName, Resources, Role, Spec,
};

use super::Submission;
use super::roll::Roll;
use super::tally::Tally;
use super::{Account, Amount, Container, Ledger, Load, Meter, Need, Padding, PoolId, Promise, QueueId};
use crate::rules::DEFAULT_QUEUE;
use crate::time::Time;

/// How many executors that have ended stay in an application's record.
pub const ENDED_LISTED: usize = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: AppState,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Queued,
    Admitted,
    /// Its containers are stopping; then it is queued again.
    Retrying,
    /// Its containers are stopping; then it ends like this.
    Ending(Outcome),
    Ended(Outcome),
}

/// A run of launches that each failed soon.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    pub rounds: u32,
    /// Containers below this index were placed before the last counted failure, so they belong to its round.
    pub next_round: u32,
}

/// The part of an application that changes, as it is stored. What bears on nodes and pools is for the books alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    pub phase: Phase,
    pub attempt: u32,
    /// How many attempts a planned eviction ended. They do not count against `maxAttempts`.
    #[serde(default)]
    pub excused: u32,
    #[serde(default, skip_serializing_if = "Padding::is_none")]
    pub(super) padding: Padding,
    pub submitted_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// The index of the latest driver.
    pub driver: Option<u32>,
    /// One entry for each executor's room that is kept for it.
    pub(super) reserved: Vec<NodeName>,
    pub wish_sequence: u64,
    pub(super) groups: Vec<ExecutorGroup>,
    /// The executors whose exits the driver has yet to acknowledge.
    pub unacknowledged: BTreeSet<u32>,
    pub streak: Streak,
    /// The latest failure that is being retried.
    pub setback: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    pub(super) meter: Meter,
    /// What the executors used that are no longer listed.
    #[serde(default, skip_serializing_if = "Amount::is_zero")]
    pub(super) used_by_unlisted: Amount,
    #[serde(default)]
    pub(super) ledger: Ledger,
}

impl AppRecord {
    pub fn new(padding: Padding, now: Time) -> Self {
        Self { attempt: 1, submitted_at: now, padding, ..Self::default() }
    }
}

/// An application's place in line: by priority, then by age.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub Reverse<i32>, pub AppId);

#[derive(Debug, Clone)]
pub struct App {
    pub id: AppId,
    pub submission: Arc<Submission>,
    pub record: AppRecord,
    /// Nodes on which a container failed to start, which are tried last.
    pub shunned: BTreeSet<NodeName>,
    pub queue: QueueId,
    /// Its account as it stands in its queues.
    pub posted: Account,
    /// Its need, and since when it has had that one.
    pub waiting: Option<(Need, Time)>,
    pub promise: Option<Promise>,
    /// The pool and the booked size of its driver, of its executors, and then of each of its groups.
    pub(super) pools: Vec<(PoolId, Resources)>,
    containers: Roll,
    tally: Tally,
}

impl App {
    pub fn new(id: AppId, submission: Submission, record: AppRecord, mut stored: Vec<Container>) -> Self {
        let (shunned, queue, posted, waiting, promise, pools, containers, tally) = Default::default();
        let submission = submission.into();
        let mut app =
            Self { id, submission, record, shunned, queue, posted, waiting, promise, pools, containers, tally };
        stored.sort_by_key(|container| container.id.index);
        stored.into_iter().for_each(|container| app.add(container));
        app
    }

    pub fn spec(&self) -> &Spec {
        &self.submission.spec
    }

    pub fn is_external(&self) -> bool {
        self.submission.external
    }

    pub fn padding(&self) -> &Padding {
        &self.record.padding
    }

    pub fn reserved(&self) -> &[NodeName] {
        &self.record.reserved
    }

    pub fn groups(&self) -> &[ExecutorGroup] {
        &self.record.groups
    }

    pub fn name(&self) -> &str {
        self.spec().name.as_deref().unwrap_or_else(|| self.spec().program_name())
    }

    pub fn queue_name(&self) -> &str {
        self.spec().queue.as_deref().unwrap_or(DEFAULT_QUEUE)
    }

    pub fn priority(&self) -> i32 {
        self.spec().priority.unwrap_or(0)
    }

    pub fn rank(&self) -> Rank {
        Rank(Reverse(self.priority()), self.id)
    }

    pub fn state(&self) -> AppState {
        match &self.record.phase {
            Phase::Queued => AppState::Queued,
            Phase::Ended(outcome) => outcome.state,
            _ if self.driver().is_some_and(|driver| driver.pid.is_some()) => AppState::Running,
            _ => AppState::Starting,
        }
    }

    pub fn shuns(&self, node: &NodeName, group: Option<&ExecutorGroup>) -> bool {
        self.shunned.contains(node) || group.is_some_and(|group| group.avoided_nodes.contains(node))
    }

    pub fn is_queued(&self) -> bool {
        self.record.phase == Phase::Queued
    }

    /// Whether it has been admitted, and has not ended.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.record.phase, Phase::Queued | Phase::Ended(_))
    }

    /// Whether it may still be given executors.
    pub fn is_active(&self) -> bool {
        self.record.phase == Phase::Admitted
    }

    /// When its time runs out.
    pub fn deadline(&self) -> Option<Time> {
        Some(self.record.started_at? + self.spec().timeout?.0)
    }

    pub fn driver(&self) -> Option<&Container> {
        self.containers.get(self.record.driver?)
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(id.index).filter(|container| container.id == id)
    }

    pub fn containers(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.containers.all()
    }

    pub fn live(&self) -> impl Iterator<Item = &Container> {
        self.containers.live()
    }

    pub fn live_ids(&self) -> Vec<ContainerId> {
        self.live().map(|container| container.id).collect()
    }

    pub fn live_executors(&self) -> impl Iterator<Item = &Container> {
        self.live().filter(|container| container.role() == Role::Executor)
    }

    pub fn unacknowledged(&self) -> impl Iterator<Item = &Container> {
        let ended = |index: &u32| self.containers.get(*index).expect("an exit stays listed until it is acknowledged");
        self.record.unacknowledged.iter().map(ended)
    }

    /// Everything that it holds.
    pub fn booked(&self) -> Load {
        self.load_of_executors(self.record.reserved.len()) + &self.tally.booked
    }

    /// What so many executors of the spec's size take.
    pub(super) fn load_of_executors(&self, count: usize) -> Load {
        if count == 0 { Load::default() } else { Load::of(&self.size(Role::Executor), count as u64) }
    }

    /// What its containers hold that have notice or are stopping.
    pub fn leaving(&self) -> &Load {
        &self.tally.leaving
    }

    /// How many executors short of its guaranteed room it is.
    pub fn shortfall(&self) -> usize {
        let held = self.tally.staying + self.record.reserved.len();
        if self.is_active() { (self.spec().executors.reserved() as usize).saturating_sub(held) } else { 0 }
    }

    /// Whether it holds more than its minimum.
    pub fn has_spare(&self) -> bool {
        self.tally.staying + self.record.reserved.len() > self.spec().executors.reserved() as usize
    }

    /// Whether it wants more executors than it has.
    pub fn is_hungry(&self) -> bool {
        self.record.groups.iter().any(|group| self.missing(group) > 0)
    }

    /// How many more executors of `group` it wants and may have.
    pub fn missing(&self, group: &ExecutorGroup) -> usize {
        // An executor that finished its work keeps its place until the driver has had the chance to lower the count.
        let finished = self.unacknowledged().filter(|ended| ended.exit.as_ref().is_some_and(|exit| exit.is_success()));
        let finished = finished.filter(|executor| executor.group_name() == group.name).count();
        let held = self.tally.staying_in(&group.name) + finished;
        let max = self.spec().executors.max.unwrap_or(Spec::MAX_EXECUTORS) as usize;
        (group.count as usize).saturating_sub(held).min(max.saturating_sub(self.tally.executors))
    }

    /// What is booked for its driver, or for an executor of the spec's size.
    pub fn size(&self, role: Role) -> Resources {
        self.record.padding.size(self.spec(), role)
    }

    /// What is booked for its admission.
    pub fn minimum(&self) -> Load {
        self.record.padding.minimum(self.spec())
    }

    /// What is booked for an executor of a group.
    pub fn size_of(&self, group: &ExecutorGroup) -> Resources {
        self.record.padding.around(Role::Executor, self.program_size(Some(group)))
    }

    /// What the program gets in an executor of a group, or else in the driver.
    pub fn program_size(&self, group: Option<&ExecutorGroup>) -> Resources {
        let Some(group) = group else { return self.spec().driver_resources() };
        let stated = self.spec().executor_resources();
        match &group.resources {
            Some(size) if size.disk.is_zero() => Resources { disk: stated.disk, ..size.times(1) },
            size => size.as_ref().map_or(stated, |size| size.times(1)),
        }
    }

    pub fn next_container_id(&self) -> ContainerId {
        ContainerId { app: self.id, attempt: self.record.attempt, index: self.placed() }
    }

    /// How many containers it has had. The latest always stays listed.
    fn placed(&self) -> u32 {
        self.containers.next_index()
    }

    pub fn unlisted(&self) -> u32 {
        self.placed() - self.containers.all().len() as u32
    }

    /// Whether that may be one of the executors that have been pruned.
    pub fn has_unlisted(&self, id: ContainerId) -> bool {
        id.app == self.id && id.index < self.placed() && self.containers.get(id.index).is_none()
    }

    /// Forgets the oldest executors that have ended, beyond [`ENDED_LISTED`], and returns them. Those that failed go
    /// last, and none goes that its driver has yet to hear of or that has just `changed`.
    pub(super) fn prune(&mut self, changed: &[ContainerId]) -> Vec<ContainerId> {
        if self.containers.ended() <= ENDED_LISTED {
            return Vec::new();
        }
        let ended = self.containers().filter(|it| it.role() == Role::Executor);
        let ended = ended.filter_map(|it| Some((it.exit.as_ref()?, it.id)));
        let mut ended: Vec<_> =
            ended.map(|(exit, id)| (!exit.is_success() && exit.cause != ExitCause::Stopped, id)).collect();
        let surplus = ended.len().saturating_sub(ENDED_LISTED);
        ended.retain(|(_, id)| {
            changed.binary_search(id).is_err()
                && !self.record.unacknowledged.contains(&id.index)
                && id.index + 1 < self.placed()
        });
        ended.sort_by_key(|(has_failed, _)| *has_failed);
        let gone = self.containers.remove(&ended.iter().take(surplus).map(|(_, id)| id.index).collect());
        self.record.used_by_unlisted = gone.iter().fold(self.record.used_by_unlisted, |sum, it| sum + it.amount_used());
        gone.iter().map(|container| container.id).collect()
    }

    pub(super) fn add(&mut self, container: Container) {
        self.tally.count(&container, true);
        self.containers.push(container);
    }

    /// Changes a live container.
    pub(super) fn edit<T>(&mut self, id: ContainerId, change: impl FnOnce(&mut Container) -> T) -> T {
        let recount = |container: &mut Container| {
            self.tally.count(container, false);
            let outcome = change(container);
            self.tally.count(container, true);
            outcome
        };
        self.containers.edit(id.index, recount).expect("only containers that have ended are pruned")
    }

    pub(super) fn note_use(&mut self, id: ContainerId, peak: Option<Memory>, cpu_milliseconds: Option<u64>, now: Time) {
        self.containers.edit(id.index, |container| {
            container.peak_memory = container.peak_memory.max(peak);
            cpu_milliseconds.into_iter().for_each(|time| container.meter_use(time, now));
        });
    }
}
