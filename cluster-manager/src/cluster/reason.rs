//! Why an application waits. Reasons are worked out when they are read, so they are never stale.

use stokehold_protocol::{Resources, Span};

use super::application::Phase;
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
        }?;
        Some(match &app.record.setback {
            Some(setback) => format!("{wait}; earlier, {setback}"),
            None => wait,
        })
    }

    pub(super) fn container_reason(&self, container: &Container) -> Option<String> {
        match container {
            Container { exit: Some(exit), .. } => Some(exit.message.clone()),
            Container { stop: Some(why), .. } => Some(format!("stopping because {why}")),
            Container { pid: Some(_), .. } => None,
            Container { claim: Some(_), .. } => Some("fetching its files".to_owned()),
            Container { node, .. } => Some(format!("waiting for {node} to start it")),
        }
    }

    pub(super) fn node_reason(&self, node: &Node) -> Option<String> {
        node.record.lost.then(|| format!("its agent has been silent for more than {}", Span(self.timeouts.heartbeat)))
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
        let free: Resources = self.candidates(app, Room::Free).map(|(_, room)| room).sum();
        format!("waiting for room: it needs {}, and the nodes have {free} free in all", needs(app))
    }

    fn why_parked(&self, app: &App) -> String {
        let rooms = || self.candidates(app, Room::Whole).map(|(_, room)| room);
        let (driver, executor) = (app.spec().driver_resources(), app.spec().executor_resources());
        match &app.submission.platform {
            _ if self.nodes.is_empty() => "waiting for a node: no agent has joined".to_owned(),
            Some(platform) if rooms().next().is_none() => format!("waiting for a node: no {platform} node is ready"),
            None if rooms().next().is_none() => "waiting for a node: none is ready".to_owned(),
            _ if !self.could_ever_hold(app, driver) => self.fits_no_node(app, "its driver", driver),
            _ if !self.could_ever_hold(app, executor) => self.fits_no_node(app, "an executor", executor),
            _ => format!(
                "waiting for more nodes: it needs {}, which cannot be placed even on the idle cluster of {}",
                needs(app),
                rooms().sum::<Resources>()
            ),
        }
    }

    fn fits_no_node(&self, app: &App, who: &str, size: Resources) -> String {
        // Of the nodes, show the one that comes closest.
        let nearness = |room: &Resources| (room.times(1000).count_of(size), room.memory);
        let largest = self.candidates(app, Room::Whole).map(|(_, room)| room).max_by_key(nearness).unwrap_or_default();
        format!("waiting for a larger node: {who} needs {size}, and the largest node has {largest}")
    }

    /// What an admitted application lacks to get any work done.
    fn why_incomplete(&self, app: &App) -> Option<String> {
        if let Some(wait) = app.driver().and_then(|driver| self.container_reason(driver)) {
            return Some(format!("the driver is {wait}"));
        }
        let mut unmet = app.record.groups.iter().filter(|group| app.missing(group) > 0).map(|group| app.size_of(group));
        if let Some(size) = unmet.clone().find(|size| !self.could_ever_hold(app, *size)) {
            return Some(self.fits_no_node(app, "an executor", size));
        }
        if app.shortfall() > 0 {
            let size = app.spec().executor_resources();
            return Some(format!("waiting for room for {} of its minimum executors, of {size} each", app.shortfall()));
        }
        if app.live_executors().any(|executor| executor.pid.is_some()) {
            return None;
        }
        match app.live_executors().next() {
            Some(executor) => Some(format!("executor {} is {}", executor.id, self.container_reason(executor)?)),
            None => unmet.next().map(|size| format!("waiting for room for an executor of {size}")),
        }
    }
}

fn needs(app: &App) -> String {
    let (driver, executor) = (app.spec().driver_resources(), app.spec().executor_resources());
    match app.spec().executors.reserved() {
        0 => format!("a driver of {driver}"),
        1 => format!("a driver of {driver} and an executor of {executor}"),
        count => format!("a driver of {driver} and {count} executors of {executor} each"),
    }
}
