//! What the Kubernetes namespace allows its pods, and what the manager may do there.

use stokehold_protocol::{
    AppId, AppState, Bound, ContainerId, Cpu, Memory, NodeName, NoticeCause, Platform, Resources, Role, WHOLE_NAMESPACE,
};

use super::Events;
use crate::books::{App, Books, Node, NodeRecord, Outlook, Padding, Quota, Tenancy};

/// What the node that stands for the whole namespace has of a resource that nothing bounds.
const BOUNDLESS: (Cpu, Memory) = (Cpu::cores(100_000), Memory(400 << 40));
/// A quota on disk bounds the root queue, which is enough.
const BOUNDLESS_DISK: Memory = Memory(4000 << 40);

/// It is never stored, since the watches bring it anew after a restart.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Namespace {
    /// Its name, unless it is the manager's own.
    pub team: Option<String>,
    pub quotas: Vec<Quota>,
    pub padding: Padding,
    pub ceilings: Vec<Ceiling>,
    /// What applications can have in all, if kube-scheduler places their pods.
    pub capacity: Option<Bound>,
}

/// The most that a LimitRange allows.
#[derive(Debug, Clone, PartialEq)]
pub struct Ceiling {
    pub limit_range: String,
    /// Whether it is for a whole pod, not for each of its containers.
    pub of_pod: bool,
    pub most: Bound,
}

/// Rights that the manager needs and lacks.
#[derive(Debug, Clone, PartialEq)]
pub struct MissingRights {
    /// Which, as a clause.
    pub message: String,
    /// Whether no application can run without them.
    pub are_vital: bool,
}

impl Events<'_> {
    pub fn observe_namespace(&mut self, namespace: Namespace) {
        let Namespace { team, quotas, padding, ceilings, capacity } = namespace;
        self.books.set_quotas(team.clone(), quotas, self.rules);
        if let Some(capacity) = capacity {
            self.offer_whole_namespace(capacity);
        }
        let demands = (padding, ceilings);
        if self.own.namespaces.insert(team, demands.clone()).unwrap_or_default() != demands {
            let unfinished = self.books.apps().values().filter(|app| !app.state().is_final());
            for id in unfinished.map(|app| app.id).collect::<Vec<_>>() {
                self.conform(id);
            }
        }
        self.fit_quotas();
    }

    pub fn observe_rights(&mut self, missing: Option<MissingRights>) {
        self.own.missing_rights = missing;
        self.books.ask_for_pass();
    }

    /// Takes note of a pod that came out `extra` larger than its program, as with a sidecar that a webhook injects.
    pub fn observe_padding(&mut self, id: ContainerId, extra: Resources) {
        let Ok(container) = self.books.live_container(id) else { return };
        let seen = match container.role() {
            Role::Driver => Padding { driver: extra, ..Padding::default() },
            Role::Executor => Padding { executor: extra, ..Padding::default() },
        };
        self.books.set_padding(id.app, self.books[id.app].padding().each_max(&seen));
    }

    /// Sizes an application for the namespace, and fails one that waits for pods which the namespace would refuse.
    pub(super) fn conform(&mut self, id: AppId) {
        let (app, padding) = (&self.books[id], self.own.padding_for(&self.books[id].submission));
        // One that has had pods may know more of them than the namespace does.
        let padding = if app.record.started_at.is_some() { app.padding().each_max(&padding) } else { padding };
        self.books.set_padding(id, padding);
        if let Some(reason) = Some(&self.books[id]).filter(|app| app.is_queued()).and_then(|app| self.too_large(app)) {
            self.conclude(id, AppState::Failed, Some(reason));
        }
    }

    /// Gives up booked room that has no pod, last in rank first, until the rest is within the quotas.
    ///
    /// Kubernetes knows nothing of that room, so a lowered quota or another tenant can take it. Applications then wait
    /// below their minimum, where a stall is noticed and broken.
    pub(super) fn fit_quotas(&mut self) {
        let exceeded = |Self { books, now, .. }: &mut Self, id: AppId| {
            books.post_all(*now);
            let mut path = books.queues().path(books[id].queue).map(|queue| &books[queue]);
            let quota = path.find_map(|queue| queue.exceeded_quota(&(&queue.account.used - &queue.account.leaving)))?;
            Some(format!("the ResourceQuota {} has no room for it", quota.name))
        };
        if self.books.queues().ids().all(|queue| self.books[queue].quotas.is_empty()) {
            return;
        }
        let mut ranks: Vec<_> =
            self.books.apps().values().filter(|app| app.is_active()).map(|app| app.rank()).collect();
        ranks.sort_unstable();
        for id in ranks.into_iter().rev().map(|rank| rank.1) {
            while let Some(why) = exceeded(self, id) {
                let app = &self.books[id];
                let refused = app.live().filter(|container| container.outlook() == Some(Outlook::OverQuota));
                match (app.reserved().last().cloned(), refused.last().map(|container| container.id)) {
                    (Some(node), _) => self.books.unreserve(id, &node),
                    (None, Some(container)) => self.dismiss(container, NoticeCause::Preempted, &why),
                    (None, None) => break,
                }
                self.books.ask_for_pass();
            }
        }
    }

    fn too_large(&self, app: &App) -> Option<String> {
        let roles =
            [Role::Driver, Role::Executor].into_iter().take(if app.spec().executors.reserved() > 0 { 2 } else { 1 });
        let (_, ceilings) = self.own.namespaces.get(&app.submission.namespace)?;
        roles.flat_map(|role| ceilings.iter().map(move |ceiling| (role, ceiling))).find_map(|(role, ceiling)| {
            let (per, size) =
                if ceiling.of_pod { ("Pod", app.size(role)) } else { ("Container", app.spec().resources_of(role)) };
            let cpu = ceiling.most.cpu.filter(|most| size.cpu > *most).map(|most| ("cpu", most.to_string()));
            let memory =
                ceiling.most.memory.filter(|most| size.memory > *most).map(|most| ("memory", most.to_string()));
            let (resource, most) = cpu.or(memory)?;
            Some(format!(
                "{} needs {size}, and by the LimitRange {} the maximum {resource} usage per {per} is {most}; \
                     lower --{role}-{resource}",
                role.one(),
                ceiling.limit_range
            ))
        })
    }

    fn offer_whole_namespace(&mut self, capacity: Bound) {
        let (cpu, memory) = (capacity.cpu.unwrap_or(BOUNDLESS.0), capacity.memory.unwrap_or(BOUNDLESS.1));
        let capacity = Resources { disk: BOUNDLESS_DISK, ..Resources::new(cpu, memory).each_max(&capacity.stated()) };
        let name: NodeName = WHOLE_NAMESPACE.parse().expect("it is a valid name");
        if !self.books.nodes().contains_key(&name) {
            let record = NodeRecord {
                identity: WHOLE_NAMESPACE.to_owned(),
                host: String::new(),
                manager_host: None,
                agent_url: String::new(),
                keeper_port: None,
                keeper_key: None,
                platform: Platform::current(),
                capacity: Resources::default(),
                labels: Default::default(),
                limits_enforced: true,
                short_of_disk: false,
                lost: false,
                silent_since: None,
                draining: false,
            };
            self.books.add_node(&name, Node::new(record, None, self.now), true);
        }
        // The nodes of an install that could see them stay, closed, while anything runs there.
        let in_use =
            self.books.nodes().iter().filter(|(_, node)| node.is_whole_namespace() || !node.residents.is_empty());
        let in_use: Vec<_> = in_use.map(|(name, _)| name.clone()).collect();
        self.retain_nodes(|name| in_use.contains(name));
        let whole = Tenancy { allocatable: capacity, pod_slots: u32::MAX, ready: true, ..Tenancy::default() };
        self.observe_node(&name, whole);
    }
}

/// Of an amount of the namespace's room, the resources that are bounded.
pub fn bounded_part(books: &Books, Resources { cpu, memory, extended, .. }: Resources) -> Bound {
    let whole = &books.pools().capacity;
    Bound {
        cpu: (whole.cpu != BOUNDLESS.0).then_some(cpu),
        memory: (whole.memory != BOUNDLESS.1).then_some(memory),
        extended,
    }
}
