//! Who leads, and who stands by.

use axum::Json;
use axum::extract::State;
use stokehold_protocol::{ErrorBody, ManagerStatus, Page};

use super::Shared;
use super::access::User;
use super::error::ApiResult;

/// Lists the managers, the leader first.
#[utoipa::path(get, path = "/api/v1/managers",
    responses((status = 200, body = Page<ManagerStatus>), (status = "4XX", body = ErrorBody)))]
pub async fn list_managers(_: User, State(services): State<Shared>) -> ApiResult<Json<Page<ManagerStatus>>> {
    Ok(Json(Page { items: services.roster.call(|roster| roster.managers()).await?, next: None }))
}
