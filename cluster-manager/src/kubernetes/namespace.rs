//! Follows the namespace's quotas, LimitRanges and pods, and tells the state machine what room they leave.
//!
//! What admission adds to a pod, such as a RuntimeClass's overhead or a webhook's sidecar, shows only in its answer. So
//! a sample pod is created now and then as a dry run.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{DaemonSet, ReplicaSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{LimitRange, Pod, PodTemplateSpec, ResourceQuota};
use kube::api::PostParams;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use stokehold_protocol::{Bound, Cpu, Memory};
use tokio::sync::watch;
use tokio::time::Instant;

use super::limit_ranges::Demands;
use super::marks::MAIN;
use super::pod::PodBuilder;
use super::quotas::{self, Weight};
use super::requests::{self, Side};
use super::watch::{BATCH, Change, Mirror, changes};
use super::{call, marks};
use crate::control::{Command, Control, Stopped};
use stokehold_manager_core::{Measure, Namespace, Padding, Quota};

const SAMPLE_EVERY: Duration = Duration::from_secs(60);
/// A full quota refuses a dry run too.
const SAMPLE_RETRY: Duration = Duration::from_secs(3);

/// Publishes the `demands` once the state machine has been told for the first time.
pub async fn follow(
    client: Client,
    builder: PodBuilder,
    control: Control,
    demands: watch::Sender<Option<Demands>>,
) -> Result<(), Stopped> {
    enum News {
        Quota(Box<Change<ResourceQuota>>),
        Range(Box<Change<LimitRange>>),
        Pod(Box<Change<Pod>>),
        Agents(Box<Change<DaemonSet>>),
        Check(Box<Change<Job>>),
        Managers(Box<Change<ReplicaSet>>),
    }
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let own = || Config::default().labels(&format!("{}={}", marks::INSTANCE, builder.settings.release));
    let mut news = vec![
        changes(Api::default_namespaced(client.clone()), Config::default()).map(Box::new).map(News::Quota).boxed(),
        changes(Api::default_namespaced(client.clone()), Config::default()).map(Box::new).map(News::Range).boxed(),
        changes(pods.clone(), Config::default()).map(Box::new).map(News::Pod).boxed(),
    ];
    if builder.team.is_none() {
        news.push(changes(Api::default_namespaced(client.clone()), own()).map(Box::new).map(News::Agents).boxed());
        news.push(changes(Api::default_namespaced(client.clone()), own()).map(Box::new).map(News::Check).boxed());
        // A lone manager is gone before its successor is made, and so cannot give that one's room away.
        if builder.settings.database_secret.is_some() {
            news.push(changes(Api::default_namespaced(client), own()).map(Box::new).map(News::Managers).boxed());
        }
    }
    let mut batches = stream::select_all(news).ready_chunks(BATCH);
    let (mut known, mut told, mut warned) = (Known::default(), None, HashSet::new());
    let (plain, mut admitted, mut next_sample) = (builder.sample(&Demands::default()), None::<Pod>, Instant::now());
    loop {
        let is_listed = |known: &Known| {
            known.quotas.is_listed
                && known.ranges.is_listed
                && known.pods.is_listed
                && (known.agents.is_listed || builder.team.is_some())
        };
        tokio::select! {
            Some(batch) = batches.next() => for news in batch {
                match news {
                    News::Quota(change) => known.quotas.apply(*change, Some),
                    News::Range(change) => known.ranges.apply(*change, Some),
                    News::Agents(change) => known.agents.apply(*change, |agents| Some(Wanted::agents(agents))),
                    News::Check(change) => known.checks.apply(*change, |check| Some(Wanted::check(check))),
                    News::Managers(change) => known.managers.apply(*change, |set| Some(Wanted::managers(set))),
                    News::Pod(change) => known.pods.apply(*change, |pod| weigh(&pod, &builder.settings.release)),
                }
            },
            () = tokio::time::sleep_until(next_sample), if is_listed(&known) => {}
        }
        if !is_listed(&known) {
            continue;
        }
        let wanted = known.demands(admitted.as_ref().unwrap_or(&plain));
        let sample = builder.sample(&wanted);
        if Instant::now() >= next_sample || demands.borrow().as_ref() != Some(&wanted) {
            match call(pods.create(&PostParams { dry_run: true, ..PostParams::default() }, &sample)).await {
                Ok(pod) => admitted = Some(pod),
                Err(error) => tracing::debug!("cannot try out a pod: {error}"),
            }
            next_sample = Instant::now() + if admitted.is_some() { SAMPLE_EVERY } else { SAMPLE_RETRY };
        }
        let namespace = known.namespace(&builder, &wanted, admitted.as_ref().unwrap_or(&sample));
        for warning in known.warnings(&builder, &namespace) {
            if warned.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
        // First, so that no pod is built for earlier demands; but the first telling must come before any node is
        // offered.
        demands
            .send_if_modified(|old| old.as_mut().is_some_and(|old| std::mem::replace(old, wanted.clone()) != wanted));
        if told.replace(namespace.clone()).as_ref() != Some(&namespace) {
            control.insist(Command::ObserveNamespace(namespace.into())).await?;
        }
        demands.send_if_modified(|old| old.replace(wanted).is_none());
    }
}

struct Tenant {
    weight: Weight,
    /// Its name, if it is the manager's pod.
    manager: Option<String>,
    /// The key of its controller.
    owner: Option<String>,
}

/// The pods that one of the release's own controllers should have.
struct Wanted {
    count: usize,
    template: Weight,
}

impl Wanted {
    fn of(count: i32, template: Option<PodTemplateSpec>) -> Self {
        let pod = Pod { spec: template.and_then(|template| template.spec), ..Pod::default() };
        Self { count: count as usize, template: Weight::of(&pod, None) }
    }

    fn agents(agents: DaemonSet) -> Self {
        Self::of(
            agents.status.map_or(0, |status| status.desired_number_scheduled),
            agents.spec.map(|spec| spec.template),
        )
    }

    fn managers(set: ReplicaSet) -> Self {
        let spec = set.spec.unwrap_or_default();
        Self::of(spec.replicas.unwrap_or(0), spec.template)
    }

    fn check(check: Job) -> Self {
        let is_over = check.status.is_some_and(|status| status.conditions.is_some_and(|all| !all.is_empty()));
        Self::of((!is_over).into(), check.spec.map(|spec| spec.template))
    }
}

/// Placeholders are left out, since they give way to the pods that they stand for.
fn weigh(pod: &Pod, release: &str) -> Option<Tenant> {
    let weight = Weight::of(pod, marks::is_container_of(pod, release).then(|| marks::booking(pod)));
    let manager = marks::is_component_of(pod, "manager", release).then(|| pod.name_any());
    let owner = pod.owner_references().first().map(|owner| owner.uid.clone());
    (!marks::is_component_of(pod, marks::PLACEHOLDER, release)).then_some(Tenant { weight, manager, owner })
}

#[derive(Default)]
struct Known {
    quotas: Mirror<ResourceQuota>,
    ranges: Mirror<LimitRange>,
    pods: Mirror<Tenant>,
    agents: Mirror<Wanted>,
    checks: Mirror<Wanted>,
    managers: Mirror<Wanted>,
}

impl Known {
    /// The agents, the managers and the upgrade's check that are waiting to be made. Applications must not take their room.
    fn missing_pods(&self) -> impl Iterator<Item = &Weight> + Clone {
        self.agents.objects.iter().chain(&self.checks.objects).chain(&self.managers.objects).flat_map(
            |(key, wanted)| {
                let own = self.pods.objects.values().filter(|tenant| tenant.owner.as_ref() == Some(key));
                let mut existing = own.filter(|tenant| tenant.weight.takes_room());
                let missing = wanted.count.saturating_sub(existing.clone().count());
                // One that exists also has what admission adds.
                std::iter::repeat_n(existing.next().map_or(&wanted.template, |tenant| &tenant.weight), missing)
            },
        )
    }

    /// The quota that counts the CPU limits of a pod, if one does.
    fn counter_of_cpu_limits(&self, pod: &Weight) -> Option<&ResourceQuota> {
        let mut all = self.quotas.objects.values();
        all.find(|quota| quotas::hard(quota).contains_key("limits.cpu") && pod.is_covered_by(quota))
    }

    fn demands(&self, sample: &Pod) -> Demands {
        Demands::of(self.ranges.objects.values(), self.counter_of_cpu_limits(&Weight::of(sample, None)).is_some())
    }

    fn namespace(&self, builder: &PodBuilder, demands: &Demands, sample: &Pod) -> Namespace {
        let pods = self.pods.objects.values().map(|tenant| &tenant.weight).chain(self.missing_pods());
        let quotas = self.quotas.objects.values().flat_map(|quota| quotas::items(quota, sample, pods.clone()));
        let quotas: Vec<_> = quotas.collect();
        let extra = sample.spec.as_ref().map(|spec| requests::resources(&requests::beside(spec, MAIN, Side::Requests)));
        let extra = extra.unwrap_or_default();
        Namespace {
            team: builder.team.clone(),
            padding: Padding { least: demands.least.clone(), driver: extra.clone(), executor: extra },
            ceilings: demands.ceilings.clone(),
            capacity: builder.settings.namespace_only.then(|| capacity(&builder.settings.capacity, &quotas)),
            quotas,
        }
    }

    fn warnings(&self, builder: &PodBuilder, namespace: &Namespace) -> Vec<String> {
        let unlimited = self.pods.objects.values().filter(|tenant| tenant.weight.lacks_cpu_limit());
        let stranded = unlimited.filter_map(|tenant| {
            let (pod, quota) = (tenant.manager.as_ref()?, self.counter_of_cpu_limits(&tenant.weight)?.name_any());
            Some(format!(
                "the ResourceQuota {quota} demands CPU limits and the pod {pod} has none, so it could not be replaced; \
                 run `helm upgrade`, or set the chart's cpuLimits to true"
            ))
        });
        let Bound { cpu, memory, .. } = builder.settings.capacity;
        let is_boundless =
            builder.settings.namespace_only && cpu.is_none() && memory.is_none() && namespace.quotas.is_empty();
        let boundless = "the namespace has no ResourceQuota and the chart's capacity is not set, so every application is \
                         admitted at once, and queues share nothing";
        stranded.chain(is_boundless.then(|| boundless.to_owned())).collect()
    }
}

/// The least of what is stated and what the quotas leave. An extended resource exists only if one of them names it.
fn capacity(stated: &Bound, quotas: &[Quota]) -> Bound {
    let mut capacity = stated.clone();
    for quota in quotas {
        let amount = match &quota.measure {
            None | Some(Measure::Disk) => continue,
            Some(Measure::Cpu) => &mut capacity.cpu.get_or_insert(Cpu(u64::MAX)).0,
            Some(Measure::Memory) => &mut capacity.memory.get_or_insert(Memory(u64::MAX)).0,
            Some(Measure::Extended(name)) => capacity.extended.entry(name.clone()).or_insert(u64::MAX),
        };
        *amount = quota.room().min(*amount);
    }
    capacity
}
