//! What the Kubernetes namespace allows its pods, and what the manager may do there.

use stokehold_protocol::{
    AppId, AppState, Bound, ContainerId, Cpu, Memory, NodeName, Platform, Resources, Role, WHOLE_NAMESPACE,
};

use super::{App, Cluster, Node, NodeRecord, Padding, Quota, Tenancy, Time};

/// What the node that stands for the whole namespace has of a resource that nothing bounds.
const BOUNDLESS: (Cpu, Memory) = (Cpu::cores(100_000), Memory(400 << 40));
/// A quota on disk bounds the root queue, which is enough.
const BOUNDLESS_DISK: Memory = Memory(4000 << 40);

/// It is never stored, since the watches bring it anew after a restart.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Namespace {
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

impl Node {
    pub fn is_whole_namespace(&self) -> bool {
        self.record.identity == WHOLE_NAMESPACE
    }
}

impl Cluster {
    pub fn observe_namespace(&mut self, namespace: Namespace, now: Time) {
        let Namespace { quotas, padding, ceilings, capacity } = namespace;
        self.queues.set_quotas(quotas);
        if let Some(capacity) = capacity {
            self.offer_whole_namespace(capacity, now);
        }
        if (&padding, &ceilings) != (&self.padding, &self.ceilings) {
            (self.padding, self.ceilings) = (padding, ceilings);
            let unfinished = self.apps.values().filter(|app| !app.state().is_final());
            for id in unfinished.map(|app| app.id).collect::<Vec<_>>() {
                self.conform(id, now);
            }
        }
        self.fit_quotas(now);
        self.reconsider();
    }

    pub fn observe_rights(&mut self, missing: Option<MissingRights>) {
        (self.missing_rights, self.needs_pass) = (missing, true);
    }

    /// Takes note of a pod that came out `extra` larger than its program, as with a sidecar that a webhook injects.
    pub fn observe_padding(&mut self, id: ContainerId, extra: Resources) {
        let Ok(container) = self.live_container(id) else { return };
        let seen = match container.role() {
            Role::Driver => Padding { driver: extra, ..Padding::default() },
            Role::Executor => Padding { executor: extra, ..Padding::default() },
        };
        self.pad(id.app, self.apps[&id.app].record.padding.each_max(&seen));
    }

    /// Sizes an application for the namespace, and fails one that waits for pods which the namespace would refuse.
    pub(super) fn conform(&mut self, id: AppId, now: Time) {
        let record = &self.apps[&id].record;
        // One that has had pods may know more of them than the namespace does.
        self.pad(
            id,
            if record.started_at.is_some() { record.padding.each_max(&self.padding) } else { self.padding.clone() },
        );
        if let Some(reason) = Some(&self.apps[&id]).filter(|app| app.is_queued()).and_then(|app| self.too_large(app)) {
            self.conclude(id, AppState::Failed, Some(reason), now);
        }
    }

    fn pad(&mut self, id: AppId, padding: Padding) {
        if self.apps[&id].record.padding != padding {
            // The next pass makes them again, in the new size, before it serves anybody else.
            self.release_reservations(id, |_| true);
            self.app_mut(id).record.padding = padding;
            self.assign_pools(id);
            self.reconsider();
        }
    }

    fn too_large(&self, app: &App) -> Option<String> {
        let roles = [(Role::Driver, "its driver"), (Role::Executor, "an executor")];
        let roles = roles.into_iter().take(if app.spec().executors.reserved() > 0 { 2 } else { 1 });
        roles.flat_map(|role| self.ceilings.iter().map(move |ceiling| (role, ceiling))).find_map(
            |((role, who), ceiling)| {
                let (per, size) =
                    if ceiling.of_pod { ("Pod", app.size(role)) } else { ("Container", app.spec().resources_of(role)) };
                let cpu = ceiling.most.cpu.filter(|most| size.cpu > *most).map(|most| ("cpu", most.to_string()));
                let memory =
                    ceiling.most.memory.filter(|most| size.memory > *most).map(|most| ("memory", most.to_string()));
                let (resource, most) = cpu.or(memory)?;
                Some(format!(
                    "{who} needs {size}, and by the LimitRange {} the maximum {resource} usage per {per} is {most}; \
                 lower --{role}-{resource}",
                    ceiling.limit_range
                ))
            },
        )
    }

    /// Of an amount of the namespace's room, the resources that are bounded.
    pub(super) fn bounded_part(&self, Resources { cpu, memory, extended, .. }: Resources) -> Bound {
        let whole = &self.pools.capacity;
        Bound {
            cpu: (whole.cpu != BOUNDLESS.0).then_some(cpu),
            memory: (whole.memory != BOUNDLESS.1).then_some(memory),
            extended,
        }
    }

    fn offer_whole_namespace(&mut self, capacity: Bound, now: Time) {
        let (cpu, memory) = (capacity.cpu.unwrap_or(BOUNDLESS.0), capacity.memory.unwrap_or(BOUNDLESS.1));
        let capacity = Resources { disk: BOUNDLESS_DISK, ..Resources::new(cpu, memory).each_max(&capacity.stated()) };
        let name: NodeName = WHOLE_NAMESPACE.parse().expect("it is a valid name");
        if !self.nodes.contains_key(&name) {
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
                draining: false,
            };
            self.nodes.insert(name.clone(), Node::new(record, None, now));
            self.effects.nodes.insert(name.clone());
        }
        // The nodes of an install that could see them stay, closed, while anything runs there.
        let in_use = self.nodes.iter().filter(|(_, node)| node.is_whole_namespace() || !node.residents.is_empty());
        let in_use: Vec<_> = in_use.map(|(name, _)| name.clone()).collect();
        self.retain_nodes(|name| in_use.contains(name), now);
        let whole = Tenancy { allocatable: capacity, pod_slots: u32::MAX, ready: true, ..Tenancy::default() };
        self.observe_node(&name, whole, now);
    }
}
