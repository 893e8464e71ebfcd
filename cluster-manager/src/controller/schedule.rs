//! The kind `Schedule`, whose spec is the REST API's. It stands for the schedule `NAMESPACE:NAME`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stokehold_manager_core::Definition;
use stokehold_protocol::{RunOutcome, ScheduleRequest, read_json};
use utoipa::ToSchema;

use super::conditions::{Condition, capitalized};
use super::object::{News, Object, Outcome, clip, revision, second};
use crate::api::{ApiResult, schedules};
use crate::control::{Query, Topic};

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// active or paused, or failed if no spec of it has been accepted.
    state: String,
    /// What is wrong with its spec, or why its last due time has no application.
    reason: Option<String>,
    /// Its name in Stokehold.
    schedule: Option<String>,
    next_run: Option<String>,
    /// The due time of its last run.
    last_run: Option<String>,
    /// That run's application's state, or skipped, missed or refused.
    last_state: Option<String>,
    last_application: Option<String>,
    observed_generation: Option<i64>,
    /// Accepted.
    conditions: Vec<Condition>,
}

pub async fn look(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let before: ScheduleStatus = serde_json::from_value(object.status().clone()).unwrap_or_default();
    let (control, name) =
        (&object.watched.services.control, format!("{}:{}", object.watched.namespace(), object.name()));
    let fault = match put(object, &name).await {
        Err(error) if error.may_pass() => return Err(error.into()),
        put => put.err().map(|error| error.renamed(|field| format!("spec.{field}")).to_string()),
    };
    let (listener, schedule) = (control.listen(Topic::Schedule(name.clone())), control.schedule(&name).await?);
    let last = schedule.as_ref().and_then(|schedule| schedule.runs.first());
    let reason = if fault.is_some() { "Invalid" } else { "Valid" };
    let status = ScheduleStatus {
        state: schedule.as_ref().map_or("failed", |it| if it.paused { "paused" } else { "active" }).to_owned(),
        reason: fault.as_deref().or(last.and_then(|run| run.reason.as_deref())).map(clip),
        schedule: schedule.as_ref().map(|_| name),
        next_run: schedule.as_ref().and_then(|schedule| schedule.next_run).map(second),
        last_run: last.map(|run| second(run.scheduled_at)),
        last_state: last.map(|run| run.word().to_owned()),
        last_application: last.and_then(|run| run.application).map(|id| id.to_string()),
        observed_generation: object.found.metadata.generation,
        conditions: vec![Condition::of(
            object,
            "Accepted",
            fault.is_none(),
            reason,
            fault.as_deref().unwrap_or_default(),
        )],
    };
    let news = match (&fault, last) {
        (Some(fault), _) if before.reason != status.reason => Some(News::new(true, reason, fault)),
        (_, Some(run))
            if (&before.last_run, &before.last_application) != (&status.last_run, &status.last_application) =>
        {
            let what = run.reason.clone().or(status.last_application.clone()).unwrap_or_default();
            let message = format!("due {}: {what}", run.scheduled_at);
            Some(News::new(run.outcome != RunOutcome::Submitted, capitalized(run.outcome.as_str()), &message))
        }
        _ => None,
    };
    // A refusal may pass with the manager's settings, and a run's state changes with no signal.
    let is_unsettled = fault.is_some() || last.and_then(|run| run.state).is_some_and(|state| !state.is_final());
    let again_in = is_unsettled.then_some(Duration::from_secs(10));
    Ok(Outcome { status: Some(serde_json::to_value(status)?), news, caution: None, listener: Some(listener), again_in })
}

/// A spec that is refused leaves the earlier one in force.
async fn put(object: &Object<'_>, name: &str) -> ApiResult<()> {
    let services = &object.watched.services;
    let declaration = Some(object.declaration(&revision(object.spec()), 1));
    let earlier = services.control.ask(|reply| Query::Definition(name.to_owned(), reply)).await?;
    if earlier.is_some_and(|earlier| earlier.object == declaration) {
        return Ok(());
    }
    let mut request: ScheduleRequest = read_json(object.spec().to_string().as_bytes())?;
    request.paused.get_or_insert(false);
    let owner = object.watched.owner();
    schedules::define(
        services,
        name,
        Definition { request, owner: owner.clone(), queue: None, object: declaration },
        owner,
    )
    .await
}
