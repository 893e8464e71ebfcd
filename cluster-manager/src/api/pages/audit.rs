//! The page of the audit trail.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use stokehold_protocol::{AppId, AuditAction, AuditEntry};

use super::cluster::After;
use super::frame::{Frame, render};
use super::links::{Link, Pager};
use crate::api::access::User;
use crate::api::error::ApiResult;
use crate::api::{Shared, audit};
use crate::store::{AuditFilter, Reach};

const ENTRIES_PER_PAGE: u32 = 100;

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit {
    frame: Frame,
    filter: AuditFilter,
    reach: Reach,
    actions: Vec<Link>,
    entries: Vec<AuditEntry>,
    pages: Pager,
}

fn is_about_application(entry: &AuditEntry) -> bool {
    matches!(entry.action, AuditAction::Submit | AuditAction::Cancel) && entry.target.parse::<AppId>().is_ok()
}

pub async fn show(
    frame: Frame,
    User(user): User,
    State(services): State<Shared>,
    Query(filter): Query<AuditFilter>,
    Query(After { after }): Query<After<u64>>,
) -> ApiResult<Response> {
    let reach = user.auditable();
    let found = audit::find(&services, reach.clone(), filter.clone(), after, ENTRIES_PER_PAGE).await?;
    let place = services.trail.place(reach.clone(), filter.clone(), after, ENTRIES_PER_PAGE).await?;
    let (actions, pages) = (frame.choices("action", "all", AuditAction::ALL), frame.pager(&found, place));
    render(&Audit { frame, filter, reach, actions, entries: found.items, pages })
}
