//! The pages about schedules.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{Redirect, Response};
use serde::Deserialize;
use stokehold_manager_core::Edit;
use stokehold_protocol::{Overlap, Schedule, ScheduleRequest, Spec, SpecError};

use super::cluster::After;
use super::frame::{Frame, render};
use super::links::Pager;
use super::sign_in::ConfirmedForm;
use crate::api::Shared;
use crate::api::access::User;
use crate::api::error::ApiResult;
use crate::api::schedules::{self, OwnSchedule};

const SCHEDULES_PER_PAGE: u32 = 100;

#[derive(Template)]
#[template(path = "schedules.html")]
struct Schedules {
    frame: Frame,
    schedules: Vec<Schedule>,
    pages: Pager,
}

pub async fn list(
    frame: Frame,
    user: User,
    State(services): State<Shared>,
    Query(After { after }): Query<After<String>>,
) -> ApiResult<Response> {
    let found = schedules::find(&services, &user, after, SCHEDULES_PER_PAGE).await?;
    render(&Schedules { pages: frame.pager(found.next), frame, schedules: found.items })
}

#[derive(Template)]
#[template(path = "schedule.html")]
struct One {
    frame: Frame,
    schedule: Schedule,
}

pub async fn show(frame: Frame, OwnSchedule(schedule): OwnSchedule) -> ApiResult<Response> {
    render(&One { frame, schedule })
}

#[derive(Deserialize)]
pub struct NewSchedule {
    name: String,
    cron: String,
    zone: String,
    overlap: Overlap,
    /// As JSON.
    spec: String,
}

pub async fn create(
    user: User,
    State(services): State<Shared>,
    ConfirmedForm(new): ConfirmedForm<NewSchedule>,
) -> ApiResult<Redirect> {
    let (name, time_zone) = (new.name.trim(), Some(new.zone.trim().to_owned()).filter(|zone| !zone.is_empty()));
    let (spec, overlap) = (Spec::from_json(new.spec.as_bytes())?, Some(new.overlap));
    if services.control.schedule(name).await?.is_some() {
        return Err(SpecError::new("name", format!("there is a schedule {name:?}")).into());
    }
    let request = ScheduleRequest { cron: new.cron, time_zone, overlap, catch_up: None, paused: None, spec };
    schedules::put(&services, &user, name, request).await.map(|_| Redirect::to(&format!("./schedules/{name}")))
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
    own: OwnSchedule,
    State(services): State<Shared>,
    ConfirmedForm(action): ConfirmedForm<Action>,
) -> ApiResult<Redirect> {
    let back = format!("./{}", own.0.name);
    let (edit, target) = match action {
        Action::Pause => (Edit::Pause(true), &*back),
        Action::Resume => (Edit::Pause(false), &*back),
        Action::Run => (Edit::Run(None, None), &*back),
        Action::Delete => (Edit::Remove(false), "../schedules"),
    };
    own.edit(&services, edit).await.map(|()| Redirect::to(target))
}
