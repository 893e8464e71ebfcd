//! What Stokehold's processes say to each other: ids, quantities, wire types and the typed HTTP client.
//!
//! Users' binaries embed this crate, so every released message stays readable. Messages ignore fields that they do
//! not know; only the [`Spec`], which people write, refuses them.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release. Programs use `stokehold`.

/// Puts a type on the wire as its `Display` text and reads it back with `FromStr`. A number is read as its digits.
macro_rules! text_on_the_wire {
    ($type:ident, $example:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = deserializer.deserialize_any(crate::text::Scalar(concat!("a value such as ", $example)))?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        #[cfg(feature = "utoipa")]
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                text.examples([$example]).into()
            }
        }

        #[cfg(feature = "utoipa")]
        impl utoipa::ToSchema for $type {}
    };
}

mod audit;
#[cfg(feature = "client")]
mod backoff;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "crypto")]
mod crypto;
mod digest;
mod environment;
mod exit;
#[cfg(feature = "crypto")]
mod exit_guard;
mod file_url;
pub mod history;
mod id;
mod keeper;
#[cfg(feature = "lobby")]
mod lobby;
mod node;
#[cfg(feature = "crypto")]
mod pinned;
mod platform;
mod quantity;
#[cfg(feature = "quoting")]
pub mod quoting;
mod reason;
mod resources;
mod schedule;
#[cfg(feature = "server")]
pub mod server;
pub mod spark;
mod spec;
mod status;
mod supervision;
mod text;
mod token;
mod usage;
mod wish;
mod words;

pub use audit::{AuditAction, AuditEntry};
#[cfg(feature = "client")]
pub use backoff::Backoff;
#[cfg(feature = "client")]
pub use client::{Client, ClientError, Download, END_HEADER, LogQuery, end_mark, root_cause};
#[cfg(feature = "crypto")]
pub use crypto::{Hasher, random_token};
pub use digest::{Digest, Pin};
pub use environment::ContainerEnv;
pub use exit::{Exit, ExitCause};
#[cfg(feature = "crypto")]
pub use exit_guard::guard_exit_code;
pub use file_url::{FileUrl, Scheme};
pub use id::{AppId, ContainerId, NodeName};
pub use keeper::{KeptRange, KeptShuffle};
#[cfg(feature = "lobby")]
pub use lobby::{Pass, accept_forever};
pub use node::{LaunchOrder, NodeOrders, NodeReport, SupervisorEnd, WHOLE_NAMESPACE};
#[cfg(feature = "crypto")]
pub use pinned::{PinnedKey, pinned_client_config};
pub use platform::{Platform, ProgramFormat};
pub use quantity::{Cpu, Memory, Span};
pub use reason::{Holder, Needs, OverCap, OverQuota, PlaceInQueue, Reason, ReasonCode};
pub use resources::{Bound, Extended, Resources, Usage};
pub use schedule::{Backfill, Overlap, Run, RunOutcome, SCHEDULED_AT, Schedule, ScheduleRequest, Trigger};
pub use spec::labels::Labels;
pub use spec::pod::{POD_FOLDER, SecretEnv, TaintEffect, Toleration, TolerationOperator, Volume};
pub use spec::{ContainerSpec, ExecutorRange, FileSpec, Runtime, Spec, SpecError, read_json};
pub use status::{Application, Artifact, Container, ErrorBody, Event, ManagerStatus, Node, Page, Queue};
pub use supervision::{
    Attachment, BOOTSTRAP_TOKEN, Claim, Heartbeat, Instruction, Jvm, LOG_CUT, LaunchSpec, LogLength, RERUN_IF_LOST,
    Stream,
};
pub use text::OsText;
pub use token::{Rights, Session, Token, TokenRequest, TokenRole, login_code};
pub use usage::UsageRow;
pub use wish::{ExecutorExit, ExecutorGroup, Grant, GrantedExecutor, KeeperAddress, Notice, NoticeCause, Wish};
pub use words::{AppState, ContainerState, NodeState, QueueOrder, Role};

/// The version of this build, which every request carries in its `User-Agent`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The generation of the wire. It rises only when a caller needs something that an earlier manager cannot serve.
pub const PROTOCOL: u32 = 1;
/// The header in which every request carries [`PROTOCOL`]. The replies of the manager and of agents have it too, which
/// tells them from a proxy's.
pub const PROTOCOL_HEADER: &str = "stokehold-protocol";

/// Text that is not a valid id, digest or quantity. The message says what a valid one looks like.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(100).collect(), expected }
    }
}
