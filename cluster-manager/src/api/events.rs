//! What has happened to an application, worked out from its record and its containers'.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use stokehold_protocol::{AppId, AppState, Application, ErrorBody, Event, Page};

use super::access::Readable;
use super::error::ApiResult;
use super::{Services, Shared, page_at, page_size};
use crate::store::Delivery;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The `next` of the page before.
    after: Option<u32>,
    /// 1000 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

/// Lists what has happened to an application and its containers, oldest first.
#[utoipa::path(get, path = "/api/v1/applications/{id}/events", params(("id" = AppId, Path), EventQuery),
    responses((status = 200, body = Page<Event>), (status = "4XX", body = ErrorBody)))]
pub async fn list_events(
    Readable(id): Readable,
    State(services): State<Shared>,
    Query(query): Query<EventQuery>,
) -> ApiResult<Json<Page<Event>>> {
    let app = services.control.application(id).await?;
    Ok(Json(page_at(all_events(&services, &app).await?, query.after, page_size(query.limit, 1000)?)))
}

/// With how the call of its webhook has gone.
pub async fn all_events(services: &Services, app: &Application) -> ApiResult<Vec<Event>> {
    let (mut events, delivery) = (events_of(app), services.control.delivery(app.id).await?);
    events.extend(delivery.filter(|it| it.tries > 0).map(|Delivery { tries, tried_at, failure, is_given_up }| {
        let message = match &failure {
            None => "its webhook was told".to_owned(),
            Some(why) if is_given_up => format!("its webhook was given up after try {tries}: {why}"),
            Some(why) => format!("its webhook failed try {tries}, and is tried again: {why}"),
        };
        Event { at: tried_at.timestamp(), container: None, message, is_trouble: failure.is_some() }
    }));
    Ok(events)
}

fn events_of(app: &Application) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |at: Option<_>, container, message: String, is_trouble| {
        events.extend(at.map(|at| Event { at, container, message, is_trouble }));
    };
    let how = match (app.rerun_of, &app.schedule) {
        (Some(earlier), _) => format!("it was submitted as a rerun of {earlier}"),
        (None, Some(schedule)) => format!("the schedule {schedule} submitted it"),
        (None, None) => format!("{} submitted it", app.owner),
    };
    add(Some(app.submitted_at), None, format!("{how} to the queue {}", app.queue), false);
    add(app.started_at, None, "it was admitted".to_owned(), false);
    for container in &app.containers {
        let (id, role, node) = (Some(container.id), container.role, &container.node);
        add(
            Some(container.placed_at),
            id,
            format!("was placed on {node} as {role}, with {}", container.resources),
            false,
        );
        add(container.started_at, id, "started".to_owned(), false);
        add(container.ended_at, id, container.reason.clone().unwrap_or_default(), container.ended_badly());
    }
    let end = match (app.state, app.reason.as_deref().and_then(|reason| reason.lines().next())) {
        (AppState::Failed, Some(reason)) => format!("it failed: {reason}"),
        (AppState::Cancelled, _) => {
            app.cancelled_by.iter().fold("it was cancelled".to_owned(), |end, who| format!("{end} by {who}"))
        }
        (state, _) => format!("it {state}"),
    };
    add(app.ended_at.filter(|_| app.state.is_final()), None, end, app.state == AppState::Failed);
    events.sort_by_key(|event| event.at);
    events
}
