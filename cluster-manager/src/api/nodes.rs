//! Nodes and queues.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use stokehold_protocol::{ErrorBody, Node, NodeName, NodeOrders, NodeReport, Page, Queue};

use super::access::{Admin, AgentOf};
use super::error::ApiResult;
use super::{Shared, page, page_size};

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
    _: Admin,
    State(services): State<Shared>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Node>>> {
    let limit = page_size(query.limit, 1000)?;
    let nodes = services
        .control
        .read(move |state| state.cluster.show_nodes(query.after, state.now).take(limit as usize + 1).collect());
    Ok(Json(page(nodes.await?, limit, |node| node.name.to_string())))
}

/// Lists queues.
#[utoipa::path(get, path = "/api/v1/queues",
    responses((status = 200, body = Page<Queue>), (status = "4XX", body = ErrorBody)))]
pub async fn list_queues(_: Admin, State(services): State<Shared>) -> ApiResult<Json<Page<Queue>>> {
    Ok(Json(Page { items: services.control.read(|state| state.cluster.show_queues()).await?, next: None }))
}

/// Registers an agent or shows that it lives, and returns the containers that should exist on its node.
#[utoipa::path(put, path = "/api/v1/nodes/{name}", params(("name" = NodeName, Path)), request_body = NodeReport,
    responses((status = 200, body = NodeOrders), (status = "4XX", body = ErrorBody)))]
pub async fn report(
    AgentOf(name): AgentOf,
    State(services): State<Shared>,
    Json(report): Json<NodeReport>,
) -> ApiResult<Json<NodeOrders>> {
    let existing = report.containers.iter().copied().collect();
    let hold = if report.wait { services.config.hold() } else { Duration::ZERO };
    let node = name.clone();
    services.control.change(move |state| state.cluster.report_node(&node, report, state.now)).await??;
    Ok(Json(services.agents.orders(&name, existing, hold).await))
}
