//! Named tokens.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::words::word_enum;
use crate::{ContainerId, Digest, Span};

word_enum! {
    /// What a token may do.
    TokenRole {
        /// Everything.
        Admin = "admin",
        /// Submit to its queues, read and cancel its own applications, and whatever its groups may.
        User = "user",
        /// Be a node's agent.
        Node = "node",
    }
}

/// A token that is asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TokenRequest {
    /// Applications belong to this name, so a new token of the same name takes them over.
    pub name: String,
    pub role: TokenRole,
    /// The queues that a user may submit to, each with those below it.
    #[serde(default)]
    pub queues: Vec<String>,
    /// A user's groups, to which the settings give roles in queues.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// How long it is good for. By default, until it is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub role: TokenRole,
    pub queues: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// For a person who has signed on, who the provider says they are. Such a token has no secret of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[cfg_attr(feature = "utoipa", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub expires_at: Option<Timestamp>,
    /// The token itself, which is shown once, when it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl Token {
    /// One with no queue, no group and no expiry.
    pub fn new(name: String, role: TokenRole, created_at: Timestamp) -> Self {
        let (queues, groups, subject, expires_at, secret) = Default::default();
        Self { name, role, queues, groups, subject, created_at, expires_at, secret }
    }
}

/// The queues in which a user may do each thing, with the queues below them. An admin may do everything everywhere.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
pub struct Rights {
    /// Read others' applications and schedules.
    pub read: Vec<String>,
    pub submit: Vec<String>,
    /// Cancel and rerun others' applications, and steer their schedules.
    pub manage: Vec<String>,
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
    #[serde(default)]
    pub rights: Rights,
    /// When the token or the session ends.
    #[serde(default)]
    #[cfg_attr(feature = "utoipa", schema(value_type = Option<String>, format = DateTime))]
    pub expires_at: Option<Timestamp>,
    /// The caller, if it is a live container.
    pub container: Option<ContainerId>,
    /// For an admin, why the settings file was refused when it last changed. The earlier settings still hold.
    pub settings_error: Option<String>,
}

/// What a terminal and a browser both show of the hash of the terminal's secret, so that a person can compare them.
pub fn login_code(hash: &Digest) -> String {
    let digits = hash.hex().to_uppercase();
    format!("{}-{}", &digits[..4], &digits[4..8])
}
