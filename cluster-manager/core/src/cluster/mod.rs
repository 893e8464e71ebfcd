//! The books, the lifecycle, the scheduler and the timetable as one state machine.

#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;

use stokehold_protocol::{AppId, ContainerId, NodeName};

use crate::books::{
    App, Books, Changed, Container, Meter, Node, NodeRecord, Queue, QueueId, Refusal, Submission, Tenancy,
};
use crate::lifecycle::{Action, Events, Lifecycle, Milestone};
use crate::rules::Rules;
use crate::scheduling::{Placeholder, Scheduler};
use crate::time::Time;
use crate::timetable::{Edit, ReadyRun, Schedule, Timetable};

/// What a batch of events led to.
#[derive(Debug)]
pub struct Effects {
    pub changed: Changed,
    /// All the placeholders that should exist, if those have changed. They go before the actions, since a launch may
    /// need the room that a placeholder has.
    pub demand: Option<Vec<Placeholder>>,
    pub actions: Vec<Action>,
    pub milestones: Vec<Milestone>,
}

/// What a store hands back after a restart.
#[derive(Default)]
pub struct Snapshot {
    pub last_app: u64,
    /// The applications that have not ended.
    pub apps: Vec<App>,
    pub nodes: Vec<(NodeName, NodeRecord)>,
    pub meters: Vec<(String, Meter)>,
    pub schedules: BTreeMap<String, Schedule>,
}

/// Events come in through [`Cluster::at`]. [`Cluster::advance`] then returns what to store and what to do.
pub struct Cluster {
    rules: Rules,
    books: Books,
    lifecycle: Lifecycle,
    scheduler: Scheduler,
    timetable: Timetable,
}

impl Cluster {
    pub fn restore(rules: Rules, snapshot: Snapshot, now: Time) -> Self {
        let (mut books, mut lifecycle) = (Books::default(), Lifecycle::default());
        books.configure(&rules);
        snapshot.meters.into_iter().for_each(|(queue, meter)| books.restore_meter(&queue, meter));
        for (name, record) in snapshot.nodes {
            let unheard_of = rules.pod_prefix.as_ref().map(|_| Tenancy::default());
            books.add_node(&name, Node::new(record, unheard_of, now), false);
        }
        snapshot.apps.into_iter().for_each(|app| books.add_app(app, false, now));
        lifecycle.at(&mut books, &rules, now).adopt(snapshot.last_app);
        Self {
            rules,
            books,
            lifecycle,
            scheduler: Scheduler::default(),
            timetable: Timetable::restore(snapshot.schedules),
        }
    }

    /// The cluster as it is stored, with what this one knows of Kubernetes' nodes. It is only for looking at.
    pub fn rolled_back(&self, snapshot: Snapshot, now: Time) -> Self {
        let mut stored = Self::restore(self.rules.clone(), snapshot, now);
        for (name, node) in self.nodes() {
            stored.books.edit_node(name, |_, tenancy| tenancy.clone_from(&node.tenancy));
            stored.books.hear_from(name, node.last_heard);
        }
        stored.books.post_all(now);
        stored
    }

    /// Takes new settings. Nothing that runs is stopped for them, except by preemption.
    pub fn reconfigure(&mut self, rules: Rules) {
        self.books.configure(&rules);
        self.rules = rules;
    }

    /// For telling it what has happened.
    pub fn at(&mut self, now: Time) -> Events<'_> {
        self.lifecycle.at(&mut self.books, &self.rules, now)
    }

    pub fn edit_schedule(&mut self, name: &str, edit: Edit, now: Time) -> Result<(), Refusal> {
        self.timetable.edit(name, edit, &mut self.lifecycle.at(&mut self.books, &self.rules, now), now)
    }

    /// Takes the submission that was made for one of [`Timetable::ready`], or why none could be.
    pub fn start_run(
        &mut self,
        run: &ReadyRun,
        submission: Result<Submission, String>,
        now: Time,
    ) -> Result<(), Refusal> {
        self.timetable.start(run, submission, &mut self.lifecycle.at(&mut self.books, &self.rules, now))
    }

    /// Has the next [`Effects`] enter what the unfinished applications have booked and used so far.
    pub fn enter_usage(&mut self, now: Time) {
        self.books.enter_usage(now);
    }

    /// For a store from a backup: what was unfinished or due then may have run since, and must not run again.
    pub fn abandon_all(&mut self, now: Time) {
        self.at(now).abandon_all();
        self.timetable.abandon_all(now);
    }

    /// Whether [`Events::submit`] would accept this.
    pub fn check(&self, submission: &Submission) -> Result<(), Refusal> {
        self.lifecycle.check(&self.books, &self.rules, submission)
    }

    /// Ends a batch of events: fires the timers that are due, and schedules.
    pub fn advance(&mut self, now: Time) -> Effects {
        self.at(now).fire_timers();
        self.timetable.fire(&mut self.lifecycle.at(&mut self.books, &self.rules, now), now);
        let demand = self.scheduler.run(&mut self.books, &mut self.lifecycle, &self.rules, now);
        let (actions, milestones) = self.lifecycle.take_output();
        let mut changed = self.books.take_changed(now);
        changed.apps.iter().filter_map(|id| self.books.apps().get(id)).for_each(|app| self.timetable.note_end(app));
        changed.schedules = self.timetable.take_changed();
        Effects { changed, demand, actions, milestones }
    }

    /// When [`Cluster::advance`] must next be called, if no event comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        [self.lifecycle.next_deadline(), self.scheduler.next_review(), self.timetable.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Drops an application from memory if it has ended; from then on the store answers for it.
    pub fn forget_if_ended(&mut self, id: AppId) {
        if self.app(id).is_some_and(|app| app.state().is_final()) {
            self.books.forget(id);
            self.scheduler.forget(id);
        }
    }

    pub fn app(&self, id: AppId) -> Option<&App> {
        self.books.apps().get(&id)
    }

    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.books.apps().values()
    }

    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.books.nodes().get(name)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&NodeName, &Node)> {
        self.books.nodes().iter()
    }

    pub fn timetable(&self) -> &Timetable {
        &self.timetable
    }

    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.books[id]
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.books.container(id)
    }

    pub fn live_container(&self, id: ContainerId) -> Result<&Container, Refusal> {
        self.books.live_container(id)
    }
}
