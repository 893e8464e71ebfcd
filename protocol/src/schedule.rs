//! Applications that are submitted at set times.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::words::word_enum;
use crate::{AppId, AppState, Span, Spec};

/// The variable in which a scheduled run gets its due time, as RFC 3339 in UTC.
pub const SCHEDULED_AT: &str = "STOKE_SCHEDULED_AT";

word_enum! {
    /// What happens at a due time while an earlier run has not ended: allow, skip, wait or replace.
    Overlap { Allow = "allow", Skip = "skip", Wait = "wait", Replace = "replace" }
}

word_enum! {
    /// What made a run due.
    Trigger { Cron = "cron", Manual = "manual", Backfill = "backfill" }
}

word_enum! {
    /// What became of a due time.
    RunOutcome { Submitted = "submitted", Skipped = "skipped", Missed = "missed", Refused = "refused" }
}

/// A schedule as its owner states it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScheduleRequest {
    /// Five fields, six with the seconds first, a word such as `@daily`, or `@every 10m`.
    pub cron: String,
    /// Such as `Europe/Berlin`; UTC by default.
    pub time_zone: Option<String>,
    /// `allow` by default.
    pub overlap: Option<Overlap>,
    /// How old a due time may be and still be made up; an hour by default.
    pub catch_up: Option<Span>,
    /// By default a new schedule runs, and one that exists stays as it is.
    pub paused: Option<bool>,
    pub spec: Spec,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub name: String,
    /// The name of the token as which it runs.
    pub owner: String,
    /// The queue that its runs went to when it was last put.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub cron: String,
    pub time_zone: String,
    pub overlap: Overlap,
    pub catch_up: Span,
    pub paused: bool,
    /// Whether it stands for an object in Kubernetes, and so can be changed only there.
    pub is_declared: bool,
    /// Null while it is paused, and if no time is left.
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub next_run: Option<Timestamp>,
    /// How many runs are due and have not been submitted yet.
    pub waiting: u32,
    /// The last 50, latest first.
    pub runs: Vec<Run>,
    #[cfg_attr(feature = "utoipa", schema(value_type = Object))]
    pub spec: serde_json::Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub scheduled_at: Timestamp,
    pub trigger: Trigger,
    pub outcome: RunOutcome,
    pub application: Option<AppId>,
    /// Its application's.
    pub state: Option<AppState>,
    /// Why it has no application.
    pub reason: Option<String>,
}

impl Run {
    /// One word for it: its application's state, or else why there is none.
    pub fn word(&self) -> &'static str {
        self.state.map_or(self.outcome.as_str(), AppState::as_str)
    }
}

/// A range of past due times to run. Both ends belong to it, and times that have not come yet are left out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub from: Timestamp,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub to: Timestamp,
}
