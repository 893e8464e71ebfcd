//! Why an application waits. Reasons are worked out when they are read, so they are never stale.

use std::collections::BTreeMap;

use stokehold_protocol::{Resources, Role, Span};

use super::application::Phase;
use super::node::Objection;
use super::placement::Room;
use super::{App, Cluster, Container, Node, Timer};

impl Cluster {
    pub(super) fn app_reason(&self, app: &App) -> Option<String> {
        let wait = match &app.record.phase {
            Phase::Ended(outcome) => return outcome.reason.clone(),
            Phase::Ending(outcome) => return outcome.reason.as_ref().map(|reason| format!("stopping: {reason}")),
            Phase::Retrying => Some("stopping its executors before the next try".to_owned()),
            _ if self.timers.is_set(&Timer::LaunchBackoff(app.id)) => Some("pausing before the next try".to_owned()),
            Phase::Queued => Some(self.why_queued(app)),
            Phase::Admitted => self.why_incomplete(app),
        };
        match (wait, &app.record.setback) {
            (Some(wait), Some(setback)) => Some(format!("{wait}; earlier, {setback}")),
            (wait, setback) => wait.or(setback.clone()),
        }
    }

    pub(super) fn container_reason(&self, container: &Container) -> Option<String> {
        match container {
            Container { exit: Some(exit), .. } => Some(exit.message.clone()),
            Container { stop: Some(why), .. } => Some(format!("stopping because {why}")),
            Container { hindrance: Some(hindrance), .. } => Some(format!("held up: {}", hindrance.message)),
            Container { node, .. } if self.nodes[node].closure() == Some(Objection::NotReady) => {
                Some(format!("on {node}, which is not ready"))
            }
            Container { pid: Some(_), .. } => None,
            Container { claim: Some(_), .. } => Some("fetching its files".to_owned()),
            Container { node, .. } => Some(format!("waiting for {node} to start it")),
        }
    }

    pub(super) fn node_reason(&self, node: &Node) -> Option<String> {
        let taints = node.tenancy.iter().flat_map(|tenancy| &tenancy.taints).map(|taint| format!("tainted {taint}"));
        match node.closure() {
            Some(Objection::Silent) => {
                Some(format!("its agent has stopped, or been silent for {}", Span(self.rules.heartbeat)))
            }
            Some(objection) => Some(format!("it {objection}")),
            None => taints.reduce(|all, taint| format!("{all}, {taint}")),
        }
    }

    fn why_queued(&self, app: &App) -> String {
        if self.place_gang(app, Room::Whole).is_none() {
            return self.why_parked(app);
        }
        if let Some(owed) = self.first_owed() {
            return format!("waiting until {} has its minimum executors back", owed.id);
        }
        let mut ahead = self.queued.range(..app.rank()).map(|rank| &self.apps[&rank.1]);
        if let Some(first) = ahead.find(|other| self.place_gang(other, Room::Whole).is_some()) {
            return format!("waiting behind {}, which is first in the queue", first.id);
        }
        let free: Resources = self.candidates(app, bulk(app), Room::Free).map(|(_, room)| room).sum();
        format!("waiting for room: it needs {}, and the nodes have {free} free in all", needs(app))
    }

    fn why_parked(&self, app: &App) -> String {
        let (driver, executor) = (app.spec().driver_resources(), app.spec().executor_resources());
        if self.nodes.is_empty() {
            "waiting for a node: no agent has joined".to_owned()
        } else if !self.could_ever_hold(app, Role::Driver, driver) {
            self.fits_no_node(app, Role::Driver, driver)
        } else if !self.could_ever_hold(app, Role::Executor, executor) {
            self.fits_no_node(app, Role::Executor, executor)
        } else {
            let whole: Resources = self.candidates(app, bulk(app), Room::Whole).map(|(_, room)| room).sum();
            format!(
                "waiting for more nodes: it needs {}, which cannot be placed even on the idle cluster of {whole}",
                needs(app)
            )
        }
    }

    fn fits_no_node(&self, app: &App, role: Role, size: Resources) -> String {
        let who = if role == Role::Driver { "its driver" } else { "an executor" };
        // Of the nodes, show the one that comes closest.
        let nearness = |(_, room): &(_, Resources)| (room.times(1000).count_of(size), room.memory);
        let Some((name, largest)) = self.candidates(app, role, Room::Whole).max_by_key(nearness) else {
            return format!("waiting for a node that will have {who}: {}", self.objections(app, role));
        };
        let others = self.nodes[name].tenancy.as_ref().map(|t| format!(" beside other pods' {}", t.others));
        let others = others.unwrap_or_default();
        format!("waiting for a larger node: {who} needs {size}, and the largest node has {largest}{others}")
    }

    /// Each objection once, with the first node that makes it.
    fn objections(&self, app: &App, role: Role) -> String {
        let mut objections = BTreeMap::new();
        for (name, node) in &self.nodes {
            if let Some(objection) = node.objection(app, role) {
                objections.entry(objection.to_string()).or_insert((name, 0)).1 += 1;
            }
        }
        let told = objections.iter().take(5).map(|(objection, (name, count))| match count {
            1 => format!("{name} {objection}"),
            _ => format!("{name} {objection} (and {} more)", count - 1),
        });
        told.collect::<Vec<_>>().join("; ")
    }

    /// What an admitted application lacks to get any work done.
    fn why_incomplete(&self, app: &App) -> Option<String> {
        if let Some(wait) = app.driver().and_then(|driver| self.container_reason(driver)) {
            return Some(format!("the driver is {wait}"));
        }
        let mut unmet = app.record.groups.iter().filter(|group| app.missing(group) > 0).map(|group| app.size_of(group));
        if let Some(size) = unmet.clone().find(|size| !self.could_ever_hold(app, Role::Executor, *size)) {
            return Some(self.fits_no_node(app, Role::Executor, size));
        }
        if app.shortfall() > 0 {
            let size = app.spec().executor_resources();
            return Some(format!("waiting for room for {} of its minimum executors, of {size} each", app.shortfall()));
        }
        let in_trouble = |executor: &&Container| {
            executor.hindrance.is_some() || self.nodes[&executor.node].closure() == Some(Objection::NotReady)
        };
        let running = app.live_executors().find(|executor| executor.pid.is_some() && executor.stop.is_none());
        match app.live_executors().find(in_trouble).or(running).or(app.live_executors().next()) {
            Some(executor) => Some(format!("executor {} is {}", executor.id, self.container_reason(executor)?)),
            None => unmet.next().map(|size| format!("waiting for room for an executor of {size}")),
        }
    }
}

/// The role whose nodes hold most of an application.
fn bulk(app: &App) -> Role {
    if app.spec().executors.reserved() == 0 { Role::Driver } else { Role::Executor }
}

fn needs(app: &App) -> String {
    let (driver, executor) = (app.spec().driver_resources(), app.spec().executor_resources());
    match app.spec().executors.reserved() {
        0 => format!("a driver of {driver}"),
        1 => format!("a driver of {driver} and an executor of {executor}"),
        count => format!("a driver of {driver} and {count} executors of {executor} each"),
    }
}
