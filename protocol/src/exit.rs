//! How a container ended.

use serde::{Deserialize, Serialize};

use crate::{Memory, Role};

/// Why a container ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum ExitCause {
    /// The program ended by itself, with a code or by a signal that Stokehold did not send.
    Exited,
    /// The kernel killed it at its memory limit.
    OutOfMemory,
    /// It was killed because its files passed its disk limit.
    OutOfDisk,
    /// The program could not be started.
    StartFailed,
    /// Its node could not get it ready, so the program never ran.
    NodeFailed,
    /// It was told to stop: released by its driver, cancelled, or left over when its application ended.
    Stopped,
    /// The cluster took it back after a notice: for another application or a quota, or to drain its node.
    Preempted,
    /// Its supervisor or its node went away.
    Lost,
    /// A cause that is newer than this build.
    #[serde(other)]
    Unknown,
}

/// The end of a container.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Exit {
    pub cause: ExitCause,
    /// The program's exit code, if it ended with one.
    pub code: Option<i32>,
    /// The signal that ended the program, if one did.
    pub signal: Option<i32>,
    /// What happened, worded to follow the container's name: "exited with code 3".
    pub message: String,
    /// The last lines of the program's standard error.
    #[serde(default)]
    pub last_lines: String,
    /// The most resident memory that the program used.
    pub peak_memory: Option<Memory>,
    /// The CPU time that the program used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_milliseconds: Option<u64>,
    /// Whether the program is known to have ended before anybody asked it to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unprompted: bool,
}

impl Exit {
    /// An end for which there is no exit status.
    pub fn new(cause: ExitCause, message: impl Into<String>) -> Self {
        Self {
            cause,
            code: None,
            signal: None,
            message: message.into(),
            last_lines: String::new(),
            peak_memory: None,
            cpu_milliseconds: None,
            unprompted: false,
        }
    }

    /// A kill at the memory limit, with the remedy.
    pub fn out_of_memory(role: Role, limit: Memory) -> Self {
        Self::new(ExitCause::OutOfMemory, format!("was killed for memory (limit {limit}); raise --{role}-memory"))
    }

    /// A kill at the disk limit, with the remedy.
    pub fn out_of_disk(role: Role, limit: Memory) -> Self {
        Self::new(ExitCause::OutOfDisk, format!("was killed for disk (limit {limit}); raise --{role}-disk"))
    }

    /// Whether it was killed at one of its own limits.
    pub fn passed_a_limit(&self) -> bool {
        matches!(self.cause, ExitCause::OutOfMemory | ExitCause::OutOfDisk)
    }

    pub fn is_success(&self) -> bool {
        self.cause == ExitCause::Exited && self.code == Some(0)
    }

    /// The status as a shell shows it: the code, or 128 plus the signal.
    pub fn shell_code(&self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| signal.saturating_add(128)))
    }
}
