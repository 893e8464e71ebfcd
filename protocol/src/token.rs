//! Named tokens.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ContainerId;
use crate::words::word_enum;

word_enum! {
    /// What a token may do.
    TokenRole {
        /// Everything.
        Admin = "admin",
        /// Submit to its queues, and read and cancel its own applications.
        User = "user",
        /// Be a node's agent.
        Node = "node",
    }
}

/// A token that is asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// Applications belong to this name, so a new token of the same name takes them over.
    pub name: String,
    pub role: TokenRole,
    /// The queues that a user may submit to, each with those below it.
    #[serde(default)]
    pub queues: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub role: TokenRole,
    pub queues: Vec<String>,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    /// The token itself, which is shown once, when it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// The manager, and whom it takes the caller for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// The manager's version.
    pub version: String,
    /// The caller's token, unless it is a container.
    pub token: Option<Token>,
    /// The caller, if it is a live container.
    pub container: Option<ContainerId>,
    /// For an admin, why the settings file was refused when it last changed. The earlier settings still hold.
    pub settings_error: Option<String>,
}
