//! The pages about schedules.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use stokehold_manager_core::Edit;
use stokehold_protocol::{Overlap, Schedule, ScheduleRequest, Spec, SpecError};

use super::cluster::After;
use super::frame::{Frame, render};
use super::links::Pager;
use super::sign_in::ConfirmedForm;
use crate::api::access::{Contributor, User};
use crate::api::error::ApiResult;
use crate::api::schedules::{self, Seen, Steered};
use crate::api::{Services, Shared};
use crate::tokens::Identity;

const SCHEDULES_PER_PAGE: u32 = 100;

#[derive(Template)]
#[template(path = "schedules.html")]
struct Schedules {
    frame: Frame,
    schedules: Vec<Schedule>,
    pages: Pager,
    typed: NewSchedule,
}

pub async fn list(
    frame: Frame,
    User(user): User,
    State(services): State<Shared>,
    Query(After { after }): Query<After<String>>,
) -> ApiResult<Response> {
    let (found, place) = schedules::find(&services, &user, after, SCHEDULES_PER_PAGE).await?;
    render(&Schedules {
        pages: frame.pager(&found, place),
        frame,
        schedules: found.items,
        typed: NewSchedule::default(),
    })
}

#[derive(Template)]
#[template(path = "schedule.html")]
struct One {
    frame: Frame,
    schedule: Schedule,
}

pub async fn show(frame: Frame, Seen(schedule, _): Seen) -> ApiResult<Response> {
    render(&One { frame, schedule })
}

#[derive(Default, Deserialize)]
pub struct NewSchedule {
    name: String,
    cron: String,
    zone: String,
    overlap: Option<Overlap>,
    /// As JSON.
    spec: String,
}

/// The form again, with what was typed into it.
#[derive(Template)]
#[template(path = "schedule_refused.html")]
struct Refused {
    frame: Frame,
    typed: NewSchedule,
    problem: String,
}

pub async fn create(
    frame: Frame,
    Contributor(user): Contributor,
    State(services): State<Shared>,
    ConfirmedForm(typed): ConfirmedForm<NewSchedule>,
) -> ApiResult<Response> {
    match add(&services, &user, &typed).await {
        Ok(schedule) => Ok(Redirect::to(&format!("./schedules/{}", schedule.name)).into_response()),
        Err(error) => {
            let page = Refused { frame: Frame { live: false, ..frame }, typed, problem: error.to_string() };
            Ok(error.shown_as(render(&page)?))
        }
    }
}

async fn add(services: &Services, user: &Identity, typed: &NewSchedule) -> ApiResult<Schedule> {
    let (name, spec) = (typed.name.trim(), Spec::from_json(typed.spec.as_bytes())?);
    if services.control.schedule(name).await?.is_some() {
        return Err(SpecError::new("name", format!("there is a schedule {name:?}")).into());
    }
    let (cron, time_zone) = (typed.cron.clone(), Some(typed.zone.clone()));
    let request = ScheduleRequest { cron, time_zone, overlap: typed.overlap, catch_up: None, paused: None, spec };
    schedules::put(services, user, name, request).await
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Action {
    Pause,
    Resume,
    Run,
    Delete,
}

pub async fn act(
    own: Steered,
    State(services): State<Shared>,
    ConfirmedForm(action): ConfirmedForm<Action>,
) -> ApiResult<Redirect> {
    let back = format!("./{}", own.0.0.name);
    let (edit, target) = match action {
        Action::Pause => (Edit::Pause(true), &*back),
        Action::Resume => (Edit::Pause(false), &*back),
        Action::Run => (Edit::Run(None, None), &*back),
        Action::Delete => (Edit::Remove(false), "../schedules"),
    };
    own.edit(&services, edit).await.map(|()| Redirect::to(target))
}
