//! Every question that the loop answers. Each is quick; what may be slow is read from the store, beside the loop.

use std::net::IpAddr;
use std::sync::Arc;

use stokehold_manager_core::{App, Cluster, Container, Definition, NodeRecord, ReadyRun, Refusal, Submission, Time};
use stokehold_protocol::{
    AppId, AppState, Application, ContainerId, Grant, Instruction, Node, NodeName, Queue, Role, Schedule,
};

use super::{ControlResult, Reply, command};
use crate::store::Records;

/// The first three know only of the applications that have not ended.
pub enum Query {
    Application(AppId, Reply<Option<Application>>),
    Submission(AppId, Reply<Option<Arc<Submission>>>),
    LogSource(AppId, Option<ContainerId>, Reply<Option<LogSource>>),
    Unfinished(Reply<Vec<(AppId, AppState, Arc<Submission>)>>),
    /// Those of these applications that have ended.
    Ended(Vec<AppId>, Reply<Vec<AppId>>),
    /// Whether a submission would be accepted.
    Check(Box<Submission>, Reply<ControlResult<Option<AppId>>>),
    /// What a container that lives is for, and what its supervisor should do.
    Instruction(ContainerId, Reply<Result<(Role, Instruction), Refusal>>),
    /// What a container's launch spec is made from.
    Launch(ContainerId, Reply<Option<(Arc<Submission>, Container, NodeRecord)>>),
    Grant(ContainerId, Reply<Result<Grant, Refusal>>),
    Node(NodeName, Reply<Option<Node>>),
    /// So many nodes, after this one.
    Nodes(Option<NodeName>, usize, Reply<Vec<Node>>),
    Queues(Reply<Vec<Queue>>),
    Schedule(String, Reply<Option<Schedule>>),
    Definition(String, Reply<Option<Arc<Definition>>>),
    /// Every schedule, by name.
    Definitions(Reply<Vec<(String, Arc<Definition>)>>),
    ReadyRuns(Reply<Vec<ReadyRun>>),
    /// The manager's address as some node on another host reaches it.
    ManagerHost(Reply<Option<String>>),
    Ping(Reply<()>),
    #[cfg(test)]
    Dawdle(Reply<()>),
}

impl Query {
    pub(super) fn answer(self, cluster: &Cluster, records: &Records, now: Time) {
        match self {
            Self::Application(id, to) => send(to, cluster.app(id).map(|app| cluster.show_app(app, now))),
            Self::Submission(id, to) => send(to, cluster.app(id).map(|app| app.submission.clone())),
            Self::LogSource(id, wanted, to) => send(to, cluster.app(id).map(|app| LogSource::of(app, wanted))),
            Self::Unfinished(to) => {
                send(to, cluster.apps().map(|app| (app.id, app.state(), app.submission.clone())).collect())
            }
            Self::Ended(ids, to) => send(to, ids.into_iter().filter(|id| cluster.app(*id).is_none()).collect()),
            Self::Check(submission, to) => send(to, command::check(&submission, cluster, records)),
            Self::Instruction(id, to) => {
                let instruct = |it: &Container| Instruction { stop: it.stop.is_some(), evicted: it.evicted.is_some() };
                send(to, cluster.live_container(id).map(|container| (container.role(), instruct(container))));
            }
            Self::Launch(id, to) => {
                let live = cluster.app(id.app).zip(cluster.live_container(id).ok());
                let node = |container: &Container| Some(cluster.node(&container.node)?.record.clone());
                send(to, live.and_then(|(app, it)| Some((app.submission.clone(), it.clone(), node(it)?))));
            }
            Self::Grant(driver, to) => send(to, cluster.grant(driver)),
            Self::Node(name, to) => send(to, cluster.node(&name).map(|node| cluster.show_node(&name, node, now))),
            Self::Nodes(after, count, to) => send(to, cluster.show_nodes(after, now).take(count).collect()),
            Self::Queues(to) => send(to, cluster.show_queues(now)),
            Self::Schedule(name, to) => send(to, cluster.show_schedule(&name)),
            Self::Definition(name, to) => {
                send(to, cluster.timetable().schedules().get(&name).map(|it| it.definition.clone()))
            }
            Self::Definitions(to) => {
                let all = cluster.timetable().schedules().iter();
                send(to, all.map(|(name, schedule)| (name.clone(), schedule.definition.clone())).collect());
            }
            Self::ReadyRuns(to) => send(to, cluster.timetable().ready().collect()),
            Self::ManagerHost(to) => {
                let ready = cluster.nodes().filter(|(_, node)| !node.record.lost);
                send(to, ready.filter_map(|(_, node)| node.record.manager_host.clone()).find(|ip| !is_loopback(ip)));
            }
            Self::Ping(to) => send(to, ()),
            #[cfg(test)]
            Self::Dawdle(to) => {
                std::thread::sleep(std::time::Duration::from_millis(50));
                send(to, ());
            }
        }
    }
}

/// Whoever asked may have gone.
fn send<T>(to: Reply<T>, answer: T) {
    drop(to.send(answer));
}

pub fn is_loopback(host: &str) -> bool {
    host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whose log is meant, if there is such a container, and whether more can come.
pub struct LogSource {
    pub container: Option<ContainerId>,
    pub complete: bool,
}

impl LogSource {
    /// Unless one is `wanted`, it is the latest driver that has started.
    pub(super) fn of(app: &App, wanted: Option<ContainerId>) -> Self {
        let container = match wanted {
            Some(id) if app.has_unlisted(id) => return Self { container: wanted, complete: true },
            Some(id) => app.container(id),
            None => app.containers().rfind(|container| container.role() == Role::Driver && container.is_claimed()),
        };
        let complete = container.map_or(app.state().is_final(), |container| container.exit.is_some());
        Self { container: container.map(|container| container.id), complete }
    }
}
