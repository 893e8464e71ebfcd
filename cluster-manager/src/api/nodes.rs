//! Nodes and queues.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use stokehold_protocol::{ErrorBody, Node, NodeName, NodeOrders, NodeReport, Page, Queue};

use super::access::{Admin, AgentOf, User};
use super::error::{ApiError, ApiResult};
use super::{Shared, page, page_size};
use crate::control::{self, Command};
use crate::tokens::Identity;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next` of the page before.
    after: Option<NodeName>,
    /// From 1 to 1000, which is the default.
    limit: Option<u32>,
}

/// Lists nodes by name.
#[utoipa::path(get, path = "/api/v1/nodes", params(ListQuery),
    responses((status = 200, body = Page<Node>), (status = "4XX", body = ErrorBody)))]
pub async fn list_nodes(
    _: User,
    State(services): State<Shared>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Node>>> {
    let limit = page_size(query.limit, 1000)?;
    let nodes = services.control.nodes(query.after, limit as usize + 1);
    Ok(Json(page(nodes.await?, limit, |node| node.name.to_string())))
}

/// Lists queues.
#[utoipa::path(get, path = "/api/v1/queues",
    responses((status = 200, body = Page<Queue>), (status = "4XX", body = ErrorBody)))]
pub async fn list_queues(_: User, State(services): State<Shared>) -> ApiResult<Json<Page<Queue>>> {
    Ok(Json(Page { items: services.control.ask(control::Query::Queues).await?, next: None }))
}

/// Registers an agent or shows that it lives, and returns the containers that should exist on its node.
#[utoipa::path(put, path = "/api/v1/nodes/{name}", operation_id = "report_node", params(("name" = NodeName, Path)), request_body = NodeReport,
    responses((status = 200, body = NodeOrders), (status = "4XX", body = ErrorBody)))]
pub async fn report(
    AgentOf(name): AgentOf,
    State(services): State<Shared>,
    Json(report): Json<NodeReport>,
) -> ApiResult<Json<NodeOrders>> {
    let existing = report.containers.iter().copied().collect();
    let (wait, kept) = (report.wait, report.kept.clone());
    services.control.change(Command::ReportNode(name.clone(), report.into())).await?;
    let forget =
        if kept.is_empty() { kept } else { services.control.ask(|to| control::Query::Ended(kept, to)).await? };
    let hold = if wait { services.config().hold() } else { Duration::ZERO };
    Ok(Json(NodeOrders { forget, ..services.agents.orders(&name, existing, hold).await }))
}

/// Closes a node to new containers and gives its executors notice. Its drivers run to their end.
#[utoipa::path(put, path = "/api/v1/nodes/{name}/drain", operation_id = "drain_node", params(("name" = NodeName, Path)),
    responses((status = 200, body = Node), (status = "4XX", body = ErrorBody)))]
pub async fn drain(
    Admin(admin): Admin,
    State(services): State<Shared>,
    Path(name): Path<NodeName>,
) -> ApiResult<Json<Node>> {
    set_draining(&services, name, true, admin).await
}

/// Lets a drained node take containers again.
#[utoipa::path(delete, path = "/api/v1/nodes/{name}/drain", operation_id = "undrain_node", params(("name" = NodeName, Path)),
    responses((status = 200, body = Node), (status = "4XX", body = ErrorBody)))]
pub async fn undrain(
    Admin(admin): Admin,
    State(services): State<Shared>,
    Path(name): Path<NodeName>,
) -> ApiResult<Json<Node>> {
    set_draining(&services, name, false, admin).await
}

async fn set_draining(services: &Shared, name: NodeName, draining: bool, admin: Identity) -> ApiResult<Json<Node>> {
    services.control.change(Command::Drain(name.clone(), draining, admin.name().to_owned())).await?;
    let node = services.control.ask(|reply| control::Query::Node(name.clone(), reply)).await?;
    node.map(Json).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, format!("there is no node {name}")))
}
