//! Pages for people.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Html;
use stokehold_protocol::{Application, Page};

use super::access::User;
use super::error::{ApiError, ApiResult};
use super::{Shared, applications};

#[derive(Template)]
#[template(path = "applications.html")]
struct Applications {
    page: Page<Application>,
}

pub async fn applications(
    user: User,
    services: State<Shared>,
    query: Query<applications::ListQuery>,
) -> ApiResult<Html<String>> {
    let page = applications::list(user, services, query).await?.0;
    Applications { page }.render().map(Html).map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
