//! Prometheus metrics: gauges read off the state at each scrape, and what `telemetry` has counted.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use stokehold_folders::DiskSpace;
use stokehold_protocol::{AppState, Bound, ManagerStatus, Node, NodeState, Queue, Resources, RunOutcome};

use super::access::Observer;
use super::error::ApiResult;
use super::{Services, Shared, headroom};
use crate::control::{Query, now};
use crate::telemetry::Survey;

type Labels = Vec<(&'static str, String)>;

pub async fn metrics(_: Observer, State(services): State<Shared>) -> ApiResult<impl IntoResponse> {
    let (control, mut registry) = (&services.control, Registry::with_prefix("stokehold"));
    let (apps, nodes, queues) =
        tokio::try_join!(control.ask(Query::Unfinished), control.nodes(None, usize::MAX), control.ask(Query::Queues))?;
    services.telemetry.start_at_zero(queues.iter().filter(|queue| queue.open).map(|queue| queue.name.as_str()));
    services.telemetry.register(&mut registry);
    let apps_in = |wanted: AppState| apps.iter().filter(|(_, state, _)| *state == wanted).count() as f64;
    let unfinished = AppState::ALL.iter().filter(|state| !state.is_final());
    gauge(&mut registry, "applications", "Unfinished applications", unfinished.map(|s| (by_state(s), apps_in(*s))));
    measure_managers(&mut registry, &services.roster.call(|roster| roster.managers()).await?);
    measure_nodes(&mut registry, &nodes);
    measure_queues(&mut registry, &queues);
    measure_survey(&mut registry, &services.telemetry.survey(), &queues);
    measure_health(&mut registry, &services);
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry)
        .expect("writing to a string cannot fail");
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn measure_health(registry: &mut Registry, services: &Services) {
    let flag = |is_so: bool| [(Labels::new(), f64::from(is_so))];
    let is_writable = services.control.check_writable().is_ok() && headroom::check_store(services).is_ok();
    gauge(registry, "store_writable", "Whether the store has room for new applications", flag(is_writable));
    let is_refused = services.settings.borrow().error.is_some();
    gauge(registry, "settings_refused", "Whether the latest change of the settings was refused", flag(is_refused));
    // A database has a disk of its own, which the manager cannot see.
    let disk = DiskSpace::at(&services.data).ok().filter(|_| !services.lease.is_shared());
    let sizes = disk.into_iter().flat_map(|disk| [("free", disk.available), ("size", disk.total)]);
    let sizes = sizes.map(|(kind, size)| (vec![("kind", kind.to_owned())], size.0 as f64));
    gauge(registry, "store_disk_bytes", "The disk that holds the data folder", sizes);
}

fn measure_survey(registry: &mut Registry, survey: &Survey, queues: &[Queue]) {
    let waits = queues.iter().filter_map(|queue| {
        let wait = survey.waiting_since.get(&queue.name).map(|since| now().since(*since).as_secs_f64());
        Some((vec![("queue", queue.name.clone())], wait.or(queue.open.then_some(0.0))?))
    });
    gauge(registry, "queue_longest_wait_seconds", "The longest wait of an application that is still queued", waits);
    let ends = AppState::ALL.iter().filter(|state| state.is_final()).map(|state| state.as_str());
    let words = RunOutcome::ALL.iter().map(|outcome| outcome.as_str()).chain(ends).chain(["none"]);
    let counts = words
        .map(|word| (vec![("last_run", word.to_owned())], survey.last_runs.get(word).copied().unwrap_or(0).into()));
    gauge(registry, "schedules", "Schedules that are not paused, by what became of their latest run", counts);
}

fn measure_managers(registry: &mut Registry, managers: &[ManagerStatus]) {
    let managers_in = |state| managers.iter().filter(|manager| manager.state() == state).count() as f64;
    let counts = ["leader", "standby", "silent"].map(|state| (by_state(state), managers_in(state)));
    gauge(registry, "managers", "Known managers", counts);
    let since = managers.iter().filter_map(|manager| {
        let labels = vec![("manager", manager.name.clone()), ("url", manager.url.clone())];
        Some((labels, manager.leading_since?.as_second() as f64))
    });
    gauge(registry, "leader_since_timestamp_seconds", "When the leader began to lead", since);
    let epoch = managers.iter().filter_map(|manager| Some((Labels::new(), manager.epoch? as f64)));
    gauge(registry, "leader_epoch", "A number that rises with each change of leader", epoch);
}

fn measure_nodes(registry: &mut Registry, nodes: &[Node]) {
    let nodes_in = |wanted: NodeState| nodes.iter().filter(move |node| node.state == wanted);
    gauge(registry, "nodes", "Known nodes", NodeState::ALL.iter().map(|s| (by_state(s), nodes_in(*s).count() as f64)));
    let ages = nodes.iter().filter(|node| node.state != NodeState::Lost).map(|node| node.heartbeat_age_ms);
    let oldest = [(Labels::new(), ages.max().unwrap_or(0) as f64 / 1000.0)];
    gauge(registry, "heartbeat_age_seconds", "The longest silence of a node that is not yet lost", oldest);

    let booked: Resources = nodes.iter().map(|node| &node.booked).sum();
    let free: Resources = nodes_in(NodeState::Ready).map(|node| &node.capacity - &node.booked).sum();
    room(registry, "", "The nodes'", &[(by_state("booked"), whole(&booked)), (by_state("free"), whole(&free))]);
}

fn measure_queues(registry: &mut Registry, queues: &[Queue]) {
    let of = |queue: &Queue, name, value: &str| vec![("queue", queue.name.clone()), (name, value.to_owned())];
    let counts = queues.iter().flat_map(|queue| {
        [("queued", queue.queued), ("running", queue.running)].map(|(state, n)| (of(queue, "state", state), n.into()))
    });
    gauge(registry, "queue_applications", "Applications in a queue and those below it", counts);
    let amounts = queues.iter().flat_map(|queue| {
        [("booked", whole(&queue.booked)), ("guarantee", queue.guarantee.clone()), ("cap", queue.cap.clone())]
            .map(|(kind, amount)| (of(queue, "kind", kind), amount))
    });
    room(registry, "queue_", "A queue's", &Vec::from_iter(amounts));

    let (cpu, memory) = <(Family<Labels, Counter<f64, AtomicU64>>, Family<Labels, Counter<f64, AtomicU64>>)>::default();
    for Queue { name, usage, .. } in queues {
        let labels = vec![("queue", name.clone())];
        cpu.get_or_create(&labels).inc_by(usage.core_seconds);
        memory.get_or_create(&labels).inc_by(usage.memory_gib_seconds * f64::from(1 << 30));
    }
    registry.register("queue_core_seconds", "The CPU that a queue has held, over time", cpu);
    registry.register("queue_memory_byte_seconds", "The memory that a queue has held, over time", memory);
}

fn whole(amount: &Resources) -> Bound {
    Bound { cpu: Some(amount.cpu), memory: Some(amount.memory), ..Bound::default() }
}

fn room(registry: &mut Registry, prefix: &str, whose: &str, amounts: &[(Labels, Bound)]) {
    let cpu = amounts.iter().filter_map(|(labels, amount)| Some((labels.clone(), amount.cpu?.0 as f64 / 1000.0)));
    gauge(registry, &format!("{prefix}cpu_cores"), &format!("{whose} CPU"), cpu);
    let memory = amounts.iter().filter_map(|(labels, amount)| Some((labels.clone(), amount.memory?.0 as f64)));
    gauge(registry, &format!("{prefix}memory_bytes"), &format!("{whose} memory"), memory);
}

fn by_state(state: impl ToString) -> Labels {
    vec![("state", state.to_string())]
}

fn gauge(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}
