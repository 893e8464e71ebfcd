//! The Spark operator's `SparkApplication`, with the status that the operator would give it.

mod fields;
mod plan;
mod pod;
pub mod scheduled;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use stokehold_protocol::{AppState, Application, Container, ContainerState, Role};

use super::conditions::capitalized;
use super::object::{Kind, News, Object, Outcome, clip, revision, second};
use super::runs::{self, Mark, Phase, Standing, Wanted};
use crate::kubernetes::call;
use plan::Identity;

/// What a `submissionID` starts with if we have written it, and not the operator.
const OURS: &str = "stokehold-";
const COMPLETED: &str = "COMPLETED";
const FAILED: &str = "FAILED";
/// The states in which nothing runs, and something is still to.
const HELD: [&str; 7] = ["", "NEW", "PENDING_RERUN", "INVALIDATING", "SUSPENDING", "SUSPENDED", "RESUMING"];
/// How often a driver that the operator has started is looked at.
const FOLLOW_EVERY: Duration = Duration::from_secs(5);

fn state_of(status: &Value) -> &str {
    status["applicationState"]["state"].as_str().unwrap_or_default()
}

pub async fn look(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let (before, state) = (object.status(), state_of(object.status()));
    let mark = before["submissionID"].as_str().and_then(|id| Mark::read(id.strip_prefix(OURS)?));
    // As under the operator, these two can change without another run.
    let mut compared = object.spec().clone();
    compared
        .as_object_mut()
        .into_iter()
        .for_each(|spec| spec.retain(|name, _| name != "suspend" && name != "timeToLiveSeconds"));
    let revision = revision(&compared);
    if [COMPLETED, FAILED].contains(&state) && mark.as_ref().is_none_or(|mark| mark.revision == revision) {
        return expire(object).await;
    }
    if mark.is_none() && !HELD.contains(&state) {
        return follow_operators_driver(object).await;
    }
    let (name, policy) = (object.name(), &object.spec()["restartPolicy"]);
    let plan = |mark: &Mark| {
        plan::plan(
            "spec",
            object.spec(),
            &Identity { name: &name, labels: object.found.labels(), submission_id: &format!("{OURS}{mark}") },
        )
    };
    let wanted = Wanted {
        revision,
        mark: mark.unwrap_or_default(),
        was_held: HELD.contains(&state),
        is_suspended: object.spec()["suspend"] == true,
        plan: &plan,
        restart: &|state, attempt| restart_after(policy, state, attempt),
        locate: plan::locate,
    };
    let standing = runs::advance(object, &wanted).await?;
    let status = status_of(&standing, before);
    let (now, message) = (state_of(&status), status["applicationState"]["errorMessage"].as_str());
    let is_news = now != state
        || matches!(standing.phase, Phase::EditRefused(_)) && status["applicationState"] != before["applicationState"];
    let reason = format!("SparkApplication{}", String::from_iter(now.to_lowercase().split('_').map(capitalized)));
    let news = is_news
        .then(|| News::new(message.is_some(), reason, message.unwrap_or(&format!("SparkApplication {name} is {now}"))));
    Ok(Outcome {
        status: Some(status),
        news,
        caution: None,
        again_in: standing.again_in(),
        listener: standing.listener,
    })
}

/// The pause grows with each failure, as the operator's does.
fn restart_after(policy: &Value, state: AppState, attempt: u32) -> Option<Duration> {
    let pause =
        Duration::from_secs(policy["onFailureRetryInterval"].as_u64().unwrap_or(5).saturating_mul(attempt.into()));
    match (policy["type"].as_str()?, state) {
        ("Always", AppState::Succeeded) => Some(Duration::from_secs(1)),
        ("Always", AppState::Failed) => Some(pause.min(Duration::from_secs(3600))),
        ("OnFailure", AppState::Failed) => {
            (u64::from(attempt) <= policy["onFailureRetries"].as_u64()?).then_some(pause)
        }
        _ => None,
    }
}

fn status_of(standing: &Standing, before: &Value) -> Value {
    let app = standing.run.as_ref().map(|(app, _)| app);
    let mirrored = app.map_or("NEW", |app| match app.state {
        AppState::Queued | AppState::Starting => "SUBMITTED",
        AppState::Running => "RUNNING",
        AppState::Succeeded => COMPLETED,
        AppState::Failed | AppState::Cancelled => FAILED,
    });
    let failure = app.filter(|_| mirrored == FAILED).and_then(|app| app.reason.as_deref());
    let (state, message) = match &standing.phase {
        Phase::Mirrored => (mirrored, failure),
        Phase::EditRefused(why) => (mirrored, Some(why.as_str())),
        Phase::Replacing => ("INVALIDATING", None),
        Phase::Suspending => ("SUSPENDING", None),
        Phase::Suspended => ("SUSPENDED", None),
        Phase::AwaitingRestart(_) => ("PENDING_RERUN", failure),
        Phase::Delayed(why) => ("PENDING_RERUN", Some(why.as_str())),
        Phase::Refused(why) => (FAILED, Some(why.as_str())),
    };
    let ended = [COMPLETED, FAILED]
        .contains(&state)
        .then(|| second(app.and_then(|app| app.ended_at).unwrap_or_else(Timestamp::now)));
    let (driver, attempts) =
        (app.and_then(|app| containers(app, Role::Driver).last()), standing.run.as_ref().map(|(_, it)| it));
    let executors = app.into_iter().flat_map(|app| containers(app, Role::Executor));
    let executors =
        serde_json::Map::from_iter(executors.filter_map(|it| Some((it.pod.clone()?, executor_state(it).into()))));
    json!({
        "applicationState": {"state": state, "errorMessage": message.map(clip)},
        "driverInfo": {"podName": driver.map_or(before["driverInfo"]["podName"].clone(), |driver| json!(driver.pod))},
        "executorState": (!executors.is_empty()).then_some(executors),
        "executionAttempts": attempts,
        "submissionAttempts": attempts,
        "lastSubmissionAttemptTime": app.map(|app| second(app.submitted_at)),
        "sparkApplicationId": app.map(|app| app.id),
        "submissionID": format!("{OURS}{}", standing.mark),
        "terminationTime": ended,
    })
}

fn containers(app: &Application, role: Role) -> impl Iterator<Item = &Container> {
    app.containers.iter().filter(move |container| container.role == role)
}

fn executor_state(executor: &Container) -> &'static str {
    match executor.state {
        ContainerState::Ended if executor.ended_badly() => FAILED,
        ContainerState::Ended => COMPLETED,
        _ if executor.started_at.is_some() => "RUNNING",
        _ => "PENDING",
    }
}

/// Deletes an object that has ended, once its time to live is over.
async fn expire(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let ended = object.status()["terminationTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let Some((ended, lifetime)) = ended.zip(object.spec()["timeToLiveSeconds"].as_i64()) else {
        return Ok(Outcome::default());
    };
    let left = ended.as_second().saturating_add(lifetime).saturating_sub(Timestamp::now().as_second());
    if left <= 0 {
        object.watched.delete(Kind::SparkApplication, &object.found).await?;
    }
    Ok(Outcome { again_in: (left > 0).then(|| Duration::from_secs(left.unsigned_abs())), ..Outcome::default() })
}

/// A driver that the operator has started needs nobody, and must not run twice. So its pod is only watched to its end.
async fn follow_operators_driver(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let mut status = object.status().clone();
    let name =
        status["driverInfo"]["podName"].as_str().map_or_else(|| format!("{}-driver", object.name()), str::to_owned);
    let pods = Api::<Pod>::default_namespaced(object.watched.client.clone());
    let pod = call(pods.list(&ListParams::default().fields(&format!("metadata.name={name}")))).await?.items.pop();
    let pod = pod.and_then(|pod| pod.status);
    // A sidecar keeps the pod running after its driver has ended.
    let driver =
        pod.iter().flat_map(|pod| &pod.container_statuses).flatten().find(|it| it.name == "spark-kubernetes-driver");
    let code = driver.and_then(|driver| Some(driver.state.as_ref()?.terminated.as_ref()?.exit_code));
    let (state, message) = match (code, pod.as_ref().and_then(|pod| pod.phase.as_deref())) {
        (Some(0), _) | (_, Some("Succeeded")) => (COMPLETED, None),
        (_, None) if state_of(&status) == "SUCCEEDING" => (COMPLETED, None),
        (Some(_), _) | (_, Some("Failed")) => (FAILED, Some("the driver that the operator had started has failed")),
        (_, None) => (FAILED, Some("the operator had left it with no driver")),
        (_, Some("Running")) => ("RUNNING", None),
        _ => ("SUBMITTED", None),
    };
    status["applicationState"] = json!({"state": state, "errorMessage": message});
    status["terminationTime"] = json!([COMPLETED, FAILED].contains(&state).then(|| second(Timestamp::now())));
    let only_followed = "the operator had started this driver, so edits and suspend have no effect; \
                         delete the object and apply it anew for those";
    let caution = Some(News::new(true, "NoEffect", only_followed));
    Ok(Outcome { status: Some(status), caution, again_in: Some(FOLLOW_EVERY), ..Outcome::default() })
}
