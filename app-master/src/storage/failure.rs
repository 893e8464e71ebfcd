//! Turns what went wrong with a file into an action's error or a task's failure.

use std::path::Path;
use std::{fmt, io};

use stokehold_protocol::ContainerEnv;
use stokehold_scheduler::{Error, Result, TaskFailure};
use stokehold_storage::{InputFile, Location, Unreadable, list_files};

pub(super) fn list(input: &Path) -> Result<Vec<InputFile>> {
    list_files(input).map_err(unlisted)
}

pub(super) fn unlisted(Unreadable { path, cause }: Unreadable) -> Error {
    Error::input(&path, cause)
}

pub(super) fn unreadable(file: &Location, cause: impl fmt::Display) -> Error {
    Error::input(&file.name(), cause)
}

pub(super) fn unwritable(file: &Location, cause: impl fmt::Display) -> Error {
    Error::output(&file.name(), cause)
}

pub(super) fn read_failure(file: &Location, cause: io::Error) -> Box<TaskFailure> {
    if cause.kind() == io::ErrorKind::NotFound && file.is_local() {
        let advice = format!("the driver saw it, so it was removed, or {} does not share it", this_node());
        return TaskFailure::Error(unreadable(file, format_args!("{cause}; {advice}")).to_string()).into();
    }
    task_failure(cause.kind(), unreadable(file, cause))
}

pub(super) fn write_failure(file: &Location, cause: io::Error) -> Box<TaskFailure> {
    if cause.kind() == io::ErrorKind::NotFound {
        let advice = format!("the output folder was removed or taken over, or {} does not share it", this_node());
        return TaskFailure::Error(unwritable(file, format_args!("{cause}; {advice}")).to_string()).into();
    }
    task_failure(cause.kind(), unwritable(file, cause))
}

fn this_node() -> String {
    let node = ContainerEnv::current().ok().flatten().map(|env| format!(", {},", env.node));
    format!("this executor's node{}", node.unwrap_or_default())
}

fn task_failure(kind: io::ErrorKind, error: Error) -> Box<TaskFailure> {
    Box::new(match kind {
        io::ErrorKind::InvalidData => TaskFailure::Fatal(error.to_string()),
        _ => TaskFailure::Error(error.to_string()),
    })
}
