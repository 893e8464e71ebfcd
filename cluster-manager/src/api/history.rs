//! Receiving and serving the jobs, stages and tasks of applications.

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use serde::Deserialize;
use stokehold_protocol::history::{History, Job, MAX_REPORT_ROWS, Report, Stage, Task, WorkState};
use stokehold_protocol::quoting::Secrets;
use stokehold_protocol::{AppId, Application, ContainerState, ErrorBody, Page, Role, SpecError};
use utoipa::IntoParams;

use super::access::{DriverOf, Readable};
use super::error::{ApiError, ApiResult};
use super::{Services, Shared, page_size};
use crate::control::Command;
use crate::store::{Driver, Order, Reader, Row, Selection, StoreResult};

pub const MAX_REPORT_BYTES: usize = 16 << 20;
const MAX_URL_BYTES: usize = 2000;

/// Takes a driver's report of its jobs, stages and tasks.
#[utoipa::path(post, path = "/api/v1/applications/{id}/history", params(("id" = AppId, Path)), request_body = Report,
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn report_history(
    DriverOf(driver): DriverOf,
    State(services): State<Shared>,
    Json(mut report): Json<Report>,
) -> ApiResult<StatusCode> {
    check(&report)?;
    if report.tasks.iter().any(|task| task.state == WorkState::Succeeded) {
        services.control.tell(Command::NoteProgress(driver.app));
    }
    if report.errors().next().is_some() {
        let submission = services.control.submission(driver.app).await?;
        let secrets = Secrets::among(&submission.spec.env, &submission.spec.conf);
        report.errors().for_each(|error| *error = secrets.mask(error));
    }
    super::headroom::check_store(&services)?;
    services.histories.call(move |histories| histories.record(driver, report)).await?;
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
fn driver_of(app: &Application, attempt: Option<u32>) -> ApiResult<Driver> {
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

pub async fn read<T: Send + 'static>(
    services: &Services,
    driver: Driver,
    look: impl FnOnce(&Reader) -> StoreResult<T> + Send + 'static,
) -> ApiResult<T> {
    Ok(services.histories.call(move |histories| look(&histories.open(driver)?)).await?)
}

/// An application that the caller may see, in the attempt that was asked for.
pub struct Attempt {
    pub services: Shared,
    pub app: Application,
    pub driver: Driver,
    /// Its number, if the request gave one.
    pub chosen: Option<u32>,
}

impl FromRequestParts<Shared> for Attempt {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let Readable(id) = Readable::from_request_parts(parts, services).await?;
        let query = Query::try_from_uri(&parts.uri).map_err(|why| ApiError::new(why.status(), why.body_text()));
        let (Query(AttemptQuery { attempt }), app) = (query?, services.control.application(id).await?);
        Ok(Self { services: services.clone(), driver: driver_of(&app, attempt)?, app, chosen: attempt })
    }
}

impl Attempt {
    async fn list<R: Row>(self, query: WorkQuery, owner: Option<u64>) -> ApiResult<Json<Page<R>>> {
        let selection = query.selection(owner, Order::Newest)?;
        read(&self.services, self.driver, move |reader| reader.list(selection)).await.map(Json)
    }

    async fn get<R: Row>(self, id: u64) -> ApiResult<Json<R>> {
        let found = read(&self.services, self.driver, move |reader| reader.get(id)).await?;
        found.map(Json).ok_or_else(|| not_kept::<R>(self.app.id, id))
    }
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
pub async fn show_history(attempt: Attempt) -> ApiResult<Json<History>> {
    read(&attempt.services, attempt.driver, |reader| reader.summary()).await.map(Json)
}

/// Lists the jobs that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/jobs", params(("id" = AppId, Path), AttemptQuery, WorkQuery),
    responses((status = 200, body = Page<Job>), (status = "4XX", body = ErrorBody)))]
pub async fn list_jobs(attempt: Attempt, Query(query): Query<WorkQuery>) -> ApiResult<Json<Page<Job>>> {
    attempt.list(query, None).await
}

/// Shows one job.
#[utoipa::path(get, path = "/api/v1/applications/{id}/jobs/{job}",
    params(("id" = AppId, Path), ("job" = u64, Path), AttemptQuery),
    responses((status = 200, body = Job), (status = "4XX", body = ErrorBody)))]
pub async fn show_job(attempt: Attempt, Path((_, job)): Path<(AppId, u64)>) -> ApiResult<Json<Job>> {
    attempt.get(job).await
}

/// Lists the stages that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/stages",
    params(("id" = AppId, Path), AttemptQuery, JobQuery, WorkQuery),
    responses((status = 200, body = Page<Stage>), (status = "4XX", body = ErrorBody)))]
pub async fn list_stages(
    attempt: Attempt,
    of: Query<JobQuery>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Json<Page<Stage>>> {
    attempt.list(query, of.job).await
}

/// Shows one stage.
#[utoipa::path(get, path = "/api/v1/applications/{id}/stages/{stage}",
    params(("id" = AppId, Path), ("stage" = u64, Path), AttemptQuery),
    responses((status = 200, body = Stage), (status = "4XX", body = ErrorBody)))]
pub async fn show_stage(attempt: Attempt, Path((_, stage)): Path<(AppId, u64)>) -> ApiResult<Json<Stage>> {
    attempt.get(stage).await
}

/// Lists the tasks that an application keeps.
#[utoipa::path(get, path = "/api/v1/applications/{id}/tasks",
    params(("id" = AppId, Path), AttemptQuery, StageQuery, WorkQuery),
    responses((status = 200, body = Page<Task>), (status = "4XX", body = ErrorBody)))]
pub async fn list_tasks(
    attempt: Attempt,
    of: Query<StageQuery>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Json<Page<Task>>> {
    attempt.list(query, of.stage).await
}
