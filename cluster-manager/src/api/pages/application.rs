//! An application's overview, containers, events, logs and spec.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{Redirect, Response};
use serde_json::Value;
use stokehold_protocol::history::{Job, Stage, WorkState};
use stokehold_protocol::{Container, ContainerState, Event, Role};

use super::cluster::After;
use super::dag::Dag;
use super::figures::{Advance, Figure, Moment, StageFigures, WorkName};
use super::findings::{Evidence, Finding, findings};
use super::frame::{Frame, render};
use super::heading::{At, Opened};
use super::links::Pager;
use super::sign_in::Confirmed;
use super::timeline::Timeline;
use super::work::stages_of;
use crate::api::access::Manageable;
use crate::api::error::ApiResult;
use crate::api::events::all_events;
use crate::api::masking::without_secrets;
use crate::api::{Shared, applications, page_at, place_at};
use crate::store::{Order, Reader, Scope, Selection};

const ROWS_PER_PAGE: u32 = 200;
const OVERVIEW_ROWS: u32 = 10;

#[derive(Template)]
#[template(path = "application/overview.html")]
struct Overview {
    frame: Frame,
    at: At,
    findings: Vec<Finding>,
    focus: Option<(Job, Dag)>,
    timeline: Option<Timeline>,
    stages: Vec<Stage>,
    events: Vec<Event>,
}

pub async fn overview(Opened(frame, at): Opened) -> ApiResult<Response> {
    let look = |reader: &Reader| {
        let mut focus = None;
        let (running, failed) = (Some(WorkState::Running), Some(WorkState::Failed));
        for (state, order) in [(running, Order::Oldest), (failed, Order::Oldest), (None, Order::Longest)] {
            if let Some(job) =
                reader.list::<Job>(Selection { state, order, limit: 1, ..Default::default() })?.items.pop()
            {
                let (_, dag) = stages_of(reader, job.id)?;
                focus = Some((job, dag));
                break;
            }
        }
        Ok((focus, Timeline::of(reader.task_spans(Scope::All)?), Evidence::gather(reader)?))
    };
    let (focus, timeline, evidence) =
        if at.history.reported_at.is_some() { at.read(look).await? } else { Default::default() };
    let mut events = all_events(&at.services, &at.app).await?;
    events.drain(..events.len().saturating_sub(OVERVIEW_ROWS as usize));
    let (findings, mut stages) = (findings(&at.app, &at.history, &evidence), evidence.longest_stages);
    stages.truncate(OVERVIEW_ROWS as usize);
    render(&Overview { frame, at, findings, focus, timeline, stages, events })
}

#[derive(Template)]
#[template(path = "application/executors.html")]
struct Executors {
    frame: Frame,
    at: At,
    containers: Vec<Container>,
    pages: Pager,
}

pub async fn executors(Opened(frame, at): Opened, Query(After { after }): Query<After<u32>>) -> ApiResult<Response> {
    let mut containers = at.app.containers.clone();
    containers.sort_by_key(|c| (c.state == ContainerState::Ended, c.role != Role::Driver, !c.ended_badly()));
    let (place, page) = (place_at(containers.len(), after, ROWS_PER_PAGE), page_at(containers, after, ROWS_PER_PAGE));
    render(&Executors { pages: frame.pager(&page, place), frame, at, containers: page.items })
}

#[derive(Template)]
#[template(path = "application/events.html")]
struct Events {
    frame: Frame,
    at: At,
    events: Vec<Event>,
    pages: Pager,
}

pub async fn events(Opened(frame, at): Opened, Query(After { after }): Query<After<u32>>) -> ApiResult<Response> {
    let events = all_events(&at.services, &at.app).await?;
    let (place, page) = (place_at(events.len(), after, ROWS_PER_PAGE), page_at(events, after, ROWS_PER_PAGE));
    render(&Events { pages: frame.pager(&page, place), frame, at, events: page.items })
}

#[derive(Template)]
#[template(path = "application/spec.html")]
struct Settings {
    frame: Frame,
    at: At,
    /// A hidden one has no value.
    settings: Vec<(String, Option<String>)>,
}

pub async fn spec(Opened(frame, at): Opened) -> ApiResult<Response> {
    let mut settings = Vec::new();
    flatten(String::new(), &without_secrets(&at.services.control.submission(at.app.id).await?.spec), &mut settings);
    render(&Settings { frame, at, settings })
}

fn flatten(name: String, value: &Value, settings: &mut Vec<(String, Option<String>)>) {
    let joint = if name.is_empty() { "" } else { "." };
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, v)| flatten(format!("{name}{joint}{key}"), v, settings)),
        Value::Array(items) => (0..).zip(items).for_each(|(at, item)| flatten(format!("{name}[{at}]"), item, settings)),
        Value::String(text) => settings.push((name, Some(text.clone()))),
        Value::Null => settings.push((name, None)),
        other => settings.push((name, Some(other.to_string()))),
    }
}

pub async fn cancel(allowed: Manageable, services: State<Shared>, _: Confirmed) -> ApiResult<Redirect> {
    applications::cancel(allowed, services).await.map(|app| Redirect::to(&format!("../{}", app.id)))
}
