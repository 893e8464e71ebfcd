//! Publishing a job's files all together or not at all.
//!
//! Every task attempt stages files of its own under `_temporary/JOB`, and returns them as its result. The scheduler
//! accepts one result per partition, and only those attempts' files are published, by the driver, after the whole job
//! has succeeded. So a late or repeated attempt has no way to publish anything.
//!
//! Publishing takes many steps. [`INCOMPLETE`] marks the folder meanwhile, and a step that fails undoes the others.

mod destination;
mod partitions;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stokehold_protocol::ContainerId;

pub use destination::{Destination, PartName, StagedPart};
pub use partitions::PartitionKey;

use crate::file_system::{CLAIM, Entry, FileSystem, if_found};
use crate::location::Location;
use crate::parallel::map_in_parallel;
use crate::partition_folder::PartitionFolder;

pub const STAGING: &str = "_temporary";
pub const SUCCESS: &str = "_SUCCESS";
pub const INCOMPLETE: &str = "_INCOMPLETE";
/// Starts the id of a job that made its folder, and so owns all that is in it.
const FIRST: &str = "first";
/// Takes the place of a claim, so that the staging folder still exists where folders are only prefixes.
const OUSTED: &str = "ousted";
/// Starts the name of the folder where old contents wait until the new ones are all in place.
const ASIDE: &str = "_replaced-";

/// What a job may replace in a folder that exists.
#[derive(Clone, Debug)]
pub enum Replaces {
    Nothing,
    All,
    /// The `key=value` folders that it writes, in a table with those keys.
    Partitions(Vec<PartitionKey>),
}

/// One job's hold on an output folder. Dropping it before the commit leaves the folder as it was found.
pub struct OutputCommitter {
    files: Arc<dyn FileSystem>,
    pub destination: Destination,
    replaces: Replaces,
    /// The folder was there before.
    existed: bool,
    committed: bool,
}

impl OutputCommitter {
    /// `driver` is this process's container, if it has one.
    pub fn begin(
        files: Arc<dyn FileSystem>,
        folder: Location,
        extension: &str,
        replaces: Replaces,
        driver: Option<ContainerId>,
    ) -> io::Result<Self> {
        let exists = || io::Error::other("it already exists; remove it, choose another, or ask to overwrite it");
        if folder.path().parent().is_none() {
            return Err(io::Error::other("it is the root; name a folder inside it"));
        }
        if let Some(driver) = driver.filter(|driver| driver.attempt > 1) {
            clear_earlier_attempt(&*files, folder.path(), driver)?;
        }
        let overwrite = !matches!(replaces, Replaces::Nothing);
        let existed = match if_found(files.entry(folder.path()))? {
            None => false,
            Some(_) if !overwrite => return Err(exists()),
            Some(Entry::Folder) => true,
            Some(_) => return Err(io::Error::other("it is a file, and only a folder can be overwritten")),
        };
        if !existed {
            let created = files.create_folder(folder.path());
            created.map_err(|error| if error.kind() == io::ErrorKind::AlreadyExists { exists() } else { error })?;
        }
        let job = driver.map(|driver| format!("{driver}-")).unwrap_or_default()
            + if existed { "" } else { FIRST }
            + &unique_id()?;
        // Old parts that cannot be moved aside must not be written over, or a failed commit would lose them.
        let suffix = if existed && !files.can_rename() { format!("-{job}{extension}") } else { extension.to_owned() };
        let this =
            Self { files, destination: Destination { folder, job, suffix }, replaces, existed, committed: false };
        if let Replaces::Partitions(keys) = &this.replaces {
            this.old_partitions(keys, &BTreeSet::new())?;
        }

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

    /// `winners` has the files of the accepted attempts.
    pub fn commit(mut self, winners: &[StagedPart]) -> io::Result<()> {
        let ousted = || io::Error::other("it was removed, or another job has begun to overwrite it");
        if !self.holds_claim()? {
            return Err(ousted());
        }
        let written = BTreeSet::from_iter(winners.iter().map(|part| part.name.folder.as_str()));
        let mut names = if self.existed { self.names_in(&self.path(""))? } else { Vec::new() };
        let markers: Vec<_> =
            names.extract_if(.., |name| name == SUCCESS || name == INCOMPLETE || name == STAGING).collect();
        let has_lists = names.extract_if(.., |name| name.to_string_lossy().starts_with(partitions::LIST)).count() > 0;
        let is_incomplete = markers.iter().any(|name| name == INCOMPLETE);
        let (old, in_part) = match &self.replaces {
            Replaces::Partitions(keys) => (self.old_partitions(keys, &written)?, true),
            _ => (names.into_iter().map(PathBuf::from).collect(), false),
        };
        if in_part && is_incomplete {
            self.check_mends_all(&written)?;
        }
        // Each after its parent.
        let mut folders = BTreeSet::from_iter(written.iter().flat_map(|folder| Path::new(folder).ancestors()));
        folders.remove(Path::new(""));
        let (moved, left) =
            if self.files.can_rename() { (old, Vec::new()) } else { (Vec::new(), self.around(old, &folders)?) };

        // A list that is stale, or that says less than is replaced now, would mislead the next commit.
        if has_lists && !(in_part && is_incomplete) {
            self.remove_lists()?;
        }
        if in_part {
            self.write_list(&written)?;
        }
        let mut published = (&winners[..0], &BTreeSet::new());
        let outcome = self.retire(&moved).and_then(|()| {
            published = (winners, &folders);
            self.publish(winners, &folders)?;
            if left.is_empty() { self.seal() } else { Ok(()) }
        });
        if let Err(error) = outcome {
            // Whatever has the names of its parts may be the other job's by now.
            if self.holds_claim().is_ok_and(|holds| !holds) {
                return Err(ousted());
            }
            return Err(match self.undo(published, &moved, &markers) {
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
        if !left.is_empty() {
            let mixed = |error| format!("all new parts are there, but old ones may be too: {error}");
            let removed = map_in_parallel(&left, |name| self.files.remove_all(&self.path(name)));
            removed.and_then(|_| self.seal()).map_err(|error| io::Error::other(mixed(error)))?;
        }
        if in_part || !moved.is_empty() {
            self.warn(if in_part { self.remove_leftovers() } else { self.files.remove_all(&self.aside()) });
        }
        Ok(())
    }

    /// Replaces each of `old` that new parts go into by what it holds now.
    fn around(&self, mut old: Vec<PathBuf>, folders: &BTreeSet<&Path>) -> io::Result<Vec<PathBuf>> {
        let mut clear = Vec::new();
        while let Some(path) = old.pop() {
            match folders.contains(&*path) {
                true => old.extend(self.names_in(&self.path(&path))?.iter().map(|name| path.join(name))),
                false => clear.push(path),
            }
        }
        Ok(clear)
    }

    fn holds_claim(&self) -> io::Result<bool> {
        Ok(if_found(self.files.entry(&self.destination.staging().join(CLAIM)))?.is_some())
    }

    fn retire(&self, old: &[PathBuf]) -> io::Result<()> {
        self.files.touch(&self.path(INCOMPLETE))?;
        self.files.remove_all(&self.path(SUCCESS))?;
        let parents = BTreeSet::from_iter(old.iter().filter_map(|path| path.parent()));
        parents.iter().try_for_each(|parent| self.ensure_folder(&self.aside().join(parent)))?;
        old.iter().try_for_each(|name| self.files.rename(&self.path(name), &self.aside().join(name)))?;
        parents.iter().try_for_each(|parent| self.files.sync_folder(&self.path(parent)))
    }

    fn ensure_folder(&self, folder: &Path) -> io::Result<()> {
        match self.files.create_folder(&PathBuf::from_iter(folder)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    fn publish(&self, winners: &[StagedPart], folders: &BTreeSet<&Path>) -> io::Result<()> {
        let (files, to, folders) = (&self.files, &self.destination, Vec::from_iter(folders));
        map_in_parallel(&folders, |folder| self.ensure_folder(&self.path(folder)))?;
        map_in_parallel(winners, |StagedPart { name, receipt }| {
            files.publish(&to.staged(name), to.part(name).path(), receipt)
        })?;
        map_in_parallel(&folders, |folder| files.sync_folder(&self.path(folder))).map(drop)
    }

    /// In this order, so that the folder never has neither marker.
    fn seal(&self) -> io::Result<()> {
        self.files.touch(&self.path(SUCCESS))?;
        self.files.remove_all(&self.path(INCOMPLETE))
    }

    /// A request that failed may have taken effect, so this assumes nothing about how far the commit got.
    fn undo(
        &self,
        (parts, folders): (&[StagedPart], &BTreeSet<&Path>),
        moved: &[PathBuf],
        markers: &[OsString],
    ) -> io::Result<()> {
        let had = |marker: &str| markers.iter().any(|name| name == marker);
        // Not on a full disk, where removing the parts is what makes room.
        _ = self.files.touch(&self.path(INCOMPLETE));
        self.files.remove_all(&self.path(SUCCESS))?;
        map_in_parallel(parts, |part| self.files.remove_all(self.destination.part(&part.name).path()))?;
        folders.iter().rev().for_each(|folder| _ = self.files.remove_if_empty(&self.path(folder)));
        for parent in BTreeSet::from_iter(moved.iter().filter_map(|path| path.parent())) {
            for name in self.names_in(&self.aside().join(parent))? {
                self.ensure_folder(&self.path(parent))?;
                self.files.rename(&self.aside().join(parent).join(&name), &self.path(parent).join(&name))?;
            }
        }
        _ = self.files.remove_all(&self.aside());
        if had(SUCCESS) {
            self.files.touch(&self.path(SUCCESS))?;
        }
        if !had(INCOMPLETE) {
            self.files.remove_all(&self.path(INCOMPLETE))?;
        }
        self.files.remove_all(&self.own_list())
    }

    fn discard_staging(&self) {
        if !self.files.can_rename() && self.holds_claim().unwrap_or(false) {
            let to = &self.destination;
            self.warn(self.files.abandon_unpublished(to.folder.path(), &|path| to.could_name(path)));
        }
        self.warn(self.files.discard(&self.destination.staging()));
        _ = self.files.remove_if_empty(&self.path(STAGING));
    }

    fn aside(&self) -> PathBuf {
        self.path(format!("{ASIDE}{}", self.destination.job))
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.destination.folder.join(name).path().to_owned()
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.entries_in(folder)?.into_iter().map(|(name, _)| name).collect())
    }

    fn entries_in(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        Ok(if_found(self.files.list(&PathBuf::from_iter(folder)))?.unwrap_or_default())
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
            if !self.existed {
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
        let is_own = |name: &OsString| {
            let starts = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            starts("part-") || starts(partitions::LIST) || PartitionFolder::parse(name).is_some()
        };
        let parts = contents.iter().filter(|(name, _)| is_own(name));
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
