//! Making, showing and steering schedules.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures_util::future::try_join_all;
use serde::Deserialize;
use stokehold_manager_core::{Definition, Edit, Submission};
use stokehold_protocol::{Backfill, ErrorBody, Page, Schedule, ScheduleRequest, TokenRole, read_json};

use super::access::{User, path};
use super::error::{ApiError, ApiResult};
use super::{Services, Shared, headroom, page, page_size, submit};
use crate::control::{self, Command};
use crate::submission::Submitter;
use crate::tokens::check_name;

/// Proof that the schedule in the path exists, and is the caller's or the caller is an admin.
pub struct OwnSchedule(pub Schedule);

impl FromRequestParts<Shared> for OwnSchedule {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (user, name) = (User::from_request_parts(parts, services).await?, path::<String>(parts).await?);
        Self::check(&user, existing(services, &name).await?)
    }
}

impl OwnSchedule {
    fn check(user: &User, schedule: Schedule) -> ApiResult<Self> {
        match user.confined_to().filter(|name| *name != schedule.owner) {
            Some(name) => Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format!("the schedule {} does not belong to {name}", schedule.name),
            )),
            None => Ok(Self(schedule)),
        }
    }

    /// An object's schedule would be changed back by its controller, so it only takes further runs.
    fn check_undeclared(&self) -> ApiResult<()> {
        let message = format!("{} stands for a Schedule in Kubernetes; edit or delete that", self.0.name);
        if self.0.is_declared { Err(ApiError::new(StatusCode::CONFLICT, message)) } else { Ok(()) }
    }

    pub async fn edit(self, services: &Services, edit: Edit) -> ApiResult<()> {
        if !matches!(edit, Edit::Run(..)) {
            self.check_undeclared()?;
        }
        Ok(services.control.change(Command::EditSchedule(self.0.name, edit)).await?)
    }

    async fn edited(self, services: &Services, edit: Edit) -> ApiResult<Json<Schedule>> {
        let name = self.0.name.clone();
        self.edit(services, edit).await?;
        existing(services, &name).await.map(Json)
    }
}

async fn existing(services: &Services, name: &str) -> ApiResult<Schedule> {
    let absent = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no schedule {name:?}"));
    services.control.schedule(name).await?.ok_or_else(absent)
}

/// What a run of the schedule would be now, as its owner and under its queue's rules.
pub async fn submission_of(services: &Services, name: &str, definition: &Definition) -> ApiResult<Submission> {
    headroom::check_store(services)?;
    let revoked =
        || ApiError::new(StatusCode::CONFLICT, format!("its owner's token, {}, was revoked", definition.owner));
    let submitter = match &definition.object {
        Some(object) => Submitter::objects_in(&object.namespace, &services.config())?,
        None => {
            services.tokens.named(&definition.owner).filter(|it| it.role != TokenRole::Node).ok_or_else(revoked)?.into()
        }
    };
    let mut spec = definition.request.spec.clone();
    spec.name.get_or_insert_with(|| name.to_owned());
    submit::prepare(services, &submitter, spec, None, None).await
}

/// Refuses now what every run would be refused for.
pub async fn check(services: &Services, name: &str, definition: &Definition) -> ApiResult<()> {
    definition.calendar()?;
    let tried = async {
        let submission = submission_of(services, name, definition).await?;
        Ok(services.control.ask(|reply| control::Query::Check(submission.into(), reply)).await??)
    };
    tried.await.map(drop).map_err(|error: ApiError| error.renamed(|field| format!("spec.{field}")))
}

/// Makes a schedule, or replaces what it says. Its runs so far, and its owner, stay.
#[utoipa::path(put, path = "/api/v1/schedules/{name}", params(("name" = String, Path)), request_body = ScheduleRequest,
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn put_schedule(
    user: User,
    State(services): State<Shared>,
    Path(name): Path<String>,
    body: Body,
) -> ApiResult<Json<Schedule>> {
    put(&services, &user, &name, read_json(&submit::read_json_body(body.into_data_stream()).await?)?).await.map(Json)
}

pub async fn put(services: &Services, user: &User, name: &str, mut request: ScheduleRequest) -> ApiResult<Schedule> {
    request.time_zone = request.time_zone.map(|zone| zone.trim().to_owned()).filter(|zone| !zone.is_empty());
    let earlier = services.control.schedule(name).await?.map(|it| OwnSchedule::check(user, it)).transpose()?;
    earlier.iter().try_for_each(OwnSchedule::check_undeclared)?;
    let owner = earlier.map_or_else(|| user.0.name.clone(), |earlier| earlier.0.owner);
    let definition = Definition { request, owner, object: None };
    check_name(name)?;
    check(services, name, &definition).await?;
    services.control.change(Command::EditSchedule(name.to_owned(), Edit::Put(definition.into()))).await?;
    existing(services, name).await
}

/// Shows a schedule, with its next run and its last ones.
#[utoipa::path(get, path = "/api/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn show_schedule(OwnSchedule(schedule): OwnSchedule) -> Json<Schedule> {
    Json(schedule)
}

/// Deletes a schedule. Its applications go on.
#[utoipa::path(delete, path = "/api/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn delete_schedule(own: OwnSchedule, State(services): State<Shared>) -> ApiResult<StatusCode> {
    own.edit(&services, Edit::Remove(false)).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 1000; 100 by default.
    limit: Option<u32>,
}

/// Lists schedules by name. A user sees only their own.
#[utoipa::path(get, path = "/api/v1/schedules", params(ListQuery),
    responses((status = 200, body = Page<Schedule>), (status = "4XX", body = ErrorBody)))]
pub async fn list_schedules(
    user: User,
    State(services): State<Shared>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Schedule>>> {
    find(&services, &user, query.after, page_size(query.limit, 100)?).await.map(Json)
}

pub async fn find(services: &Services, user: &User, after: Option<String>, limit: u32) -> ApiResult<Page<Schedule>> {
    let (mut all, owner) = (services.control.ask(control::Query::Definitions).await?, user.confined_to());
    all.retain(|(name, it)| Some(name) > after.as_ref() && owner.as_ref().is_none_or(|owner| *owner == it.owner));
    let Page { items, next } = page(all, limit, |(name, _)| name.clone());
    let shown = try_join_all(items.iter().map(|(name, _)| services.control.schedule(name))).await?;
    Ok(Page { items: shown.into_iter().flatten().collect(), next })
}

/// Lets due times pass, until it is resumed. They are not made up.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/pause", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn pause_schedule(own: OwnSchedule, State(services): State<Shared>) -> ApiResult<Json<Schedule>> {
    own.edited(&services, Edit::Pause(true)).await
}

/// Goes on from the next due time.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/resume", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn resume_schedule(own: OwnSchedule, State(services): State<Shared>) -> ApiResult<Json<Schedule>> {
    own.edited(&services, Edit::Pause(false)).await
}

/// Adds a run that is due now.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/run",
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat adds none")),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn run_schedule(
    own: OwnSchedule,
    State(services): State<Shared>,
    headers: HeaderMap,
) -> ApiResult<Json<Schedule>> {
    own.edited(&services, Edit::Run(None, submit::idempotency_key(&headers)?)).await
}

/// Adds a run for each past due time in a range, whether or not that has run before.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/backfill", request_body = Backfill,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat adds none")),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn backfill_schedule(
    own: OwnSchedule,
    State(services): State<Shared>,
    headers: HeaderMap,
    body: Body,
) -> ApiResult<Json<Schedule>> {
    let range = read_json(&submit::read_json_body(body.into_data_stream()).await?)?;
    own.edited(&services, Edit::Run(Some(range), submit::idempotency_key(&headers)?)).await
}
