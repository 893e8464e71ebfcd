//! Livy's `/batches` API. A batch is a Spark application, and its id is the number in the application's.

mod lines;
mod log;
mod request;

use axum::Json;
use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stokehold_protocol::{AppId, AppState, Application, ErrorBody, Runtime, read_json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::access::{Contributor, Manageable, Readable, User};
use super::error::ApiResult;
use super::{Shared, applications, submit};
use crate::control;
use crate::tokens::Caller;
pub use lines::LineIndexes;
use request::BatchRequest;

/// How many of the newest applications a listing looks through.
const LISTED: u32 = 1000;

pub fn router() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(create_batch, list_batches))
        .route("/batches/", get(list_batches).post(create_batch))
        .routes(routes!(show_batch, kill_batch))
        .routes(routes!(batch_state))
        .routes(routes!(log::batch_log))
        .layer(axum::middleware::map_request(password_as_token))
}

/// Livy's clients are set up with a user and a password, so the token may come as the password.
async fn password_as_token(mut request: Request) -> Request {
    let bearer = |value: &HeaderValue| {
        let (_, encoded) =
            value.to_str().ok()?.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("basic"))?;
        let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        HeaderValue::try_from(format!("Bearer {}", pair.split_once(':')?.1)).ok()
    };
    // A browser that has been given a password sends it unasked, for any site's form too, and names that site.
    let from_a_page = request.headers().contains_key(header::ORIGIN);
    if let Some(bearer) = request.headers().get(header::AUTHORIZATION).filter(|_| !from_a_page).and_then(bearer) {
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
    }
    request
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Batch {
    id: u64,
    name: String,
    /// `starting`, `running`, `success`, `dead` or `killed`.
    state: &'static str,
    app_id: AppId,
    app_info: Value,
    /// Why it waits, or how it ended.
    log: Vec<String>,
}

impl From<Application> for Batch {
    fn from(app: Application) -> Self {
        let state = match app.state {
            AppState::Queued | AppState::Starting => "starting",
            AppState::Running => "running",
            AppState::Succeeded => "success",
            AppState::Failed => "dead",
            AppState::Cancelled => "killed",
        };
        let log = app.reason.iter().flat_map(|reason| reason.lines()).map(str::to_owned).collect();
        let app_info = json!({"driverLogUrl": null, "sparkUiUrl": null});
        Self { id: app.id.0, name: app.name, state, app_id: app.id, app_info, log }
    }
}

async fn application(caller: Caller, services: &Shared, id: u64) -> ApiResult<Application> {
    let Readable(id) = Readable::check(&caller, AppId(id), services).await?;
    Ok(services.control.application(id).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "camelCase")]
struct Impersonation {
    /// In place of the body's `proxyUser`.
    do_as: Option<String>,
}

/// Submits a Spark application, as Livy does.
#[utoipa::path(post, path = "/batches", tag = "livy", params(Impersonation), request_body = BatchRequest,
    responses((status = 201, body = Batch), (status = "4XX", body = ErrorBody)))]
async fn create_batch(
    Contributor(owner): Contributor,
    State(services): State<Shared>,
    Query(Impersonation { do_as }): Query<Impersonation>,
    request: Request,
) -> ApiResult<impl IntoResponse> {
    let key = submit::idempotency_key(request.headers())?;
    let mut request: BatchRequest = read_json(&submit::read_json_body(request.into_body().into_data_stream()).await?)?;
    request.proxy_user = do_as.or(request.proxy_user);
    let spec = services.artifacts.call(|artifacts| request.into_spec(artifacts)).await?;
    let app = submit::accept(&services, owner, spec, None, key).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/batches/{}", app.id.0))], Json(Batch::from(app))))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct BatchesQuery {
    from: Option<usize>,
    /// 100 by default.
    size: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Batches {
    from: usize,
    total: usize,
    sessions: Vec<Batch>,
}

/// Lists the Spark applications among the newest thousand that the caller may read, newest first.
#[utoipa::path(get, path = "/batches", tag = "livy", params(BatchesQuery),
    responses((status = 200, body = Batches), (status = "4XX", body = ErrorBody)))]
async fn list_batches(
    User(user): User,
    State(services): State<Shared>,
    Query(query): Query<BatchesQuery>,
) -> ApiResult<Json<Batches>> {
    let (from, size) = (query.from.unwrap_or(0), query.size.unwrap_or(100));
    let control = &services.control;
    let if_spark =
        |id| async move { Ok((control.submission(id).await?.spec.runtime == Some(Runtime::Spark)).then_some(id)) };
    let newest = control.search(user.readable(), Default::default(), None, LISTED).await?;
    let ids = Vec::from_iter(control::each(newest, if_spark).await?.into_iter().flatten());
    let apps = control::each(ids.iter().copied().skip(from).take(size).collect(), |id| control.application(id)).await?;
    Ok(Json(Batches { from, total: ids.len(), sessions: apps.into_iter().map(Batch::from).collect() }))
}

/// Shows a batch.
#[utoipa::path(get, path = "/batches/{id}", tag = "livy", params(("id" = u64, Path)),
    responses((status = 200, body = Batch), (status = "4XX", body = ErrorBody)))]
async fn show_batch(caller: Caller, State(services): State<Shared>, Path(id): Path<u64>) -> ApiResult<Json<Batch>> {
    Ok(Json(application(caller, &services, id).await?.into()))
}

/// Shows a batch's `id` and `state`.
#[utoipa::path(get, path = "/batches/{id}/state", operation_id = "show_batch_state", tag = "livy", params(("id" = u64, Path)),
    responses((status = 200, body = Object), (status = "4XX", body = ErrorBody)))]
async fn batch_state(caller: Caller, State(services): State<Shared>, Path(id): Path<u64>) -> ApiResult<Json<Value>> {
    let batch = Batch::from(application(caller, &services, id).await?);
    Ok(Json(json!({"id": id, "state": batch.state})))
}

/// Cancels a batch. Its record and its log stay.
#[utoipa::path(delete, path = "/batches/{id}", tag = "livy", params(("id" = u64, Path)),
    responses((status = 200, body = Object), (status = "4XX", body = ErrorBody)))]
async fn kill_batch(caller: Caller, services: State<Shared>, Path(id): Path<u64>) -> ApiResult<Json<Value>> {
    let allowed = Manageable::check(&caller, AppId(id), &services).await?;
    applications::cancel(allowed, services).await.map(|_| Json(json!({"msg": "deleted"})))
}
