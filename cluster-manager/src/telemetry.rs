//! Counts, times and logs what the control loop decides. Every label is a queue or one of a fixed set of words.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stokehold_protocol::{AppId, AppState, ContainerId, Role};
use tokio::sync::watch;

use stokehold_manager_core::{Cluster, Effects, Milestone, Time};

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms = Family<Labels<1>, Histogram, fn() -> Histogram>;

const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// The causes of a container's end that are counted from zero. Any other shows with its first container.
const CAUSES: [&str; 8] =
    ["exited", "outOfMemory", "outOfDisk", "startFailed", "nodeFailed", "stopped", "preempted", "lost"];

/// Figures that follow from what is stored, so that a new leader gives the same.
#[derive(Default)]
pub struct Survey {
    taken_at: Time,
    /// For each queue with queued applications, when the one that has waited longest began to wait.
    pub waiting_since: BTreeMap<String, Time>,
    /// How many schedules that are not paused have each word for their latest run.
    pub last_runs: BTreeMap<&'static str, u32>,
}

impl Survey {
    fn of(cluster: &Cluster, now: Time) -> Self {
        let mut survey = Self { taken_at: now, ..Self::default() };
        for app in cluster.apps().filter(|app| app.is_queued()) {
            // One that is queued for another attempt has waited only since the last one ended.
            let since = app.containers().filter_map(|it| it.ended_at).max().unwrap_or(app.record.submitted_at);
            match survey.waiting_since.get_mut(app.queue_name()) {
                Some(earliest) => *earliest = since.min(*earliest),
                None => drop(survey.waiting_since.insert(app.queue_name().to_owned(), since)),
            }
        }
        for schedule in cluster.timetable().schedules().values().filter(|schedule| !schedule.progress.paused) {
            *survey.last_runs.entry(schedule.progress.runs.front().map_or("none", |run| run.word())).or_default() += 1;
        }
        survey
    }
}

/// Its clones share the same figures.
#[derive(Clone)]
pub struct Telemetry {
    queue_wait: Histograms,
    launch: Histograms,
    scheduling: Histogram,
    commit: Histogram,
    applications_ended: Family<Labels<2>, Counter>,
    containers_ended: Family<Labels<2>, Counter>,
    survey: watch::Sender<Arc<Survey>>,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            queue_wait: Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 4.0, 12))),
            launch: Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 16))),
            scheduling: Histogram::new(exponential_buckets(1e-5, 4.0, 10)),
            commit: Histogram::new(exponential_buckets(1e-4, 4.0, 9)),
            applications_ended: Family::default(),
            containers_ended: Family::default(),
            survey: watch::Sender::default(),
        }
    }
}

impl Telemetry {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("queue_wait_seconds", "From submission to first admission", self.queue_wait.clone());
        registry.register("launch_seconds", "From a container's placement to its program's start", self.launch.clone());
        registry.register("scheduling_seconds", "Deciding, in turns that changed something", self.scheduling.clone());
        registry.register("commit_seconds", "Storing those decisions", self.commit.clone());
        registry.register("applications_ended", "Applications, by final state", self.applications_ended.clone());
        registry.register("containers_ended", "Containers, by the cause of their end", self.containers_ended.clone());
    }

    /// Prometheus sees no increase in a series' first sample, so each is served as zero before anything is counted.
    pub fn start_at_zero<'a>(&self, queues: impl IntoIterator<Item = &'a str>) {
        for queue in queues {
            drop(self.queue_wait.get_or_create(&[("queue", queue.into())]));
            for state in AppState::ALL.iter().filter(|state| state.is_final()) {
                drop(self.applications_ended.get_or_create(&[("queue", queue.into()), ("state", state.to_string())]));
            }
        }
        for role in Role::ALL {
            drop(self.launch.get_or_create(&[("role", role.to_string())]));
            for cause in CAUSES {
                drop(self.containers_ended.get_or_create(&[("role", role.to_string()), ("cause", cause.into())]));
            }
        }
    }

    pub fn survey(&self) -> Arc<Survey> {
        self.survey.borrow().clone()
    }

    /// Takes one stored turn of the loop.
    pub fn observe(&self, cluster: &Cluster, effects: &Effects, deciding: Duration, storing: Duration, now: Time) {
        if !effects.changed.apps.is_empty() || !effects.changed.nodes.is_empty() {
            self.scheduling.observe(deciding.as_secs_f64());
            self.commit.observe(storing.as_secs_f64());
        }
        if now.since(self.survey().taken_at) >= SURVEY_EVERY {
            self.survey.send_replace(Survey::of(cluster, now).into());
        }
        for milestone in &effects.milestones {
            match *milestone {
                Milestone::Admitted(id) => self.admitted(cluster, id, now),
                Milestone::Started(id) => self.started(cluster, id, now),
                Milestone::Ended(id) => self.ended(cluster, id),
            };
        }
        for app in effects.changed.apps.iter().filter_map(|id| cluster.app(*id)).filter(|app| app.state().is_final()) {
            let (queue, state) = (app.queue_name(), app.state());
            tracing::info!(app = %app.id, queue, %state, "application ended");
            self.applications_ended.get_or_create(&[("queue", queue.into()), ("state", state.to_string())]).inc();
        }
    }

    fn admitted(&self, cluster: &Cluster, id: AppId, now: Time) -> Option<()> {
        let app = cluster.app(id)?;
        let (queue, waited_seconds) = (app.queue_name(), now.since(app.record.submitted_at).as_secs_f64());
        tracing::info!(app = %id, queue, owner = app.submission.owner, waited_seconds, "application admitted");
        self.queue_wait.get_or_create(&[("queue", queue.into())]).observe(waited_seconds);
        Some(())
    }

    fn started(&self, cluster: &Cluster, id: ContainerId, now: Time) -> Option<()> {
        let container = cluster.container(id)?;
        let (role, launch_seconds) = (container.role(), now.since(container.placed_at).as_secs_f64());
        tracing::debug!(app = %id.app, container = %id, node = %container.node, %role, launch_seconds, "container started");
        self.launch.get_or_create(&[("role", role.to_string())]).observe(launch_seconds);
        Some(())
    }

    fn ended(&self, cluster: &Cluster, id: ContainerId) -> Option<()> {
        let container = cluster.container(id)?;
        let (exit, node, role) = (container.exit.as_ref()?, &container.node, container.role());
        let cause = serde_json::to_value(exit.cause).ok()?.as_str()?.to_owned();
        if exit.is_success() || exit.cause == stokehold_protocol::ExitCause::Stopped {
            tracing::debug!(app = %id.app, container = %id, %node, %role, cause, "container ended");
        } else {
            tracing::warn!(app = %id.app, container = %id, %node, %role, cause, reason = exit.message, "container ended");
        }
        self.containers_ended.get_or_create(&[("role", role.to_string()), ("cause", cause)]).inc();
        Some(())
    }
}
