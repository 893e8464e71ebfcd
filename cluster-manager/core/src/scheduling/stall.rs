//! Applications that wait for each other.
//!
//! Admission cannot cause that, but losing nodes can: several applications fall below their minimum, and what each
//! still holds is what the others lack. Then the last in rank gives way, first with its executors, then with its
//! driver. The same holds if none could have its minimum, but their drivers keep each other from a single executor.

use std::collections::BTreeMap;

use stokehold_protocol::{AppId, NodeName, NoticeCause, Resources, Role};

use super::Scheduling;
use crate::books::{App, Books, Load, Queue, QueueId, Room};

/// The room that some applications hold, and will not give back by themselves.
#[derive(Default)]
pub struct Stuck {
    on_nodes: BTreeMap<NodeName, Resources>,
    in_queues: BTreeMap<String, Load>,
}

impl Stuck {
    pub fn of(books: &Books, apps: impl Iterator<Item = AppId>) -> Self {
        let mut stuck = Self::default();
        for app in apps.map(|id| &books[id]) {
            for (name, size) in holdings(app) {
                *stuck.on_nodes.entry(name.clone()).or_default() += size;
            }
            for queue in books.queues().path(app.queue) {
                *stuck.in_queues.entry(books[queue].name.clone()).or_default() += app.booked() - app.leaving();
            }
        }
        stuck
    }

    /// Whether `app` would have its minimum if everything else ended.
    pub fn leaves_room(&self, books: &Books, app: &App) -> bool {
        self.leaves_room_for(books, app, app.shortfall() as u64)
    }

    fn leaves_room_for(&self, books: &Books, app: &App, lacking: u64) -> bool {
        let (size, none) = (app.size(Role::Executor), Resources::default());
        let left = |name: &NodeName| {
            (books[name].room(Room::Whole) - self.on_nodes.get(name).unwrap_or(&none)).count_of(&size)
        };
        let mut vacancies =
            books.pools().fitting(app.pool(Role::Executor), &size, Room::Whole).map(left).scan(0, |sum, more| {
                *sum = more.saturating_add(*sum);
                Some(*sum)
            });
        let load =
            |queue: &Queue| Load::of(&size, lacking) + self.in_queues.get(&queue.name).cloned().unwrap_or_default();
        vacancies.any(|sum| sum >= lacking) && books.queues().capped(app.queue, load).is_none()
    }
}

fn holdings(app: &App) -> impl Iterator<Item = (&NodeName, Resources)> {
    let staying = app.live().filter(|container| !container.is_leaving() && !container.external);
    let reserved = app.reserved().iter().map(|name| (name, app.size(Role::Executor)));
    staying.map(|container| (&container.node, container.resources.clone())).chain(reserved)
}

fn has_only_its_driver(app: &App) -> bool {
    app.live_executors().next().is_none() && app.reserved().is_empty()
}

/// Whether an application below its minimum would have it if it were the only one.
pub fn fits_alone(books: &Books, app: &App) -> bool {
    Stuck::of(books, [app.id].into_iter()).leaves_room(books, app)
}

impl Scheduling<'_> {
    pub(super) fn break_stall(&mut self) {
        // Room that is given up may go to somebody else, so the clock runs until the first has its minimum, or an
        // executor if it cannot have its minimum.
        let still_waits = |app: &App| has_only_its_driver(app) || fits_alone(self.books, app);
        let since =
            self.own.stalled_since.filter(|(first, _)| self.is_owed(*first) && still_waits(&self.books[*first]));
        self.own.stalled_since = since;
        let Some((first, last)) = self.stalled() else { return };
        let stalled_for = self.now.since(self.own.stalled_since.get_or_insert((first, self.now)).1);
        let is_under_way = self.books.lists().owed.iter().any(|rank| !self.books[rank.1].leaving().is_zero());
        if is_under_way || stalled_for < self.rules.stall / 2 {
            return;
        }
        let why = format!("the cluster lost room, and it and {first} each held what the other needed for its minimum");
        let has_executors =
            |id: &&AppId| holdings(&self.books[**id]).count() > usize::from(!self.books[**id].is_external());
        let had_its_chance = self.own.gave_way_to.contains_key(&last[0]) || !has_executors(&&last[0]);
        if stalled_for >= self.rules.stall && had_its_chance {
            if let Some(driver) = self.books[last[0]].driver().map(|driver| driver.id) {
                self.events().stop_container(driver, &why);
            }
        } else if let Some(&id) = last.iter().find(has_executors) {
            self.own.gave_way_to.insert(id, first);
            self.books.release_reservations(id, |_| true);
            for executor in self.books[id].live_executors().map(|executor| executor.id).collect::<Vec<_>>() {
                self.events().give_notice(executor, NoticeCause::Preempted, &why);
            }
        }
    }

    pub(super) fn is_owed(&self, id: AppId) -> bool {
        self.books.apps().get(&id).is_some_and(|app| self.books.lists().owed.contains(&app.rank()))
    }

    /// The first application that could have its minimum but for others that lack theirs, and those, last first.
    /// If there is none, and none of them can get an executor, it is the first that could have one but for the others.
    fn stalled(&self) -> Option<(AppId, Vec<AppId>)> {
        let owed = || self.books.lists().owed.iter().map(|rank| &self.books[rank.1]);
        let stuck = Stuck::of(self.books, owed().map(|app| app.id));
        if owed().any(|app| stuck.leaves_room(self.books, app)) {
            return None;
        }
        let is_idle = |app: &App| has_only_its_driver(app) && !stuck.leaves_room_for(self.books, app, 1);
        let could_work = |app: &&App| {
            app.is_hungry() && Stuck::of(self.books, [app.id].into_iter()).leaves_room_for(self.books, app, 1)
        };
        let first = owed().find(|app| fits_alone(self.books, app));
        let first = first.or_else(|| owed().all(is_idle).then(|| owed().find(could_work))?)?;
        let is_capped = |queue: &QueueId| self.books[*queue].is_bounded();
        let cap = self.books.queues().path(first.queue).filter(is_capped).last();
        let is_in_the_way = |app: &&App| {
            holdings(app).any(|(name, _)| self.books[name].is_in(first.pool(Role::Executor)))
                || cap.is_some_and(|cap| self.books.queues().is_within(app.queue, cap))
        };
        let others: Vec<_> =
            owed().rev().filter(|app| app.id != first.id).filter(is_in_the_way).map(|a| a.id).collect();
        Some((first.id, others)).filter(|(_, others)| !others.is_empty())
    }
}
