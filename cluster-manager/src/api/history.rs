//! Receiving and serving the jobs, stages and tasks of applications.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use serde::Deserialize;
use stokehold_protocol::history::{History, Job, MAX_REPORT_ROWS, Report, Stage, Task, WorkState};
use stokehold_protocol::{AppId, Application, ContainerState, ErrorBody, Page, Role, SpecError};
use utoipa::IntoParams;

use super::applications::shown;
use super::error::{ApiError, ApiResult};
use super::{Shared, page_size};
use crate::history::{Driver, HistoryError, HistoryResult, Order, Reader, Row, Selection};
use crate::tokens::Caller;

pub const MAX_REPORT_BYTES: usize = 16 << 20;
const MAX_URL_BYTES: usize = 2000;

impl From<HistoryError> for ApiError {
    fn from(error: HistoryError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the manager cannot use this history: {error}"))
    }
}

/// Takes a driver's report of its jobs, stages and tasks.
#[utoipa::path(post, path = "/api/v1/applications/{id}/history", params(("id" = AppId, Path)), request_body = Report,
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn report_history(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Json(report): Json<Report>,
) -> ApiResult<StatusCode> {
    let driver = match caller {
        Caller::Container(driver) if driver.app == id => driver,
        _ => return Err(caller.forbidden()),
    };
    let role = services.control.read(move |state| state.cluster.live_container(driver).map(|driver| driver.role()));
    if role.await?? != Role::Driver {
        return Err(caller.forbidden());
    }
    check(&report)?;
    if report.tasks.iter().any(|task| task.state == WorkState::Succeeded) {
        services.control.tell(move |state| state.cluster.note_progress(id));
    }
    super::headroom::check(&services)?;
    services.histories.record(driver, report).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn check(report: &Report) -> Result<(), SpecError> {
    for (field, rows) in [("jobs", report.jobs.len()), ("stages", report.stages.len()), ("tasks", report.tasks.len())] {
        if rows > MAX_REPORT_ROWS {
            return Err(SpecError::new(field, format!("one report holds at most {MAX_REPORT_ROWS}, not {rows}")));
        }
    }
    // A year before 1 could not be written back in RFC 3339.
    let times = report.jobs.iter().map(Row::columns).chain(report.stages.iter().map(Row::columns));
    let times = times.chain(report.tasks.iter().map(Row::columns)).flat_map(|row| [row.started, row.ended]);
    if let Some(time) = times.flatten().find(|time| time.as_second() < 0) {
        return Err(SpecError::new("report", format!("the time {time} is before 1970")));
    }
    // It becomes a link, which must not run a script.
    let is_web = |url: &str| url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    match &report.ui_url {
        Some(url) if url.len() > MAX_URL_BYTES || !is_web(url) => {
            Err(SpecError::new("uiUrl", format!("must be an http or https URL of up to {MAX_URL_BYTES} bytes")))
        }
        _ => Ok(()),
    }
}

/// The driver of `attempt`, or else the latest that the application has had.
pub fn driver_of(app: &Application, attempt: Option<u32>) -> ApiResult<Driver> {
    let mut drivers = app.containers.iter().filter(|container| container.role == Role::Driver);
    match (drivers.rfind(|driver| attempt.is_none_or(|attempt| driver.id.attempt == attempt)), attempt) {
        (Some(driver), _) => {
            Ok(Driver { app: app.id, attempt: driver.id.attempt, has_ended: driver.state == ContainerState::Ended })
        }
        (None, None) => Ok(Driver { app: app.id, attempt: app.attempt, has_ended: app.state.is_final() }),
        (None, Some(attempt)) => {
            Err(ApiError::new(StatusCode::NOT_FOUND, format!("attempt: {} has had no attempt {attempt}", app.id)))
        }
    }
}

pub fn not_kept<R: Row>(app: AppId, id: u64) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, format!("{app} has no {} {id}, or no longer keeps it", R::KIND))
}

async fn read<T: Send + 'static>(
    caller: Caller,
    services: &Shared,
    id: AppId,
    attempt: Option<u32>,
    look: impl FnOnce(&Reader) -> HistoryResult<T> + Send + 'static,
) -> ApiResult<T> {
    caller.must_own(id, services).await?;
    let app = services.control.read(move |state| shown(state, id)).await??;
    Ok(services.histories.read(driver_of(&app, attempt)?, look).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AttemptQuery {
    /// The latest by default.
    pub attempt: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WorkQuery {
    state: Option<WorkState>,
    /// The newest first by default.
    #[param(inline)]
    order: Option<Order>,
    /// The `next` of the page before.
    after: Option<String>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

impl WorkQuery {
    pub fn selection(&self, owner: Option<u64>, usual: Order) -> Result<Selection, SpecError> {
        let after = self.after.as_deref().map(str::parse).transpose().map_err(|why| SpecError::new("after", why))?;
        let (state, order, limit) = (self.state, self.order.unwrap_or(usual), page_size(self.limit, 100)?);
        Ok(Selection { owner, state, order, after, limit })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    /// Only this job's.
    job: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StageQuery {
    /// Only this stage's.
    stage: Option<u64>,
}

/// Shows an application's totals, its running stages and its first failure.
#[utoipa::path(get, path = "/api/v1/applications/{id}/history", params(("id" = AppId, Path), AttemptQuery),
    responses((status = 200, body = History), (status = "4XX", body = ErrorBody)))]
pub async fn show_history(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
) -> ApiResult<Json<History>> {
    read(caller, &services, id, attempt, Reader::summary).await.map(Json)
}

/// Lists the jobs that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/jobs", params(("id" = AppId, Path), AttemptQuery, WorkQuery),
    responses((status = 200, body = Page<Job>), (status = "4XX", body = ErrorBody)))]
pub async fn list_jobs(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Json<Page<Job>>> {
    let selection = query.selection(None, Order::Newest)?;
    read(caller, &services, id, attempt, move |reader| reader.list(selection)).await.map(Json)
}

/// Shows one job.
#[utoipa::path(get, path = "/api/v1/applications/{id}/jobs/{job}",
    params(("id" = AppId, Path), ("job" = u64, Path), AttemptQuery),
    responses((status = 200, body = Job), (status = "4XX", body = ErrorBody)))]
pub async fn show_job(
    caller: Caller,
    State(services): State<Shared>,
    Path((id, job)): Path<(AppId, u64)>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
) -> ApiResult<Json<Job>> {
    let found = read(caller, &services, id, attempt, move |reader| reader.get(job)).await?;
    found.map(Json).ok_or_else(|| not_kept::<Job>(id, job))
}

/// Lists the stages that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/stages",
    params(("id" = AppId, Path), AttemptQuery, JobQuery, WorkQuery),
    responses((status = 200, body = Page<Stage>), (status = "4XX", body = ErrorBody)))]
pub async fn list_stages(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
    Query(JobQuery { job }): Query<JobQuery>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Json<Page<Stage>>> {
    let selection = query.selection(job, Order::Newest)?;
    read(caller, &services, id, attempt, move |reader| reader.list(selection)).await.map(Json)
}

/// Shows one stage.
#[utoipa::path(get, path = "/api/v1/applications/{id}/stages/{stage}",
    params(("id" = AppId, Path), ("stage" = u64, Path), AttemptQuery),
    responses((status = 200, body = Stage), (status = "4XX", body = ErrorBody)))]
pub async fn show_stage(
    caller: Caller,
    State(services): State<Shared>,
    Path((id, stage)): Path<(AppId, u64)>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
) -> ApiResult<Json<Stage>> {
    let found = read(caller, &services, id, attempt, move |reader| reader.get(stage)).await?;
    found.map(Json).ok_or_else(|| not_kept::<Stage>(id, stage))
}

/// Lists the tasks that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/tasks",
    params(("id" = AppId, Path), AttemptQuery, StageQuery, WorkQuery),
    responses((status = 200, body = Page<Task>), (status = "4XX", body = ErrorBody)))]
pub async fn list_tasks(
    caller: Caller,
    State(services): State<Shared>,
    Path(id): Path<AppId>,
    Query(AttemptQuery { attempt }): Query<AttemptQuery>,
    Query(StageQuery { stage }): Query<StageQuery>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Json<Page<Task>>> {
    let selection = query.selection(stage, Order::Newest)?;
    read(caller, &services, id, attempt, move |reader| reader.list(selection)).await.map(Json)
}
