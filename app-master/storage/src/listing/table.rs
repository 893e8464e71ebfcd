//! The files of a table, which may lie in `key=value` folders.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::{Choose, committing, descend, is_chosen};
use super::pattern::find;
use super::{InputFile, Result, input_file};
use crate::commit::INCOMPLETE;
use crate::file_system::Entry;
use crate::location::Location;
use crate::partition_folder::PartitionFolder;

/// A file of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableFile {
    pub input: InputFile,
    /// How many `key=value` folders lie between it and the folder that was named.
    pub depth: usize,
}

impl TableFile {
    /// Every `key=value` folder of its path.
    pub fn partitions(&self) -> Vec<PartitionFolder> {
        self.input.location.path().parent().map(PartitionFolder::along).unwrap_or_default()
    }

    pub fn partitions_below_input(&self) -> Vec<PartitionFolder> {
        let mut all = self.partitions();
        all.split_off(all.len() - self.depth)
    }
}

/// Like [`list_files`](super::list_files), but it goes down into `key=value` folders. Those that are not chosen are not
/// even listed.
pub fn list_table(input: &Path, choose: Choose) -> Result<Vec<TableFile>> {
    let (mut files, mut roots) = (Vec::new(), BTreeSet::new());
    for (location, entry) in find(input, choose)? {
        let is_folder = matches!(entry, Entry::Folder);
        let folder = if is_folder { location.clone() } else { location.parent() };
        let steps = folder.path().ancestors().map(|step| is_chosen(&folder.join(step), choose));
        if !steps.collect::<Result<Vec<_>>>()?.contains(&false) {
            roots.extend(root_of_partition(&folder));
            let is_partition = |name: &OsStr| PartitionFolder::parse(name).is_some();
            let found =
                if is_folder { descend(location, choose, &is_partition)? } else { vec![((location, entry), 0)] };
            for ((location, entry), depth) in found {
                files.push(TableFile { input: input_file(location, entry)?, depth });
            }
        }
    }
    // The right to read a partition need not include that to look at its table.
    match roots.iter().find(|root| root.join(INCOMPLETE).entry().is_ok()) {
        Some(root) => Err(committing(root)),
        None => Ok(files),
    }
}

/// The table that a `key=value` folder belongs to, where its commits leave their marks.
fn root_of_partition(folder: &Location) -> Option<Location> {
    let root = folder.path().ancestors().find(|step| step.file_name().and_then(PartitionFolder::parse).is_none())?;
    (root != folder.path()).then(|| folder.join(root))
}
