//! The arguments of the commands about tokens, signing in, the audit trail and usage.

use clap::{Args, Subcommand};
use jiff::Timestamp;
use stokehold_protocol::{AuditAction, Span, TokenRole};

use super::Format;
use crate::connection::Connection;

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it; it is shown only this once
    Create {
        /// Applications belong to this name
        name: String,
        /// user, admin or node
        #[arg(long, default_value_t = TokenRole::User)]
        role: TokenRole,
        /// A queue that a user may submit to, with those below it
        #[arg(long)]
        queue: Vec<String>,
        /// A group that a user is in; the settings give groups their roles in queues
        #[arg(long)]
        group: Vec<String>,
        /// How long it is good for, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME")]
        expires_in: Option<Span>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List tokens, and the people who have signed on
    List {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        format: Format,
    },
    /// Revoke a token or forget a person, with their sessions; their applications go on
    Revoke {
        /// As `stoke token list` shows it
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Args)]
pub struct LoginArgs {
    /// Print the token, in place of saving it
    #[arg(long)]
    pub print: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct AuditArgs {
    /// Only what this token or person did
    #[arg(long, value_name = "NAME")]
    pub actor: Option<String>,
    /// Only one kind of entry, such as cancel or refusal
    #[arg(long)]
    pub action: Option<AuditAction>,
    /// Only what was done to this application, node, token or schedule
    #[arg(long, value_name = "ID|NAME")]
    pub target: Option<String>,
    /// Only entries about this queue, or those below it
    #[arg(long)]
    pub queue: Option<String>,
    /// Only entries from this day in UTC or this instant on, such as 2026-03-01 or 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = day_or_instant)]
    pub since: Option<Timestamp>,
    /// The most to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct UsageArgs {
    /// The first day in UTC, such as 2026-03-01 [default: a range of 30 days]
    #[arg(long, value_name = "DAY")]
    pub from: Option<String>,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY")]
    pub to: Option<String>,
    /// Any of day, queue, owner and label:NAME, with commas between
    #[arg(long, value_name = "WHAT", default_value = "queue", value_delimiter = ',')]
    pub by: Vec<String>,
    /// Only this queue, and those below it
    #[arg(long)]
    pub queue: Option<String>,
    /// Only the applications of this token or person
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// Only the applications with this label
    #[arg(long, value_name = "K[=V]")]
    pub label: Option<String>,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub format: Format,
}

fn day_or_instant(text: &str) -> Result<Timestamp, &'static str> {
    let instant = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    instant.map_err(|_| "expected a day such as 2026-03-01, or an instant such as 2026-03-01T12:00:00Z")
}
