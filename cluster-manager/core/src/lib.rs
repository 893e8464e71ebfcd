//! The manager's state machine: who holds CPU and memory on which node, and where each application is in its life.
//!
//! It touches no socket, clock, lock or file. It has four parts, each of which alone can change its own state:
//!
//! | Part | Owns | Uses |
//! |---|---|---|
//! | `books` | Applications, nodes and queues, and the sums of the room that they hold | |
//! | `lifecycle` | What follows from each event, the timers, and what Kubernetes has said | `books` |
//! | `scheduling` | Who gets room and where, and why the others wait | both |
//! | `timetable` | Schedules, and which of their times have fired | `lifecycle` |
//!
//! [`Cluster`] holds the four. A rule on which nodes will have a container goes in `books/constraint.rs`, and a rule
//! on which of those nodes is best goes in `scheduling/placement.rs`.
//!
//! This crate is a part of `stoke`, and its Rust API may change in any release. Programs use `stokehold`.

mod books;
mod cluster;
mod lifecycle;
mod queue_config;
mod rules;
mod scheduling;
mod time;
mod timers;
mod timetable;

pub use books::{
    Amount, App, Changed, Container, Declaration, Hindrance, Leeway, Load, Measure, Meter, Node, NodeRecord, Origin,
    Outlook, Padding, PodTemplates, Quota, Refusal, Submission, Taint, Tenancy, UsageEntry,
};
pub use cluster::{Cluster, Effects, Snapshot};
pub use lifecycle::{Action, Ceiling, Death, Events, Milestone, MissingRights, Namespace};
pub use queue_config::{QueueConfig, check_bound, is_within};
pub use rules::{DEFAULT_QUEUE, Placement, Rules};
pub use scheduling::Placeholder;
pub use time::Time;
pub use timetable::{Calendar, Definition, Edit, Progress, ReadyRun, Schedule, Timetable};
