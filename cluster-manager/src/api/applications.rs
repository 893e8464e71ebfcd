//! Showing and cancelling applications, and their drivers' wishes.

use std::time::Instant;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use stokehold_protocol::{AppId, Application, ErrorBody, Grant, Page, Role, Wish};
use utoipa::IntoParams;

use super::access::User;
use super::error::{ApiError, ApiResult};
use super::{Shared, page, page_size};
use crate::cluster::Refusal;
use crate::control::{self, Topic};
use crate::launch_spec;
use crate::store::Filter;
use crate::tokens::Caller;

pub fn shown(state: &control::State, id: AppId) -> ApiResult<Application> {
    state.with_app(id, |app| state.cluster.show_app(app, state.now))?.ok_or_else(|| ApiError::no_such_app(id))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next` of the page before.
    after: Option<AppId>,
    /// From 1 to 1000; 100 by default.
    limit: Option<u32>,
}

/// Lists applications, newest first. A user sees only their own.
#[utoipa::path(get, path = "/api/v1/applications", operation_id = "list_applications", params(Filter, ListQuery),
    responses((status = 200, body = Page<Application>), (status = "4XX", body = ErrorBody)))]
pub async fn list(
    user: User,
    State(services): State<Shared>,
    Query(filter): Query<Filter>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Application>>> {
    find(&services, user, filter, query.after, page_size(query.limit, 100)?).await.map(Json)
}

pub async fn find(
    services: &Shared,
    user: User,
    filter: Filter,
    after: Option<AppId>,
    limit: u32,
) -> ApiResult<Page<Application>> {
    let look = move |state: &control::State| state.store.list(user.confined_to(), &filter, after, limit + 1);
    let Page { items: ids, next } = page(services.control.read(look).await??, limit, AppId::to_string);
    // A few at a time, because nothing else happens in the control loop meanwhile.
    let (mut ids, mut items) = (ids.into_iter(), Vec::new());
    while ids.len() > 0 {
        let some = move |state: &control::State| -> ApiResult<_> {
            let start = Instant::now();
            while let Some(id) = (start.elapsed() < control::READ_SLICE).then(|| ids.next()).flatten() {
                items.extend(state.with_app(id, |app| state.cluster.show_app(app, state.now))?);
            }
            Ok((ids, items))
        };
        (ids, items) = services.control.read(some).await??;
    }
    Ok(Page { items, next })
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
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Query(query): Query<ShowQuery>,
) -> ApiResult<Json<Application>> {
    caller.must_own(id, &services).await?;
    let news =
        |shown: &ApiResult<Application>| !shown.as_ref().is_ok_and(|app| Some(&app.version) == query.seen.as_ref());
    services
        .control
        .poll(Topic::App(id), services.config().hold(), move |state| shown(state, id), news)
        .await?
        .map(Json)
}

/// Cancels an application. Repeating it, or cancelling one that has ended, changes nothing.
#[utoipa::path(post, path = "/api/v1/applications/{id}/cancel", operation_id = "cancel_application", params(("id" = AppId, Path)),
    responses((status = 200, body = Application), (status = "4XX", body = ErrorBody)))]
pub async fn cancel(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
) -> ApiResult<Json<Application>> {
    caller.must_own(id, &services).await?;
    services.control.change(move |state| state.cluster.cancel(id, state.now)).await?;
    services.control.read(move |state| shown(state, id)).await?.map(Json)
}

/// States which executors a driver wants, and returns those that it has.
#[utoipa::path(put, path = "/api/v1/applications/{id}/executors", operation_id = "request_executors", params(("id" = AppId, Path)), request_body = Wish,
    responses((status = 200, body = Grant), (status = "4XX", body = ErrorBody)))]
pub async fn wish(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Json(mut wish): Json<Wish>,
) -> ApiResult<Json<Grant>> {
    let driver = match caller {
        Caller::Container(driver) if driver.app == id => driver,
        _ => return Err(caller.forbidden()),
    };
    let seen = wish.seen.take();
    let state_wish = move |state: &mut control::State| match state.cluster.live_container(driver)?.role() {
        Role::Driver => Ok(state.cluster.wish(driver, wish, state.now)?),
        Role::Executor => Err(caller.forbidden()),
    };
    services.control.change(state_wish).await??;
    let listening_on = services.address.ip();
    let look = move |state: &control::State| {
        let mut grant = state.cluster.grant(driver)?;
        for keeper in grant.executors.iter_mut().flat_map(|executor| &mut executor.keepers) {
            keeper.host = launch_spec::reachable_host(&keeper.host, listening_on, &state.cluster);
        }
        Ok::<_, Refusal>(grant)
    };
    let news = |grant: &Result<Grant, _>| !grant.as_ref().is_ok_and(|grant| Some(&grant.version) == seen.as_ref());
    Ok(Json(services.control.poll(Topic::App(id), services.config().hold(), look, news).await??))
}
