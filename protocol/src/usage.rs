//! What applications have booked and used over time.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{Labels, Usage};

/// One line of a report on usage. It has those of its first four fields that the report is by.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct UsageRow {
    /// In UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = Date))]
    pub day: Option<Date>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// A label is left out for the applications that do not have it.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[cfg_attr(feature = "utoipa", schema(value_type = std::collections::BTreeMap<String, String>))]
    pub labels: Labels,
    /// How many applications ended.
    pub applications: u64,
    pub booked: Usage,
    pub used: Usage,
}
