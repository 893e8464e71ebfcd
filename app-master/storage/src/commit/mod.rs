//! Publishing a job's files all together or not at all.
//!
//! Every task attempt stages a file of its own under `_temporary/JOB`, and returns it as its result. The scheduler
//! accepts one result per partition, and only those attempts' files are published, by the driver, after the whole job
//! has succeeded. So a late or repeated attempt has no way to publish anything.
//!
//! Publishing takes many steps. [`INCOMPLETE`] marks the folder meanwhile, and a step that fails undoes the others.

#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stokehold_protocol::ContainerId;

use crate::file_system::{CLAIM, Entry, FileSystem, StagedFile, if_found};
use crate::location::Location;
use crate::parallel::map_in_parallel;

pub const STAGING: &str = "_temporary";
pub const SUCCESS: &str = "_SUCCESS";
pub const INCOMPLETE: &str = "_INCOMPLETE";
/// Starts the id of a job that made its folder, and so owns all that is in it.
const FIRST: &str = "first";
/// Takes the place of a claim, so that the staging folder still exists where folders are only prefixes.
const OUSTED: &str = "ousted";

/// All that a writer knows of its job's output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub folder: Location,
    job: String,
    /// What follows the number in a part's name.
    suffix: String,
}

/// What a writer returns. No other attempt of the job has its number.
#[derive(Clone, Serialize, Deserialize)]
pub struct StagedPart {
    pub attempt: u64,
    pub receipt: Bytes,
}

impl Destination {
    pub fn part(&self, partition: usize) -> Location {
        self.folder.join(format!("part-{partition:05}{}", self.suffix))
    }

    pub fn stage(&self, partition: usize, attempt: u64) -> io::Result<Box<dyn StagedFile>> {
        self.folder.file_system()?.stage(&self.staged(attempt), self.part(partition).path())
    }

    fn staging(&self) -> PathBuf {
        self.folder.path().join(STAGING).join(&self.job)
    }

    fn staged(&self, attempt: u64) -> PathBuf {
        self.staging().join(format!("attempt-{attempt}"))
    }
}

/// One job's hold on an output folder. Dropping it before the commit leaves the folder as it was found.
pub struct OutputCommitter {
    files: Arc<dyn FileSystem>,
    pub destination: Destination,
    /// The folder was there before.
    replaces: bool,
    committed: bool,
}

impl OutputCommitter {
    /// `driver` is this process's container, if it has one.
    pub fn begin(
        files: Arc<dyn FileSystem>,
        folder: Location,
        extension: &str,
        overwrite: bool,
        driver: Option<ContainerId>,
    ) -> io::Result<Self> {
        let exists = || io::Error::other("it already exists; remove it, choose another, or ask to overwrite it");
        if folder.path().parent().is_none() {
            return Err(io::Error::other("it is the root; name a folder inside it"));
        }
        if let Some(driver) = driver.filter(|driver| driver.attempt > 1) {
            clear_earlier_attempt(&*files, folder.path(), driver)?;
        }
        let replaces = match if_found(files.entry(folder.path()))? {
            None => false,
            Some(_) if !overwrite => return Err(exists()),
            Some(Entry::Folder) => true,
            Some(_) => return Err(io::Error::other("it is a file, and only a folder can be overwritten")),
        };
        if !replaces {
            let created = files.create_folder(folder.path());
            created.map_err(|error| if error.kind() == io::ErrorKind::AlreadyExists { exists() } else { error })?;
        }
        let job = driver.map(|driver| format!("{driver}-")).unwrap_or_default()
            + if replaces { "" } else { FIRST }
            + &unique_id()?;
        // Old parts that cannot be moved aside must not be written over, or a failed commit would lose them.
        let suffix = if replaces && !files.can_rename() { format!("-{job}{extension}") } else { extension.to_owned() };
        let this = Self { files, destination: Destination { folder, job, suffix }, replaces, committed: false };

        // Claiming before looking means that of two jobs which start together, at least one sees the other.
        let staging = this.destination.staging();
        this.files.create_folder(&staging)?;
        this.files.touch(&staging.join(CLAIM))?;
        for rival in this.names_in(&this.path(STAGING))?.iter().filter(|name| **name != *this.destination.job) {
            if !overwrite {
                return Err(exists());
            }
            this.files.discard(&this.path(STAGING).join(rival))?;
        }
        Ok(this)
    }

    /// `winners` has the accepted attempt of each partition, in order.
    pub fn commit(mut self, winners: &[StagedPart]) -> io::Result<()> {
        let ousted = || io::Error::other("it was removed, or another job has begun to overwrite it");
        if !self.holds_claim()? {
            return Err(ousted());
        }
        let mut old = if self.replaces { self.names_in(self.destination.folder.path())? } else { Vec::new() };
        let markers: Vec<_> =
            old.extract_if(.., |name| name == SUCCESS || name == INCOMPLETE || name == STAGING).collect();
        let (moved, left) = if self.files.can_rename() { (old, Vec::new()) } else { (Vec::new(), old) };

        let mut published = 0;
        let outcome = self.retire(&moved).and_then(|()| {
            published = winners.len();
            self.publish(winners)?;
            if left.is_empty() { self.seal() } else { Ok(()) }
        });
        if let Err(error) = outcome {
            // Whatever has the names of its parts may be the other job's by now.
            if self.holds_claim().is_ok_and(|holds| !holds) {
                return Err(ousted());
            }
            return Err(match self.undo(published, &markers) {
                Ok(()) => error,
                Err(next) => {
                    // The staging folder stays, as after a kill.
                    self.committed = true;
                    io::Error::other(format!("{error}; undoing the commit failed too, so it is mixed: {next}"))
                }
            });
        }
        self.committed = true;
        // Only now, because it tells a later attempt whose unsealed parts these are.
        self.discard_staging();
        if !moved.is_empty() {
            self.warn(self.files.remove_all(&self.aside()));
        }
        if left.is_empty() {
            return Ok(());
        }
        let replaced = map_in_parallel(&left, |name| self.files.remove_all(&self.path(name))).and_then(|_| self.seal());
        replaced.map_err(|error| io::Error::other(format!("all new parts are there, but old ones may be too: {error}")))
    }

    fn holds_claim(&self) -> io::Result<bool> {
        Ok(if_found(self.files.entry(&self.destination.staging().join(CLAIM)))?.is_some())
    }

    fn retire(&self, old: &[OsString]) -> io::Result<()> {
        self.files.touch(&self.path(INCOMPLETE))?;
        self.files.remove_all(&self.path(SUCCESS))?;
        if !old.is_empty() {
            self.files.create_folder(&self.aside())?;
        }
        old.iter().try_for_each(|name| self.files.rename(&self.path(name), &self.aside().join(name)))
    }

    fn publish(&self, winners: &[StagedPart]) -> io::Result<()> {
        let (files, to) = (&self.files, &self.destination);
        map_in_parallel(&Vec::from_iter(winners.iter().enumerate()), |&(partition, part)| {
            files.publish(&to.staged(part.attempt), to.part(partition).path(), &part.receipt)
        })
        .map(drop)
    }

    /// In this order, so that the folder never has neither marker.
    fn seal(&self) -> io::Result<()> {
        self.files.touch(&self.path(SUCCESS))?;
        self.files.remove_all(&self.path(INCOMPLETE))
    }

    /// A request that failed may have taken effect, so this assumes nothing about how far the commit got.
    fn undo(&self, published: usize, markers: &[OsString]) -> io::Result<()> {
        let had = |marker: &str| markers.iter().any(|name| name == marker);
        // Not on a full disk, where removing the parts is what makes room.
        _ = self.files.touch(&self.path(INCOMPLETE));
        self.files.remove_all(&self.path(SUCCESS))?;
        let parts = Vec::from_iter((0..published).map(|partition| self.destination.part(partition)));
        map_in_parallel(&parts, |part| self.files.remove_all(part.path()))?;
        for name in self.names_in(&self.aside())? {
            self.files.rename(&self.aside().join(&name), &self.path(&name))?;
        }
        _ = self.files.remove_if_empty(&self.aside());
        if had(SUCCESS) {
            self.files.touch(&self.path(SUCCESS))?;
        }
        if had(INCOMPLETE) { Ok(()) } else { self.files.remove_all(&self.path(INCOMPLETE)) }
    }

    fn discard_staging(&self) {
        if !self.files.can_rename() && self.holds_claim().unwrap_or(false) {
            let Destination { folder, suffix, .. } = &self.destination;
            let is_own = |name: &str| {
                let number = name.strip_prefix("part-").and_then(|name| name.strip_suffix(suffix));
                number.is_some_and(|number| number.parse::<u64>().is_ok())
            };
            self.warn(self.files.abandon_unpublished(folder.path(), &is_own));
        }
        self.warn(self.files.discard(&self.destination.staging()));
        _ = self.files.remove_if_empty(&self.path(STAGING));
    }

    /// Where the old contents wait until the new ones are all in place.
    fn aside(&self) -> PathBuf {
        self.path(format!("_replaced-{}", self.destination.job))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.destination.folder.path().join(name)
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        Ok(if_found(self.files.list(folder))?.into_iter().flatten().map(|(name, _)| name).collect())
    }

    fn warn(&self, cleanup: io::Result<()>) {
        if let Err(error) = cleanup {
            tracing::warn!(folder = %self.destination.folder.name().display(), %error, "cannot remove leftover files");
        }
    }
}

impl Drop for OutputCommitter {
    fn drop(&mut self) {
        if !self.committed {
            self.discard_staging();
            if !self.replaces {
                _ = self.files.remove_if_empty(self.destination.folder.path());
            }
        }
    }
}

/// Removes a folder that holds nothing but what an earlier driver of the same application had staged, or had begun to
/// publish.
fn clear_earlier_attempt(files: &dyn FileSystem, folder: &Path, driver: ContainerId) -> io::Result<()> {
    let staging = folder.join(STAGING);
    let (Ok(contents), Ok(jobs)) = (files.list(folder), files.list(&staging)) else { return Ok(()) };
    let has = |marker: &str| contents.iter().any(|(name, _)| name == marker);
    let is_sealed = has(SUCCESS) && !has(INCOMPLETE);
    let owns_all = |job: &OsString| {
        let Some((owner, id)) = job.to_str().and_then(|job| job.rsplit_once('-')) else { return false };
        owner.parse::<ContainerId>().is_ok_and(|owner| owner.app == driver.app && owner.attempt < driver.attempt)
            && (contents.len() == 1 || id.starts_with(FIRST) && !is_sealed)
    };
    if !jobs.is_empty() && jobs.iter().all(|(job, _)| owns_all(job)) {
        // The claims go first, in case that driver still lives. The other markers go last, in case this one dies too.
        for (job, _) in &jobs {
            files.touch(&staging.join(job).join(OUSTED))?;
            files.remove_all(&staging.join(job).join(CLAIM))?;
        }
        files.remove_all(&folder.join(SUCCESS))?;
        let parts = contents.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"part-"));
        map_in_parallel(&Vec::from_iter(parts), |(name, _)| files.remove_all(&folder.join(name)))?;
        files.remove_all(&folder.join(INCOMPLETE))?;
        jobs.iter().try_for_each(|(job, _)| files.discard(&staging.join(job)))?;
        _ = files.remove_if_empty(&staging);
        _ = files.remove_if_empty(folder);
    }
    Ok(())
}

pub fn unique_id() -> io::Result<String> {
    Ok(format!("{:016x}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?))
}
