//! Counts, times and logs what the control loop decides. Every label is a queue or one of a fixed set of words.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stokehold_protocol::{AppId, ContainerId};

use stokehold_manager_core::{Cluster, Effects, Milestone, Time};

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms = Family<Labels<1>, Histogram, fn() -> Histogram>;

/// Its clones share the same figures.
#[derive(Clone)]
pub struct Telemetry {
    queue_wait: Histograms,
    launch: Histograms,
    scheduling: Histogram,
    commit: Histogram,
    applications_ended: Family<Labels<2>, Counter>,
    containers_ended: Family<Labels<2>, Counter>,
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

    /// Takes one stored turn of the loop.
    pub fn observe(&self, cluster: &Cluster, effects: &Effects, deciding: Duration, storing: Duration, now: Time) {
        if !effects.changed.apps.is_empty() || !effects.changed.nodes.is_empty() {
            self.scheduling.observe(deciding.as_secs_f64());
            self.commit.observe(storing.as_secs_f64());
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
