//! The Spark operator's `ScheduledSparkApplication`. As under the operator, each run is a SparkApplication of its own.
//! That is named after its due time, so a run that is made twice is made once.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, PostParams};
use serde_json::json;
use stokehold_manager_core::{Calendar, Time};
use stokehold_protocol::SpecError;

use super::plan::{self, Identity};
use super::{COMPLETED, FAILED, state_of};
use crate::control::now;
use crate::controller::object::{Kind, News, Object, Outcome, second};
use crate::kubernetes::{call, key};

const PARENT: &str = "sparkoperator.k8s.io/scheduled-app-name";
/// How often its runs are looked at while one has not ended.
const LOOK_EVERY: Duration = Duration::from_secs(3);

pub async fn look(object: &Object<'_>) -> anyhow::Result<Outcome> {
    let (spec, mut status) =
        (object.spec(), if object.status().is_object() { object.status().clone() } else { json!({}) });
    let calendar = match check(object) {
        Ok(calendar) => calendar,
        Err(fault) => {
            (status["scheduleState"], status["reason"]) = ("FailedValidation".into(), fault.to_string().into());
            let news = Some(News::new(true, "FailedValidation", &fault.to_string()));
            return Ok(Outcome { status: Some(status), news, ..Outcome::default() });
        }
    };
    let children = ListParams::default().labels(&format!("{PARENT}={}", object.name()));
    let mut runs = call(object.watched.api(Kind::SparkApplication).list(&children)).await?.items;
    runs.retain(|run| run.metadata.deletion_timestamp.is_none());
    runs.sort_by_key(|run| std::cmp::Reverse((run.creation_timestamp().map(|time| time.0), run.name_any())));
    let in_state = |state| Vec::from_iter(runs.iter().filter(move |run| state_of(&run.data["status"]) == state));
    let active =
        Vec::from_iter(runs.iter().filter(|run| ![COMPLETED, FAILED].contains(&state_of(&run.data["status"]))));

    // A stored time counts unless the schedule has been changed since. One that has passed is made up once.
    let (now, stored) =
        (now(), status["nextRun"].as_str().and_then(|time| time.parse::<Timestamp>().ok()).map(Time::from));
    let is_its_own = |time: &Time| matches!(calendar, Calendar::Every(_)) || calendar.from(*time).next() == Some(*time);
    let after = |time: Time| match calendar {
        Calendar::Every(period) => Some(Time((time.0 / 1000 * 1000).saturating_add(period))),
        _ => calendar.after(time),
    };
    let mut next = stored.filter(is_its_own).into_iter().chain(after(now)).min();
    let mut news = None;
    if let Some(due) = next.filter(|due| *due <= now && spec["suspend"] != true) {
        let name = format!("{}-{}", object.name(), due.0 / 1000);
        let mut earlier = active.iter().filter(|run| run.name_any() != name);
        if spec["concurrencyPolicy"] != "Forbid" || earlier.clone().next().is_none() {
            while let Some(run) = earlier.next().filter(|_| spec["concurrencyPolicy"] == "Replace") {
                object.watched.delete(Kind::SparkApplication, run).await?;
            }
            create(object, &name).await?;
            news = Some(News::new(false, "SparkApplicationCreated", &format!("created {name}")));
            (status["lastRun"], status["lastRunName"], next) =
                (second(now.timestamp()).into(), name.into(), after(now));
        }
    }
    for (state, limit, list) in [
        (COMPLETED, "successfulRunHistoryLimit", "pastSuccessfulRunNames"),
        (FAILED, "failedRunHistoryLimit", "pastFailedRunNames"),
    ] {
        let all = in_state(state);
        let (kept, surplus) = all.split_at(all.len().min(spec[limit].as_u64().unwrap_or(1) as usize));
        // A run that the status does not know of yet is all that shows that its time has fired.
        for run in surplus.iter().filter(|_| news.is_none()) {
            object.watched.delete(Kind::SparkApplication, run).await?;
        }
        status[list] = json!((!kept.is_empty()).then(|| Vec::from_iter(kept.iter().map(|run| run.name_any()))));
    }
    (status["scheduleState"], status["reason"]) = ("Scheduled".into(), json!(null));
    status["nextRun"] = json!(next.map(|next| second(next.timestamp())));
    let until_due = next.filter(|next| *next > now).map(|next| next.since(now));
    let again_in = until_due.into_iter().chain((!active.is_empty()).then_some(LOOK_EVERY)).min();
    Ok(Outcome { status: Some(status), news, again_in, ..Outcome::default() })
}

fn check(object: &Object) -> Result<Calendar, SpecError> {
    let (spec, name) = (object.spec(), object.name());
    plan::plan(
        "spec.template",
        &spec["template"],
        &Identity { name: &name, labels: object.found.labels(), submission_id: "" },
    )?;
    if name.len() > 52 {
        return Err(SpecError::new("metadata.name", "is longer than 52 characters, and a run's name adds 11 to it"));
    }
    if !matches!(spec["concurrencyPolicy"].as_str(), None | Some("" | "Allow" | "Forbid" | "Replace")) {
        return Err(SpecError::new("spec.concurrencyPolicy", "must be Allow, Forbid or Replace"));
    }
    let known = [
        "schedule",
        "timeZone",
        "template",
        "suspend",
        "concurrencyPolicy",
        "successfulRunHistoryLimit",
        "failedRunHistoryLimit",
    ];
    if let Some(unknown) =
        spec.as_object().into_iter().flat_map(|spec| spec.keys()).find(|name| !known.contains(&name.as_str()))
    {
        return Err(SpecError::new(format!("spec.{unknown}"), "is not supported: Stokehold does not know this field"));
    }
    let schedule = spec["schedule"].as_str().unwrap_or_default().trim();
    let prefixed =
        schedule.strip_prefix("CRON_TZ=").or(schedule.strip_prefix("TZ=")).and_then(|rest| rest.split_once(' '));
    let (zone, cron) = prefixed.unwrap_or((spec["timeZone"].as_str().unwrap_or_default(), schedule));
    let calendar = Calendar::new(cron, Some(zone).filter(|zone| *zone != "Local"));
    calendar.map_err(|fault| {
        SpecError::new(if fault.field == "cron" { "spec.schedule" } else { "spec.timeZone" }, fault.problem)
    })
}

async fn create(object: &Object<'_>, name: &str) -> anyhow::Result<()> {
    let (own, kind, mut labels) =
        (object.watched.kind.resource(), Kind::SparkApplication.resource(), object.found.labels().clone());
    // Argo CD would take a run for one of its own objects, and prune it.
    labels.remove("app.kubernetes.io/instance");
    labels.insert(PARENT.into(), object.name());
    let owner = json!({"apiVersion": own.api_version, "kind": own.kind, "name": object.name(), "uid": key(&object.found), "controller": true});
    let run: DynamicObject = serde_json::from_value(json!({
        "apiVersion": kind.api_version, "kind": kind.kind,
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
        "spec": object.spec()["template"],
    }))?;
    anyhow::ensure!(object.watched.services.lease.is_held().await, "this manager no longer leads");
    match call(object.watched.api(Kind::SparkApplication).create(&PostParams::default(), &run)).await {
        Err(error) if error.code() != Some(409) => Err(error.into()),
        _ => Ok(()),
    }
}
