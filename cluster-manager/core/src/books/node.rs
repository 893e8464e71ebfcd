//! One node, and the room that is booked on it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stokehold_protocol::{AppId, ContainerId, Pin, Platform, Resources, WHOLE_NAMESPACE};

use super::pool::Listing;
use super::{Container, PoolId, Room, Taint};
use crate::time::Time;

/// A node, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub identity: String,
    pub host: String,
    pub manager_host: Option<String>,
    pub agent_url: String,
    pub keeper_port: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keeper_key: Option<Pin>,
    pub platform: Platform,
    pub capacity: Resources,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub limits_enforced: bool,
    #[serde(default)]
    pub short_of_disk: bool,
    pub lost: bool,
    /// Its last heartbeat before it was lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silent_since: Option<Time>,
    pub draining: bool,
}

/// What Kubernetes says of a node. It is never stored, since the watches bring it anew after a restart.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tenancy {
    pub allocatable: Resources,
    /// The requests of every pod that is not booked here.
    pub others: Resources,
    /// How many pods the others leave room for.
    pub pod_slots: u32,
    pub ready: bool,
    pub cordoned: bool,
    pub labels: BTreeMap<String, String>,
    /// Only those that keep pods away.
    pub taints: Vec<Taint>,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub record: NodeRecord,
    /// On Kubernetes, where it counts as not ready until the watches have said otherwise.
    pub tenancy: Option<Tenancy>,
    pub booked: Resources,
    /// The part of that which has notice or is stopping.
    pub leaving: Resources,
    /// Room that is kept for applications that wait for it.
    pub held: Resources,
    pub residents: BTreeSet<ContainerId>,
    /// How many reservations each application has here.
    pub(super) reservations: BTreeMap<AppId, u32>,
    pub(super) listing: Listing,
    pub last_heard: Time,
}

impl Node {
    pub fn new(record: NodeRecord, tenancy: Option<Tenancy>, now: Time) -> Self {
        let (booked, leaving, held, residents, reservations, listing) = Default::default();
        Self { record, tenancy, booked, leaving, held, residents, reservations, listing, last_heard: now }
    }

    pub fn is_whole_namespace(&self) -> bool {
        self.record.identity == WHOLE_NAMESPACE
    }

    /// Whether it would have a container of that pool, given the room.
    pub fn is_in(&self, pool: PoolId) -> bool {
        self.listing.pools.contains(&pool)
    }

    /// What applications can have.
    pub fn capacity(&self) -> Resources {
        self.tenancy.as_ref().map_or_else(|| self.record.capacity.clone(), |own| &own.allocatable - &own.others)
    }

    pub fn free(&self) -> Resources {
        let is_full = self.tenancy.as_ref().is_some_and(|tenancy| self.residents.len() >= tenancy.pod_slots as usize);
        if is_full { Resources::default() } else { self.capacity() - &self.booked - &self.held }
    }

    pub fn room(&self, room: Room) -> Resources {
        if matches!(room, Room::Free) { self.free() } else { self.capacity() }
    }

    /// Books its room, if it holds any.
    pub(super) fn enter(&mut self, container: &Container) {
        if container.external || container.exit.is_some() {
            return;
        }
        self.booked += &container.resources;
        if container.is_leaving() {
            self.leaving += &container.resources;
        }
        self.residents.insert(container.id);
    }

    pub(super) fn leave(&mut self, container: &Container) {
        self.booked -= &container.resources;
        if container.is_leaving() {
            self.leaving -= &container.resources;
        }
        self.residents.remove(&container.id);
    }

    pub(super) fn reserve(&mut self, app: AppId, size: &Resources) {
        self.booked += size;
        *self.reservations.entry(app).or_default() += 1;
    }

    pub(super) fn unreserve(&mut self, app: AppId, size: &Resources) {
        self.booked -= size;
        if let Some(count @ 2..) = self.reservations.remove(&app) {
            self.reservations.insert(app, count - 1);
        }
    }
}
