//! Choosing the best of the nodes that will have a container, from the first few that its pool offers.
//!
//! `books/constraint.rs` says which nodes will have it at all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stokehold_protocol::{ExecutorGroup, NodeName, Resources, Role};

use crate::books::{App, Books, PoolId, Room};
use crate::rules::Placement;

/// The nodes of a driver and of its minimum executors.
pub struct Gang {
    /// None for a driver outside the cluster.
    pub driver: Option<NodeName>,
    pub executors: Vec<NodeName>,
}

/// A node for one executor: a preferred one, else the best that nothing speaks against, else any.
pub fn place(
    books: &Books,
    app: &App,
    pool: PoolId,
    size: &Resources,
    group: Option<&ExecutorGroup>,
) -> Option<NodeName> {
    let has_room = |name| books.nodes().get(name).is_some_and(|node| node.is_in(pool) && node.free().holds(size));
    let mut preferred = group.iter().flat_map(|group| &group.preferred_nodes);
    let found = preferred.find(|name| !app.shuns(name, group) && has_room(*name));
    let found = found.or_else(|| books.pools().fitting(pool, size, Room::Free).find(|name| !app.shuns(name, group)));
    found.or_else(|| books.pools().fitting(pool, size, Room::Free).next()).cloned()
}

/// Nodes for a driver and all its minimum executors, or nothing.
///
/// A gang that can fit at all is found: one node more than it has executors leaves room wherever the driver goes,
/// and among as many for the driver, one displaces none.
pub fn place_gang(books: &Books, app: &App, room: Room) -> Option<Gang> {
    let (driver_size, size) = (app.size(Role::Driver), app.size(Role::Executor));
    let (wanted, pool) = (u64::from(app.spec().executors.reserved()), app.pool(Role::Executor));
    let enough = wanted as usize + 1 + app.shunned.len();
    let hosts: Vec<_> = books.pools().fitting(pool, &size, room).take(enough).collect();
    let vacancies = hosts.iter().map(|name| books[*name].room(room).count_of(&size)).fold(0, u64::saturating_add);
    let spare = vacancies.checked_sub(wanted)?;
    let displaced = |name: &NodeName| {
        let (room, is_host) = (books[name].room(room), books[name].is_in(pool));
        if is_host { room.count_of(&size) - (&room - &driver_size).count_of(&size) } else { 0 }
    };
    let drivers = books.pools().fitting(app.pool(Role::Driver), &driver_size, room).take(enough + 1);
    let driver = drivers
        .filter(|name| hosts.len() == enough || displaced(name) <= spare)
        .min_by_key(|name| (app.shuns(name, None), displaced(name)))
        .filter(|_| !app.is_external());
    if driver.is_none() && !app.is_external() {
        return None;
    }

    // A higher rank goes first: with `Spread` the most vacancies, with `Pack` the index's own order.
    let rank = |at: usize, left: u64| {
        let roominess = if books.pools().placement == Placement::Spread { left } else { 0 };
        (left > 0, !app.shuns(hosts[at], None), roominess, Reverse(at), left)
    };
    let vacancies = |name: &NodeName| match books[name].room(room) {
        room if Some(name) == driver => (room - &driver_size).count_of(&size),
        room => room.count_of(&size),
    };
    let mut ranked: BinaryHeap<_> = hosts.iter().enumerate().map(|(at, name)| rank(at, vacancies(name))).collect();
    let mut executors = Vec::new();
    for _ in 0..wanted {
        let mut best = ranked.peek_mut()?;
        let (.., Reverse(at), left) = *best;
        *best = rank(at, left.checked_sub(1)?);
        executors.push(hosts[at].clone());
    }
    Some(Gang { driver: driver.cloned(), executors })
}

/// Whether a queued application would be admitted to an idle cluster.
pub fn could_ever_admit(books: &Books, app: &App) -> bool {
    books.queues().capped(app.queue, |_| app.minimum()).is_none() && place_gang(books, app, Room::Whole).is_some()
}

/// Whether there is room for it now, if nobody else came first.
pub fn has_room_now(books: &Books, app: &App) -> bool {
    books.queues().lacking_room(app.queue, &app.minimum()).is_none() && place_gang(books, app, Room::Free).is_some()
}
