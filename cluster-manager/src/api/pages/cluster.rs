//! The pages about the whole cluster.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use stokehold_protocol::quoting::brief;
use stokehold_protocol::{AppId, AppState, Application, ManagerStatus, Node, NodeName, NodeState, Queue, Resources};

use super::figures::{Figure, Moment};
use super::frame::{Frame, render};
use super::links::{Link, Pager};
use crate::api::access::User;
use crate::api::error::ApiResult;
use crate::api::{Shared, applications, page};
use crate::control::{self, Control};
use crate::store::Filter;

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

async fn summarize(control: &Control) -> ApiResult<Summary> {
    let (queues, nodes) = tokio::try_join!(control.ask(control::Query::Queues), control.nodes(None, usize::MAX))?;
    let tops = || queues.iter().filter(|queue| queue.parent.is_none());
    let present = || nodes.iter().filter(|node| node.state != NodeState::Lost);
    Ok(Summary {
        running: tops().map(|queue| queue.running).sum(),
        queued: tops().map(|queue| queue.queued).sum(),
        nodes: nodes.len(),
        ready: nodes.iter().filter(|node| node.state == NodeState::Ready).count(),
        booked: present().map(|node| &node.booked).sum(),
        capacity: present().map(|node| &node.capacity).sum(),
        queues,
    })
}

#[derive(Template)]
#[template(path = "applications.html")]
struct Applications {
    frame: Frame,
    cluster: Summary,
    filter: Filter,
    sees_all: bool,
    states: Vec<Link>,
    apps: Vec<Application>,
    pages: Pager,
}

pub async fn applications(
    frame: Frame,
    user: User,
    State(services): State<Shared>,
    Query(filter): Query<Filter>,
    Query(After { after }): Query<After<AppId>>,
) -> ApiResult<Response> {
    let sees_all = user.confined_to().is_none();
    let found = applications::find(&services, user, filter.clone(), after, APPLICATIONS_PER_PAGE).await?;
    let (states, pages) = (frame.choices("state", "all", AppState::ALL), frame.pager(found.next));
    let cluster = summarize(&services.control).await?;
    render(&Applications { frame, cluster, filter, sees_all, states, apps: found.items, pages })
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
    Query(After { after }): Query<After<NodeName>>,
) -> ApiResult<Response> {
    let (cluster, nodes) =
        (summarize(&services.control).await?, services.control.nodes(after, NODES_PER_PAGE as usize + 1).await?);
    let nodes = page(nodes, NODES_PER_PAGE, |node: &Node| node.name.to_string());
    let managers = services.roster.call(|roster| roster.managers()).await?;
    render(&Nodes { pages: frame.pager(nodes.next), frame, cluster, managers, nodes: nodes.items })
}

#[derive(Template)]
#[template(path = "queues.html")]
struct Queues {
    frame: Frame,
    cluster: Summary,
    /// Why the settings file is not the one in force.
    refusal: Option<String>,
}

pub async fn queues(frame: Frame, user: User, State(services): State<Shared>) -> ApiResult<Response> {
    let mut cluster = summarize(&services.control).await?;
    cluster.queues.sort_by(|a, b| a.name.split('.').cmp(b.name.split('.')));
    // The reason may quote the file, which is not for users to read.
    let refusal = services.settings.borrow().error.clone();
    let refusal = refusal.map(|why| if user.confined_to().is_none() { why } else { "An admin can see why.".into() });
    render(&Queues { frame, cluster, refusal })
}
