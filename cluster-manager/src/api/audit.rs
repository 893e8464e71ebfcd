//! Reading the audit trail.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use stokehold_protocol::{AuditEntry, ErrorBody, Page};

use super::access::User;
use super::error::ApiResult;
use super::{Services, Shared, page, page_size};
use crate::store::{AuditFilter, Reach};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next` of the page before.
    after: Option<u64>,
    /// From 1 to 1000; 100 by default.
    limit: Option<u32>,
}

/// Lists who did what, newest first. A user sees their own entries, and those of the queues that they manage.
#[utoipa::path(get, path = "/api/v1/audit", params(AuditFilter, ListQuery),
    responses((status = 200, body = Page<AuditEntry>), (status = "4XX", body = ErrorBody)))]
pub async fn list_audit(
    User(user): User,
    State(services): State<Shared>,
    Query(filter): Query<AuditFilter>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<AuditEntry>>> {
    find(&services, user.auditable(), filter, query.after, page_size(query.limit, 100)?).await.map(Json)
}

pub async fn find(
    services: &Services,
    reach: Reach,
    filter: AuditFilter,
    after: Option<u64>,
    limit: u32,
) -> ApiResult<Page<AuditEntry>> {
    Ok(page(services.trail.list(reach, filter, after, limit + 1).await?, limit, |entry| entry.id.to_string()))
}
