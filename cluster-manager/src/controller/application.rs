//! The kind `Application`, whose spec is the REST API's.

use serde::{Deserialize, Serialize};
use stokehold_protocol::{AppState, Role, Spec};
use utoipa::ToSchema;

use super::conditions::{Condition, capitalized};
use super::object::{News, Object, Outcome, clip, revision, second};
use super::runs::{self, Mark, Phase, Plan, Wanted};

const REPLACING: &str = "it is being cancelled, because its spec has changed";

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationStatus {
    /// queued, starting, running, succeeded, failed or cancelled. An object whose spec is refused has failed.
    state: Option<AppState>,
    /// Why it waits, how it ended, or what is wrong with its spec.
    reason: Option<String>,
    /// Its id in Stokehold, such as app-17.
    application: Option<String>,
    queue: Option<String>,
    driver_pod: Option<String>,
    exit_code: Option<i32>,
    started_at: Option<String>,
    ended_at: Option<String>,
    /// The number of this run, and a hash of the spec that it is of.
    run: String,
    observed_generation: Option<i64>,
    /// Accepted, Running, Complete and Failed.
    conditions: Vec<Condition>,
}

pub async fn look(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let before: ApplicationStatus = serde_json::from_value(object.status().clone()).unwrap_or_default();
    let (mark, revision) = (Mark::read(&before.run).unwrap_or_default(), revision(object.spec()));
    if before.state.is_some_and(AppState::is_final) && mark.revision == revision {
        return Ok(Outcome::default());
    }
    let plan = |_: &Mark| {
        let mut spec = if object.spec().is_null() {
            Spec::default()
        } else {
            Spec::from_json(object.spec().to_string().as_bytes())?
        };
        spec.name.get_or_insert_with(|| object.name());
        Ok(Plan { spec, pods: None, warnings: Vec::new() })
    };
    let was_held = before.application.is_none() || before.reason.as_deref() == Some(REPLACING);
    let locate = |field: &str| format!("spec.{field}");
    let wanted = Wanted { revision, mark, was_held, is_suspended: false, plan: &plan, restart: &|_, _| None, locate };
    let standing = runs::advance(object, &wanted).await?;

    let app = standing.run.as_ref().map(|(app, _)| app);
    let (state, reason) = match &standing.phase {
        Phase::Refused(why) => (AppState::Failed, Some(why.as_str())),
        Phase::Delayed(why) => (AppState::Queued, Some(why.as_str())),
        Phase::Replacing => (AppState::Queued, Some(REPLACING)),
        _ => (app.map_or(AppState::Queued, |app| app.state), app.and_then(|app| app.reason.as_deref())),
    };
    let fault = match &standing.phase {
        Phase::Refused(why) | Phase::EditRefused(why) => Some(why.as_str()),
        _ => None,
    };
    let (word, message) = (capitalized(state.as_str()), reason.unwrap_or_default());
    let conditions = vec![
        Condition::of(
            object,
            "Accepted",
            fault.is_none(),
            fault.map_or("Valid", |_| "Invalid"),
            fault.unwrap_or_default(),
        ),
        Condition::of(object, "Running", state == AppState::Running, &word, ""),
        Condition::of(object, "Complete", state == AppState::Succeeded, &word, ""),
        Condition::of(
            object,
            "Failed",
            state.is_final() && state != AppState::Succeeded,
            &word,
            if state.is_final() { message } else { "" },
        ),
    ];
    let status = ApplicationStatus {
        state: Some(state),
        reason: reason.map(clip),
        application: app.map(|app| app.id.to_string()),
        queue: app.map(|app| app.queue.clone()),
        driver_pod: app.and_then(|app| app.containers.iter().rfind(|it| it.role == Role::Driver)?.pod.clone()),
        exit_code: app.and_then(|app| app.exit_code),
        started_at: app.and_then(|app| app.started_at).map(second),
        ended_at: app.and_then(|app| app.ended_at).map(second),
        run: standing.mark.to_string(),
        observed_generation: object.found.metadata.generation,
        conditions,
    };
    let news = match fault {
        Some(fault) => {
            (before.observed_generation != status.observed_generation).then(|| News::new(true, "Invalid", fault))
        }
        None => (before.state != status.state || before.application != status.application).then(|| {
            let name = status.application.as_deref().unwrap_or("it");
            News::new(
                state == AppState::Failed,
                &word,
                &reason.map_or(format!("{name}: {state}"), |why| format!("{name}: {why}")),
            )
        }),
    };
    Ok(Outcome {
        status: Some(serde_json::to_value(status)?),
        news,
        caution: None,
        again_in: standing.again_in(),
        listener: standing.listener,
    })
}
