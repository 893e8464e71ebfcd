//! Showing and cancelling applications, and their drivers' wishes.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use stokehold_protocol::{AppId, Application, ErrorBody, Grant, Page, Wish};
use utoipa::IntoParams;

use super::access::{DriverOf, Manageable, Readable, User};
use super::error::ApiResult;
use super::{Shared, launch_spec, page, page_size};
use crate::control::{self, Command, Topic};
use crate::store::{Filter, Reach};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next` of the page before.
    after: Option<AppId>,
    /// From 1 to 1000; 100 by default.
    limit: Option<u32>,
}

/// Lists applications, newest first. A user sees their own, and those of the queues that they may read.
#[utoipa::path(get, path = "/api/v1/applications", operation_id = "list_applications", params(Filter, ListQuery),
    responses((status = 200, body = Page<Application>), (status = "4XX", body = ErrorBody)))]
pub async fn list(
    User(user): User,
    State(services): State<Shared>,
    Query(filter): Query<Filter>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Application>>> {
    find(&services, user.readable(), filter, query.after, page_size(query.limit, 100)?).await.map(Json)
}

pub async fn find(
    services: &Shared,
    reach: Reach,
    filter: Filter,
    after: Option<AppId>,
    limit: u32,
) -> ApiResult<Page<Application>> {
    let ids = services.control.search(reach, filter, after, limit + 1).await?;
    let Page { items: ids, next } = page(ids, limit, AppId::to_string);
    Ok(Page { items: control::each(ids, |id| services.control.application(id)).await?, next })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ShowQuery {
    /// A `version` already seen. The reply waits some seconds for another.
    seen: Option<String>,
}

/// Shows one application.
#[utoipa::path(get, path = "/api/v1/applications/{id}", operation_id = "show_application", params(("id" = AppId, Path), ShowQuery),
    responses((status = 200, body = Application), (status = "4XX", body = ErrorBody)))]
pub async fn show(
    Readable(id): Readable,
    State(services): State<Shared>,
    Query(query): Query<ShowQuery>,
) -> ApiResult<Json<Application>> {
    let (control, news) = (&services.control, |app: &Application| Some(&app.version) != query.seen.as_ref());
    Ok(Json(control.poll(Topic::App(id), services.config().hold(), || control.application(id), news).await?))
}

/// Cancels an application. Repeating it, or cancelling one that has ended, changes nothing.
#[utoipa::path(post, path = "/api/v1/applications/{id}/cancel", operation_id = "cancel_application", params(("id" = AppId, Path)),
    responses((status = 200, body = Application), (status = "4XX", body = ErrorBody)))]
pub async fn cancel(
    Manageable { id, actor }: Manageable,
    State(services): State<Shared>,
) -> ApiResult<Json<Application>> {
    services.control.change(Command::Cancel(id, actor)).await?;
    Ok(Json(services.control.application(id).await?))
}

/// States which executors a driver wants, and returns those that it has.
#[utoipa::path(put, path = "/api/v1/applications/{id}/executors", operation_id = "request_executors", params(("id" = AppId, Path)), request_body = Wish,
    responses((status = 200, body = Grant), (status = "4XX", body = ErrorBody)))]
pub async fn wish(
    DriverOf(driver): DriverOf,
    State(services): State<Shared>,
    Json(mut wish): Json<Wish>,
) -> ApiResult<Json<Grant>> {
    let (control, seen) = (&services.control, wish.seen.take());
    control.change(Command::Wish(driver, wish)).await?;
    let look = || async { Ok(control.ask(|reply| control::Query::Grant(driver, reply)).await??) };
    let news = |grant: &Grant| Some(&grant.version) != seen.as_ref();
    let mut grant = control.poll(Topic::App(driver.app), services.config().hold(), look, news).await?;
    let keepers = grant.executors.iter_mut().flat_map(|executor| &mut executor.keepers);
    launch_spec::make_reachable(&services, keepers.map(|keeper| &mut keeper.host).collect()).await?;
    Ok(Json(grant))
}
