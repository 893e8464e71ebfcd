//! The command line of `stoke schedule`.

use clap::{Args, Subcommand};
use stokehold_protocol::{Overlap, Span};

use super::{Format, SubmitArgs};
use crate::connection::Connection;

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Upload a program and have it submitted at set times; an existing schedule of that name is changed
    Create(Box<CreateArgs>),
    /// List schedules, with their next and last runs
    List {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        format: Format,
    },
    /// Show a schedule and its last 50 runs
    Show {
        #[command(flatten)]
        schedule: Named,
        #[command(flatten)]
        format: Format,
    },
    /// Let due times pass; they are not made up
    Pause(Named),
    /// Go on from the next due time
    Resume(Named),
    /// Add a run that is due now
    Run(Named),
    /// Add a run for each past due time in a range
    Backfill {
        #[command(flatten)]
        schedule: Named,
        /// The first time, as in 2026-03-01T00:00Z, or the first day in the schedule's time zone
        #[arg(long, value_name = "TIME")]
        from: String,
        /// The last time, or the last day [default: now]
        #[arg(long, value_name = "TIME")]
        to: Option<String>,
    },
    /// Delete a schedule; its applications go on
    Delete(Named),
}

#[derive(Args)]
pub struct Named {
    /// As `stoke schedule list` shows it
    #[arg(value_name = "NAME")]
    pub schedule: String,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct CreateArgs {
    /// Up to 100 letters, digits, '-', '_', '.' and '@'
    #[arg(value_name = "NAME")]
    pub schedule: String,
    /// Five fields, six with the seconds first, a word such as @daily, or "@every 10m"
    #[arg(long, value_name = "EXPRESSION", help_heading = "When")]
    pub cron: String,
    /// Such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", help_heading = "When")]
    pub time_zone: Option<String>,
    /// While an earlier run goes on: allow, skip, wait or replace [default: allow]
    #[arg(long, value_name = "RULE", help_heading = "When")]
    pub overlap: Option<Overlap>,
    /// How old a due time may be and still be made up [default: 1h]
    #[arg(long, value_name = "SPAN", help_heading = "When")]
    pub catch_up: Option<Span>,
    /// Let nothing run until it is resumed
    #[arg(long, help_heading = "When")]
    pub paused: bool,
    #[command(flatten)]
    pub application: SubmitArgs,
}
