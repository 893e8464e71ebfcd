//! What a manager's database holds: the records, and the epoch of the lease.

use super::*;

#[derive(Default)]
pub struct Store {
    pub apps: BTreeMap<AppId, (Submission, AppRecord, BTreeMap<ContainerId, Container>)>,
    pub nodes: BTreeMap<NodeName, NodeRecord>,
    meters: BTreeMap<String, Meter>,
    pub usage: Vec<UsageEntry>,
    pub epoch: u64,
    pub commits: u64,
    /// Only for showing what the check of the epoch prevents.
    pub lets_any_epoch_write: bool,
}

/// Another manager has taken the lease.
#[derive(Debug)]
pub struct Fenced;

pub fn is_nothing(changed: &Changed) -> bool {
    let Changed { apps, containers, nodes, queues, schedules, cancelled: _, usage: _ } = changed;
    apps.is_empty() && containers.is_empty() && nodes.is_empty() && queues.is_empty() && schedules.is_empty()
}

impl Store {
    /// Stores all of a turn's changes, or none. A turn that changed nothing does not reach the database.
    pub fn commit(&mut self, epoch: u64, cluster: &Cluster, changed: Changed) -> Result<(), Fenced> {
        if is_nothing(&changed) {
            return Ok(());
        }
        if epoch != self.epoch && !self.lets_any_epoch_write {
            return Err(Fenced);
        }
        self.commits += 1;
        self.usage.extend(changed.usage);
        for app in changed.apps.iter().map(|id| &cluster.books[*id]) {
            if let Some(end) = app.record.ended_at {
                let add = |(ends, booked, used): (u32, Amount, Amount), it: &UsageEntry| {
                    (ends + u32::from(it.has_ended), booked + it.booked, used + it.used)
                };
                let entered = self.usage.iter().filter(|entry| entry.app == app.id).fold(Default::default(), add);
                assert_eq!(entered, (1, app.usage(end), app.used()), "the usage of {}", app.id);
            }
            let new = || ((*app.submission).clone(), AppRecord::default(), BTreeMap::new());
            self.apps.entry(app.id).or_insert_with(new).1 = app.record.clone();
        }
        for id in changed.containers {
            let stored = &mut self.apps.get_mut(&id.app).unwrap().2;
            stored.remove(&id);
            stored.extend(cluster.container(id).map(|container| (id, container.clone())));
        }
        for name in changed.nodes {
            match cluster.node(&name) {
                Some(node) => self.nodes.insert(name, node.record.clone()),
                None => self.nodes.remove(&name),
            };
        }
        let queues = changed.queues.iter().map(|id| cluster.queue(*id));
        self.meters.extend(queues.map(|queue| (queue.name.clone(), queue.meter)));
        Ok(())
    }

    /// The cluster that a new leader starts with. It also has the applications that have ended, for tests to look at.
    pub fn restore(&self, rules: Rules, now: Time) -> Cluster {
        let apps = self.apps.clone().into_iter();
        let (ended, apps): (Vec<_>, _) = apps
            .map(|(id, (submission, record, all))| App::new(id, submission, record, all.into_values().collect()))
            .partition(|app| app.state().is_final());
        let (nodes, meters) = (self.nodes.clone().into_iter().collect(), self.meters.clone().into_iter().collect());
        let mut cluster = Cluster::restore(
            rules,
            Snapshot { last_app: self.last_app(), apps, nodes, meters, ..Snapshot::default() },
            now,
        );
        ended.into_iter().for_each(|app| cluster.books.add_app(app, false, now));
        cluster
    }

    pub fn last_app(&self) -> u64 {
        self.apps.last_key_value().map_or(0, |(id, _)| id.0)
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.apps.values().flat_map(|(.., containers)| containers.values())
    }

    pub fn live_container(&self, id: ContainerId) -> Option<&Container> {
        self.apps.get(&id.app)?.2.get(&id).filter(|container| container.exit.is_none())
    }
}
