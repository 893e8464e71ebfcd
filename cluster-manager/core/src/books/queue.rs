//! The tree of queues, and the fair order among them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use stokehold_protocol::{Bound, OverCap, Resources, Spec};

use super::{Account, Load, Meter, Padding, Quota, Rank};
use crate::rules::Policy;

/// The default is the root, which has no name and stands for the whole cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub usize);

#[derive(Debug, Default)]
pub struct Queue {
    pub name: String,
    pub parent: Option<QueueId>,
    pub policy: Policy,
    /// Whether the settings still have it. If not, it lasts as long as its applications.
    pub configured: bool,
    /// Those of the namespace where all of its pods run, unless a queue above it has them.
    pub quotas: Vec<Quota>,
    /// The sum of its applications' accounts, and of those of the queues below it.
    pub account: Account,
    pub meter: Meter,
    /// Room under its cap that this pass keeps for applications that must wait.
    pub held: Load,
    /// Its own applications that wait for admission and are not parked.
    pub line: BTreeSet<Rank>,
    /// Its own applications that want more executors.
    pub hungry: BTreeSet<Rank>,
}

/// The lowest is served first: queues below their guarantee by how full that is, then the rest by weighted share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Guaranteed(Fraction),
    Sharing(Fraction),
}

/// A number that is not negative, in a form that sorts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fraction(u64);

impl From<f64> for Fraction {
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl Queue {
    /// Whether a cap or a quota limits it.
    pub fn is_bounded(&self) -> bool {
        !self.policy.cap.is_empty() || !self.quotas.is_empty()
    }

    pub fn exceeded_quota(&self, load: &Load) -> Option<&Quota> {
        self.quotas.iter().find(|quota| !quota.holds(load))
    }

    /// The largest fraction that `load` is of its cap or of a quota.
    pub fn fill(&self, load: &Load) -> Option<f64> {
        let of_quotas = self.quotas.iter().map(|quota| quota.cost(load) as f64 / quota.room().max(1) as f64);
        of_quotas.chain(self.policy.cap.fill(&load.size)).reduce(f64::max)
    }

    /// Where it would stand if it held `amount` of the cluster's `capacity`.
    pub fn standing(&self, amount: &Resources, capacity: &Resources) -> Standing {
        match self.policy.guarantee.fill(amount) {
            Some(fill) if fill < 1.0 => Standing::Guaranteed(fill.into()),
            _ => Standing::Sharing((amount.dominant_share(capacity) / self.policy.weight).into()),
        }
    }

    /// Whether its guarantee covers `part` of the `amount` that it holds. It covers no extended resource that it omits.
    pub fn guarantees(&self, amount: &Resources, part: &Resources) -> bool {
        let guarantee = &self.policy.guarantee;
        guarantee.fill(amount).is_some_and(|fill| fill <= 1.0)
            && part.extended.keys().all(|name| guarantee.extended.get(name).is_some_and(|count| *count > 0))
    }
}

/// A queue always comes after its parent, and is never removed.
pub struct Queues {
    all: Vec<Queue>,
    by_name: BTreeMap<String, QueueId>,
}

impl Default for Queues {
    fn default() -> Self {
        Self { all: vec![Queue::default()], by_name: BTreeMap::new() }
    }
}

impl Queues {
    pub fn configure(&mut self, policies: &BTreeMap<String, Policy>) {
        for queue in &mut self.all {
            (queue.configured, queue.policy.open, queue.policy.guarantee) = (false, false, Bound::default());
        }
        for (name, policy) in policies {
            let id = self.ensure(name);
            (self[id].configured, self[id].policy) = (true, policy.clone());
        }
    }

    /// Puts each team's quotas on its queue, and the manager's own on the highest queues that have no team below them.
    pub fn bound_by(&mut self, quotas: &BTreeMap<Option<String>, Vec<Quota>>, teams: &BTreeMap<String, String>) {
        let teams: BTreeMap<_, _> = teams.iter().map(|(namespace, queue)| (self.ensure(queue), namespace)).collect();
        let has_team = |id| teams.keys().any(|team| self.is_within(*team, id));
        let is_highest =
            |id: QueueId| self[id].parent.is_none_or(|above| has_team(above) && !teams.contains_key(&above));
        let namespace_of = |id| match teams.get(&id) {
            Some(namespace) => Some(Some((*namespace).clone())),
            None => (!has_team(id) && is_highest(id)).then_some(None),
        };
        for (id, namespace) in Vec::from_iter(self.ids().map(|id| (id, namespace_of(id)))) {
            self[id].quotas = namespace.and_then(|namespace| quotas.get(&namespace)).cloned().unwrap_or_default();
        }
    }

    /// The queue of this name, made closed if the settings do not have it.
    pub fn ensure(&mut self, name: &str) -> QueueId {
        self.find(name).unwrap_or_else(|| {
            let parent = name.rsplit_once('.').map_or(QueueId::default(), |(parent, _)| self.ensure(parent));
            let id = QueueId(self.all.len());
            self.all.push(Queue { name: name.to_owned(), parent: Some(parent), ..Queue::default() });
            self.by_name.insert(name.to_owned(), id);
            id
        })
    }

    pub fn find(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    /// All but the root, by name.
    pub fn named(&self) -> impl Iterator<Item = &Queue> {
        self.by_name.values().map(|id| &self[*id])
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = QueueId> + use<> {
        (0..self.all.len()).map(QueueId)
    }

    pub fn root(&self) -> &Queue {
        &self.all[0]
    }

    /// A queue and those above it, up to the root.
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(id), |id| self[*id].parent)
    }

    pub fn is_within(&self, id: QueueId, ancestor: QueueId) -> bool {
        self.path(id).any(|above| above == ancestor)
    }

    pub fn along_path(&mut self, id: QueueId, mut change: impl FnMut(QueueId, &mut Queue)) {
        let mut next = Some(id);
        while let Some(id) = next {
            change(id, &mut self[id]);
            next = self[id].parent;
        }
    }

    /// The two siblings through which the paths of two queues part, unless one path is on the other.
    pub fn fork(&self, one: QueueId, other: QueueId) -> Option<(QueueId, QueueId)> {
        let branch = |own, others| self.path(own).take_while(|id| !self.is_within(others, *id)).last();
        branch(one, other).zip(branch(other, one))
    }

    /// The highest queue on the path whose cap or quotas do not hold what `load` says that it would have.
    pub fn capped(&self, id: QueueId, load: impl Fn(&Queue) -> Load) -> Option<QueueId> {
        let is_over =
            |queue: &Queue, load: Load| !queue.policy.cap.holds(&load.size) || queue.exceeded_quota(&load).is_some();
        self.path(id).filter(|id| self[*id].is_bounded() && is_over(&self[*id], load(&self[*id]))).last()
    }

    /// The highest queue on the path that has no room for `size` beside all that is used, owed, promised or held.
    pub fn lacking_room(&self, id: QueueId, size: &Load) -> Option<QueueId> {
        self.capped(id, |Queue { account, held, .. }| size + &account.used + &account.owed + &account.promised + held)
    }

    /// Why an application could never be admitted to a queue.
    pub fn over_cap(&self, id: QueueId, spec: &Spec, padding: &Padding) -> Option<OverCap> {
        let total = padding.minimum(spec).size;
        let capped = self.path(id).map(|id| &self[id]).filter(|queue| !queue.policy.cap.holds(&total)).last()?;
        Some(OverCap { needs: padding.needs(spec), total, queue: capped.name.clone(), cap: capped.policy.cap.clone() })
    }

    /// The queue on the path that runs as many applications as it may.
    pub fn at_running_limit(&self, id: QueueId) -> Option<QueueId> {
        let is_full = |queue: &Queue| queue.policy.max_running.is_some_and(|most| queue.account.running >= most);
        self.path(id).find(|id| is_full(&self[*id]))
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.all[id.0]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.all[id.0]
    }
}
