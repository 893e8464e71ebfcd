//! The names of a job's files, while they are staged and once they are published.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::STAGING;
use crate::file_system::StagedFile;
use crate::location::Location;
use crate::partition_folder::PartitionFolder;

/// All that a writer knows of its job's output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub folder: Location,
    pub(super) job: String,
    /// What follows the number in a part's name.
    pub(super) suffix: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartName {
    /// The path of its `key=value` folders, or nothing.
    pub folder: String,
    pub partition: usize,
    /// Set if several tasks share the partition.
    pub share: Option<usize>,
    /// No other attempt of the job has it.
    pub attempt: u64,
    /// Counts the attempt's files.
    pub serial: usize,
}

/// What a writer returns for each of its files.
#[derive(Clone, Serialize, Deserialize)]
pub struct StagedPart {
    pub name: PartName,
    pub receipt: Bytes,
}

impl Destination {
    pub fn part(&self, name: &PartName) -> Location {
        let share = name.share.map(|share| format!("-{share:05}")).unwrap_or_default();
        self.folder.join(&name.folder).join(format!("part-{:05}{share}{}", name.partition, self.suffix))
    }

    pub fn stage(&self, name: &PartName) -> io::Result<Box<dyn StagedFile>> {
        self.folder.file_system()?.stage(&self.staged(name), self.part(name).path())
    }

    pub(super) fn staging(&self) -> PathBuf {
        self.folder.path().join(STAGING).join(&self.job)
    }

    pub(super) fn staged(&self, name: &PartName) -> PathBuf {
        self.staging().join(format!("attempt-{}-{}", name.attempt, name.serial))
    }

    /// Whether a path below the folder is one that this job gives to parts.
    pub(super) fn could_name(&self, path: &str) -> bool {
        let mut steps = path.rsplit('/');
        let numbers = steps.next().and_then(|name| name.strip_prefix("part-")?.strip_suffix(&self.suffix));
        numbers.is_some_and(|numbers| numbers.split('-').all(|number| number.parse::<u64>().is_ok()))
            && steps.all(|folder| PartitionFolder::parse(folder.as_ref()).is_some())
    }
}
