//! The conditions in the status of our own kinds, which `kubectl wait` reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::object::{Object, clip, second};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    /// True or False.
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
    last_transition_time: String,
}

impl Condition {
    pub fn of(object: &Object, name: &str, holds: bool, reason: &str, message: &str) -> Self {
        let status = if holds { "True" } else { "False" };
        let mut earlier = object.status()["conditions"].as_array().into_iter().flatten();
        let since = earlier
            .find(|it| it["type"] == name && it["status"] == status)
            .and_then(|it| it["lastTransitionTime"].as_str());
        Self {
            r#type: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: clip(message),
            observed_generation: object.found.metadata.generation,
            last_transition_time: since.map_or_else(|| second(Timestamp::now()), str::to_owned),
        }
    }
}

/// `running` as `Running`.
pub fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
