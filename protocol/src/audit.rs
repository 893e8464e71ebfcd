//! The audit trail: who did what, and what was refused.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::words::word_enum;

word_enum! {
    /// What an entry of the audit trail is about.
    AuditAction {
        Submit = "submit",
        Cancel = "cancel",
        Drain = "drain",
        Undrain = "undrain",
        SignIn = "sign-in",
        SignOut = "sign-out",
        CreateToken = "create-token",
        RevokeToken = "revoke-token",
        PutSchedule = "put-schedule",
        DeleteSchedule = "delete-schedule",
        PauseSchedule = "pause-schedule",
        ResumeSchedule = "resume-schedule",
        RunSchedule = "run-schedule",
        ChangeSettings = "change-settings",
        Backup = "backup",
        /// A request, a sign-in or a settings file was refused.
        Refusal = "refusal",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    /// Later entries have higher ids.
    pub id: u64,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// A token's or a person's name, or words such as `the schedule nightly`. Null for somebody unknown.
    pub actor: Option<String>,
    pub action: AuditAction,
    /// An application's id, or the name of a node, token or schedule. For a refusal, the request's method and path.
    pub target: String,
    /// The queue of that application or schedule.
    pub queue: Option<String>,
    pub detail: Option<String>,
}

impl AuditEntry {
    /// One that is yet to be stored, and so has no id.
    pub fn new(at: Timestamp, actor: &str, action: AuditAction, target: impl ToString) -> Self {
        Self { id: 0, at, actor: Some(actor.to_owned()), action, target: target.to_string(), queue: None, detail: None }
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}
