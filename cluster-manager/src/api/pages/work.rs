//! The pages of an application's jobs, stages and tasks.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::{Path, Query};
use axum::response::Response;
use stokehold_protocol::AppId;
use stokehold_protocol::history::{Job, Spread, Stage, Task, WorkState};

use super::dag::Dag;
use super::figures::{Advance, Figure, Moment, StageFigures, WorkName};
use super::frame::{Frame, render};
use super::heading::{At, Opened};
use super::links::{Link, Pager};
use super::timeline::Timeline;
use crate::api::error::ApiResult;
use crate::api::history::{WorkQuery, not_kept};
use crate::store::{Order, Reader, Row, Scope, StoreResult};

/// The most stages of its own, and of other jobs, in a job's graph.
const MAX_DRAWN: usize = 200;

/// The controls of a list.
struct List {
    states: Vec<Link>,
    orders: Vec<Link>,
    pages: Pager,
}

/// The rows that the query asks for, in `usual` order unless it names one.
async fn list<R: Row>(
    Opened(frame, at): &Opened,
    query: WorkQuery,
    owner: Option<u64>,
    usual: Order,
) -> ApiResult<(Vec<R>, List)> {
    let selection = query.selection(owner, usual)?;
    let (place, page) = at.read(move |reader| Ok((reader.place::<R>(&selection)?, reader.list(selection)?))).await?;
    let pages = frame.pager(&page, place);
    let states = [WorkState::Running, WorkState::Succeeded, WorkState::Failed, WorkState::Stopped];
    let orders = [Order::Newest, Order::Oldest, Order::Longest].into_iter().filter(|order| *order != usual);
    let orders = frame.choices("order", usual.as_str(), orders.map(Order::as_str));
    Ok((page.items, List { states: frame.choices("state", "all", states), orders, pages }))
}

/// A job's stages in the order in which they ran, and their graph with the stages of earlier jobs that they read.
pub fn stages_of(reader: &Reader, job: u64) -> StoreResult<(Vec<Stage>, Dag)> {
    let mut own = reader.stages_in_hand(job, MAX_DRAWN)?;
    own.sort_by_key(|stage| (stage.started_at.is_none(), stage.started_at));
    let parents = BTreeSet::from_iter(own.iter().flat_map(|stage| &stage.parents).copied());
    let mut drawn = own.clone();
    for id in parents.into_iter().filter(|id| own.iter().all(|stage| stage.id != *id)).take(MAX_DRAWN) {
        drawn.extend(reader.get(id)?);
    }
    Ok((own, Dag::of(drawn)))
}

#[derive(Template)]
#[template(path = "application/jobs.html")]
struct Jobs {
    frame: Frame,
    at: At,
    jobs: Vec<Job>,
    list: List,
    kept: u64,
}

pub async fn jobs(opened: Opened, Query(query): Query<WorkQuery>) -> ApiResult<Response> {
    let ((jobs, list), Opened(frame, at)) = (list(&opened, query, None, Order::Newest).await?, opened);
    render(&Jobs { kept: at.read(|reader| reader.count::<Job>()).await?, frame, at, jobs, list })
}

#[derive(Template)]
#[template(path = "application/stages.html")]
struct Stages {
    frame: Frame,
    at: At,
    stages: Vec<Stage>,
    list: List,
    kept: u64,
}

pub async fn stages(opened: Opened, Query(query): Query<WorkQuery>) -> ApiResult<Response> {
    let ((stages, list), Opened(frame, at)) = (list(&opened, query, None, Order::Newest).await?, opened);
    render(&Stages { kept: at.read(|reader| reader.count::<Stage>()).await?, frame, at, stages, list })
}

#[derive(Template)]
#[template(path = "application/tasks.html")]
struct Tasks {
    frame: Frame,
    at: At,
    tasks: Vec<Task>,
    list: List,
}

pub async fn tasks(opened: Opened, Query(query): Query<WorkQuery>) -> ApiResult<Response> {
    let ((tasks, list), Opened(frame, at)) = (list(&opened, query, None, Order::Longest).await?, opened);
    render(&Tasks { frame, at, tasks, list })
}

#[derive(Template)]
#[template(path = "application/job.html")]
struct JobPage {
    frame: Frame,
    at: At,
    job: Job,
    shown: u64,
    stages: Vec<Stage>,
    dag: Dag,
    timeline: Option<Timeline>,
}

pub async fn job(Opened(frame, at): Opened, Path((app, id)): Path<(AppId, u64)>) -> ApiResult<Response> {
    let look = move |reader: &Reader| {
        Ok((reader.get(id)?, stages_of(reader, id)?, Timeline::of(reader.task_spans(Scope::Job(id))?)))
    };
    let (job, (stages, dag), timeline) = at.read(look).await?;
    let job = job.ok_or_else(|| not_kept::<Job>(app, id))?;
    render(&JobPage { frame, at, job, shown: stages.len() as u64, stages, dag, timeline })
}

#[derive(Template)]
#[template(path = "application/stage.html")]
struct StagePage {
    frame: Frame,
    at: At,
    stage: Stage,
    spreads: Vec<Plot>,
    timeline: Option<Timeline>,
    tasks: Vec<Task>,
    list: List,
}

/// A spread's five figures, as text and as percentages of the largest.
struct Plot {
    label: &'static str,
    texts: [String; 5],
    x: [f64; 5],
}

impl Plot {
    fn of(label: &'static str, Spread { min, p25, median, p75, max }: Spread, text: fn(u64) -> String) -> Self {
        let figures = [min, p25, median, p75, max];
        Self { label, texts: figures.map(text), x: figures.map(|figure| figure.percent_of(max)) }
    }
}

pub async fn stage(
    opened: Opened,
    Path((app, id)): Path<(AppId, u64)>,
    Query(query): Query<WorkQuery>,
) -> ApiResult<Response> {
    let ((tasks, list), Opened(frame, at)) = (list(&opened, query, Some(id), Order::Longest).await?, opened);
    let look = move |reader: &Reader| Ok((reader.get(id)?, Timeline::of(reader.task_spans(Scope::Stage(id))?)));
    let (stage, timeline) = at.read(look).await?;
    let stage: Stage = stage.ok_or_else(|| not_kept::<Stage>(app, id))?;
    let time = stage.task_micros.map(|spread| Plot::of("Time", spread, u64::time));
    let records = stage.task_records.map(|spread| Plot::of("Records read", spread, u64::brief));
    let written = stage.task_records_written.map(|spread| Plot::of("Records written", spread, u64::brief));
    let spreads = [time, records, written].into_iter().flatten().collect();
    render(&StagePage { frame, at, stage, spreads, timeline, tasks, list })
}
