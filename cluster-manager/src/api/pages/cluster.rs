//! The pages about the whole cluster.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use stokehold_protocol::quoting::brief;
use stokehold_protocol::{AppId, AppState, Application, ManagerStatus, Node, NodeState, Queue, Resources};

use super::figures::{Figure, Moment};
use super::frame::{Frame, render};
use super::links::{Link, Pager};
use crate::api::access::User;
use crate::api::error::ApiResult;
use crate::api::{Shared, applications, page_after};
use crate::control::{self, Control};
use crate::store::{Filter, Reach, given};

const APPLICATIONS_PER_PAGE: u32 = 50;
const NODES_PER_PAGE: u32 = 200;

#[derive(Deserialize)]
pub struct After<T> {
    pub after: Option<T>,
}

struct Summary {
    running: u32,
    queued: u32,
    nodes: usize,
    ready: usize,
    booked: Resources,
    capacity: Resources,
    queues: Vec<Queue>,
}

impl Summary {
    fn has_queue(&self, name: &str) -> bool {
        self.queues.iter().any(|queue| queue.name == name)
    }
}

/// With the nodes that it counts.
async fn summarize(control: &Control) -> ApiResult<(Summary, Vec<Node>)> {
    let (queues, nodes) = tokio::try_join!(control.ask(control::Query::Queues), control.nodes(None, usize::MAX))?;
    let tops = || queues.iter().filter(|queue| queue.parent.is_none());
    let present = || nodes.iter().filter(|node| node.state != NodeState::Lost);
    let summary = Summary {
        running: tops().map(|queue| queue.running).sum(),
        queued: tops().map(|queue| queue.queued).sum(),
        nodes: nodes.len(),
        ready: nodes.iter().filter(|node| node.state == NodeState::Ready).count(),
        booked: present().map(|node| &node.booked).sum(),
        capacity: present().map(|node| &node.capacity).sum(),
        queues,
    };
    Ok((summary, nodes))
}

#[derive(Template)]
#[template(path = "applications.html")]
struct Applications {
    frame: Frame,
    cluster: Summary,
    filter: Filter,
    reach: Reach,
    states: Vec<Link>,
    apps: Vec<Application>,
    pages: Pager,
}

pub async fn applications(
    frame: Frame,
    User(user): User,
    State(services): State<Shared>,
    Query(filter): Query<Filter>,
    Query(After { after }): Query<After<AppId>>,
) -> ApiResult<Response> {
    let reach = user.readable();
    let found = applications::find(&services, reach.clone(), filter.clone(), after, APPLICATIONS_PER_PAGE).await?;
    let place = services.control.place(reach.clone(), filter.clone(), after, APPLICATIONS_PER_PAGE).await?;
    let (states, pages) = (frame.choices("state", "all", AppState::ALL), frame.pager(&found, place));
    let (cluster, _) = summarize(&services.control).await?;
    render(&Applications { frame, cluster, filter, reach, states, apps: found.items, pages })
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct Nodes {
    frame: Frame,
    cluster: Summary,
    managers: Vec<ManagerStatus>,
    nodes: Vec<Node>,
    pages: Pager,
}

pub async fn nodes(
    frame: Frame,
    State(services): State<Shared>,
    Query(After { after }): Query<After<String>>,
) -> ApiResult<Response> {
    let (cluster, nodes) = summarize(&services.control).await?;
    let (nodes, place) = page_after(nodes, after, NODES_PER_PAGE, |node| node.name.to_string());
    let managers = services.roster.call(|roster| roster.managers()).await?;
    render(&Nodes { pages: frame.pager(&nodes, place), frame, cluster, managers, nodes: nodes.items })
}

#[derive(Template)]
#[template(path = "queues.html")]
struct Queues {
    frame: Frame,
    cluster: Summary,
    /// Why the settings file is not the one in force.
    refusal: Option<String>,
}

pub async fn queues(frame: Frame, User(user): User, State(services): State<Shared>) -> ApiResult<Response> {
    let (mut cluster, _) = summarize(&services.control).await?;
    cluster.queues.sort_by(|a, b| a.name.split('.').cmp(b.name.split('.')));
    // The reason may quote the file, which is not for users to read.
    let refusal = services.settings.borrow().error.clone();
    let refusal = refusal.map(|why| if user.is_admin() { why } else { "An admin can see why.".into() });
    render(&Queues { frame, cluster, refusal })
}
