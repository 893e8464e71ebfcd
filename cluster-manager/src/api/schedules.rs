//! Making, showing and steering schedules.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures_util::future::try_join_all;
use serde::Deserialize;
use stokehold_manager_core::{Definition, Edit, Submission};
use stokehold_protocol::{Backfill, ErrorBody, Page, Schedule, ScheduleRequest, Spec, TokenRole, read_json};

use super::access::{Contributor, MANAGER, QueueRole, READER, User, path, require_role};
use super::error::{ApiError, ApiResult};
use super::masking::without_secrets;
use super::{Services, Shared, headroom, page_after, page_size, submit};
use crate::control::{self, Command};
use crate::store::Place;
use crate::submission::Submitter;
use crate::tokens::{Identity, check_name};

/// The schedule in the path, which the caller may see.
pub struct Seen(pub Schedule, pub Identity);

impl FromRequestParts<Shared> for Seen {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let (User(user), name) = (User::from_request_parts(parts, services).await?, path::<String>(parts).await?);
        let schedule = existing(services, &name).await?;
        require(&user, READER, &schedule)?;
        Ok(Self(shown_to(&user, schedule), user))
    }
}

/// The same, if the caller may also steer it.
pub struct Steered(pub Seen);

impl FromRequestParts<Shared> for Steered {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Shared) -> ApiResult<Self> {
        let seen = Seen::from_request_parts(parts, services).await?;
        require(&seen.1, MANAGER, &seen.0).map(|()| Self(seen))
    }
}

impl Steered {
    pub async fn edit(&self, services: &Services, edit: Edit) -> ApiResult<()> {
        let Seen(schedule, user) = &self.0;
        if !matches!(edit, Edit::Run(..)) {
            check_undeclared(schedule)?;
        }
        Ok(services.control.change(Command::EditSchedule(schedule.name.clone(), edit, user.name().to_owned())).await?)
    }

    async fn edited(self, services: &Services, edit: Edit) -> ApiResult<Json<Schedule>> {
        self.edit(services, edit).await?;
        let Seen(schedule, user) = self.0;
        Ok(Json(shown_to(&user, existing(services, &schedule.name).await?)))
    }
}

fn require(user: &Identity, role: QueueRole, schedule: &Schedule) -> ApiResult<()> {
    let queue = schedule.queue.as_deref().unwrap_or_default();
    require_role(user, role, &format!("the schedule {}", schedule.name), &schedule.owner, queue)
}

/// A schedule runs with its owner's rights, so nobody else may say what it runs, or see the secrets in that.
fn is_author(user: &Identity, schedule: &Schedule) -> bool {
    user.is_admin() || user.name() == schedule.owner
}

fn shown_to(user: &Identity, schedule: Schedule) -> Schedule {
    if is_author(user, &schedule) {
        return schedule;
    }
    Schedule { spec: without_secrets(&Spec::deserialize(&schedule.spec).unwrap_or_default()), ..schedule }
}

/// An object's schedule would be changed back by its controller, so it only takes further runs.
fn check_undeclared(schedule: &Schedule) -> ApiResult<()> {
    let message = format!("{} stands for a Schedule in Kubernetes; edit or delete that", schedule.name);
    if schedule.is_declared { Err(ApiError::new(StatusCode::CONFLICT, message)) } else { Ok(()) }
}

async fn existing(services: &Services, name: &str) -> ApiResult<Schedule> {
    let absent = || ApiError::new(StatusCode::NOT_FOUND, format!("there is no schedule {name:?}"));
    services.control.schedule(name).await?.ok_or_else(absent)
}

/// What a run of the schedule would be now, as its owner and under its queue's rules.
pub async fn submission_of(services: &Services, name: &str, definition: &Definition) -> ApiResult<Submission> {
    headroom::check_store(services)?;
    let submitter = match &definition.object {
        Some(object) => Submitter::objects_in(&object.namespace, &services.config())?,
        None => owner(services, &definition.owner)?.into(),
    };
    let mut spec = definition.request.spec.clone();
    spec.name.get_or_insert_with(|| name.to_owned());
    submit::prepare(services, &submitter, spec, None, None).await
}

/// A person counts with the groups that they had when they last signed on.
fn owner(services: &Services, name: &str) -> ApiResult<Identity> {
    let gone = |how| ApiError::new(StatusCode::CONFLICT, format!("its owner's token, {name}, {how}"));
    let is_valid = |it: &Identity| it.role != TokenRole::Node && services.config().vouches_for(&it.token);
    let mut owner = services.tokens.named(name).filter(is_valid).ok_or_else(|| gone("was revoked"))?;
    services.config().entitle(&mut owner);
    if owner.expired(control::now()).is_some() { Err(gone("has expired")) } else { Ok(owner) }
}

/// Stores a definition, unless every run of it would be refused.
pub async fn define(services: &Services, name: &str, definition: Definition, actor: String) -> ApiResult<()> {
    definition.calendar()?;
    let tried = async {
        let submission = submission_of(services, name, &definition).await?;
        Ok(services.control.check(&submission).await.map(|()| submission.spec.queue)?)
    };
    let queue = tried.await.map_err(|error: ApiError| error.renamed(|field| format!("spec.{field}")))?;
    let edit = Edit::Put(Definition { queue, ..definition }.into());
    Ok(services.control.change(Command::EditSchedule(name.to_owned(), edit, actor)).await?)
}

/// Makes a schedule, or replaces what it says. Its runs so far, and its owner, stay.
#[utoipa::path(put, path = "/api/v1/schedules/{name}", params(("name" = String, Path)), request_body = ScheduleRequest,
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn put_schedule(
    Contributor(user): Contributor,
    State(services): State<Shared>,
    Path(name): Path<String>,
    body: Body,
) -> ApiResult<Json<Schedule>> {
    put(&services, &user, &name, read_json(&submit::read_json_body(body.into_data_stream()).await?)?).await.map(Json)
}

pub async fn put(services: &Services, user: &Identity, name: &str, request: ScheduleRequest) -> ApiResult<Schedule> {
    let earlier = services.control.schedule(name).await?;
    if earlier.as_ref().is_some_and(|earlier| !is_author(user, earlier)) {
        let message = format!("the schedule {name} does not belong to {}", user.name());
        return Err(ApiError::new(StatusCode::FORBIDDEN, message));
    }
    earlier.iter().try_for_each(check_undeclared)?;
    let owner = earlier.map_or_else(|| user.name().to_owned(), |earlier| earlier.owner);
    check_name(name)?;
    define(services, name, Definition { request, owner, queue: None, object: None }, user.name().to_owned()).await?;
    existing(services, name).await
}

/// Shows a schedule, with its next run and its last ones.
#[utoipa::path(get, path = "/api/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn show_schedule(Seen(schedule, _): Seen) -> Json<Schedule> {
    Json(schedule)
}

/// Deletes a schedule. Its applications go on.
#[utoipa::path(delete, path = "/api/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "4XX", body = ErrorBody)))]
pub async fn delete_schedule(own: Steered, State(services): State<Shared>) -> ApiResult<StatusCode> {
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

/// Lists schedules by name. A user sees their own, and those of the queues that they may read.
#[utoipa::path(get, path = "/api/v1/schedules", params(ListQuery),
    responses((status = 200, body = Page<Schedule>), (status = "4XX", body = ErrorBody)))]
pub async fn list_schedules(
    User(user): User,
    State(services): State<Shared>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Json<Page<Schedule>>> {
    find(&services, &user, query.after, page_size(query.limit, 100)?).await.map(|(page, _)| Json(page))
}

pub async fn find(
    services: &Services,
    user: &Identity,
    after: Option<String>,
    limit: u32,
) -> ApiResult<(Page<Schedule>, Place)> {
    let all = services.control.ask(control::Query::Definitions).await?.into_iter();
    let names = all.filter(|(_, it)| user.may_read(&it.owner, it.queue().unwrap_or_default())).map(|(name, _)| name);
    let (Page { items, next }, place) = page_after(names.collect(), after, limit, String::clone);
    let shown = try_join_all(items.iter().map(|name| services.control.schedule(name))).await?;
    Ok((Page { items: shown.into_iter().flatten().map(|it| shown_to(user, it)).collect(), next }, place))
}

/// Lets due times pass, until it is resumed. They are not made up.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/pause", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn pause_schedule(own: Steered, State(services): State<Shared>) -> ApiResult<Json<Schedule>> {
    own.edited(&services, Edit::Pause(true)).await
}

/// Goes on from the next due time.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/resume", params(("name" = String, Path)),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn resume_schedule(own: Steered, State(services): State<Shared>) -> ApiResult<Json<Schedule>> {
    own.edited(&services, Edit::Pause(false)).await
}

/// Adds a run that is due now.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/run",
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat adds none")),
    responses((status = 200, body = Schedule), (status = "4XX", body = ErrorBody)))]
pub async fn run_schedule(
    own: Steered,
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
    own: Steered,
    State(services): State<Shared>,
    headers: HeaderMap,
    body: Body,
) -> ApiResult<Json<Schedule>> {
    let range = read_json(&submit::read_json_body(body.into_data_stream()).await?)?;
    own.edited(&services, Edit::Run(Some(range), submit::idempotency_key(&headers)?)).await
}
