//! What a folder holds, directly or at any depth.

use std::ffi::{OsStr, OsString};

use super::{Found, Result};
use crate::commit::{INCOMPLETE, STAGING, SUCCESS};
use crate::file_system::Entry;
use crate::location::{Location, Unreadable, is_hidden};
use crate::parallel::map_in_parallel;
use crate::partition_folder::PartitionFolder;

/// Ends the descent through a link that leads to its own parent.
const MAX_DEPTH: usize = 32;

/// Says whether a partition is wanted, or why that cannot be told.
pub type Choose<'a> = &'a (dyn Fn(&PartitionFolder) -> std::result::Result<bool, String> + Sync);

pub(super) fn is_chosen(folder: &Location, choose: Choose) -> Result<bool> {
    let partition = folder.path().file_name().and_then(PartitionFolder::parse);
    partition.map_or(Ok(true), |partition| choose(&partition).map_err(|cause| folder.unreadable(cause)))
}

/// What is visible below `root`, with its depth and in order of path. It takes the place of each folder that `enters`
/// names, or nothing does if that is not chosen.
pub(super) fn descend(root: Location, choose: Choose, enters: &dyn Fn(&OsStr) -> bool) -> Result<Vec<(Found, usize)>> {
    let (mut found, mut level) = (Vec::new(), vec![root]);
    for depth in 0..MAX_DEPTH {
        let folders = std::mem::take(&mut level);
        for (folder, inside) in folders.iter().zip(map_in_parallel(&folders, children)?) {
            for (name, entry) in inside {
                let location = folder.join(&name);
                if matches!(entry, Entry::Folder) && enters(&name) {
                    level.extend(is_chosen(&location, choose)?.then_some(location));
                } else if !is_hidden(&name) {
                    found.push(((location, entry), depth));
                }
            }
        }
        if level.is_empty() {
            found.sort_by(|a, b| a.0.0.path().cmp(b.0.0.path()));
            return Ok(found);
        }
    }
    Err(level[0].unreadable(format_args!("it is more than {MAX_DEPTH} folders deep, as if a link led to its parent")))
}

/// In order of name.
pub(super) fn children(folder: &Location) -> Result<Vec<(OsString, Entry)>> {
    let listing = folder.file_system().and_then(|files| files.list(folder.path()));
    let mut children = listing.map_err(|error| folder.unreadable(error))?;
    let has = |marker: &str| children.iter().any(|(name, _)| name == marker);
    if has(INCOMPLETE) {
        return Err(committing(folder));
    }
    if has(STAGING) && !has(SUCCESS) && children.iter().all(|(name, _)| is_hidden(name)) {
        let cause = format!("a job is writing its first output there, or ended before it had, as {STAGING} shows");
        return Err(folder.unreadable(cause));
    }
    children.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(children)
}

pub(super) fn committing(folder: &Location) -> Unreadable {
    folder.unreadable(format_args!("a job is committing its output there, or died doing so, as {INCOMPLETE} shows"))
}
