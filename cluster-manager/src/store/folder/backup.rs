//! A copy of the data folder of a manager that runs, as a tar archive.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::logs::{entries, if_found};
use super::sqlite::{self, Sqlite};
use super::{ARTIFACTS, LOGS, RECORDS, TOKEN};
use crate::store::{Backups, StoreResult, records};

pub struct Folders {
    pub data: PathBuf,
    /// Where the copy of the records waits until it is written.
    pub scratch: PathBuf,
}

impl Backups for Folders {
    fn write(&self, out: &mut dyn Write) -> StoreResult<()> {
        let (mut archive, copy) = (Archive::new(out), tempfile::tempdir_in(&self.scratch)?);
        sqlite::copy(&sqlite::open(&self.data.join(RECORDS))?, &copy.path().join(RECORDS))?;
        records::mark_as_backup(&Sqlite(&sqlite::open(&copy.path().join(RECORDS))?))?;
        archive.add(copy.path(), Path::new(RECORDS))?;
        for name in [TOKEN, LOGS, ARTIFACTS] {
            archive.add(&self.data, Path::new(name))?;
        }
        Ok(archive.finish()?)
    }
}

pub struct Archive<'a>(tar::Builder<&'a mut dyn Write>);

impl<'a> Archive<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self(tar::Builder::new(out))
    }

    /// Adds a file or a folder of `root`, unless retention has removed it meanwhile.
    pub fn add(&mut self, root: &Path, name: &Path) -> io::Result<()> {
        let Some(file) = if_found(File::open(root.join(name)))? else { return Ok(()) };
        if file.metadata()?.is_file() {
            return self.add_file(name, file);
        }
        let entries = entries(&root.join(name))?;
        let mut whole = entries.iter().filter(|entry| entry.file_name() != "partial");
        whole.try_for_each(|entry| self.add(root, &name.join(entry.file_name())))
    }

    /// A log grows while this runs, and is taken as long as it is now.
    pub fn add_file(&mut self, name: &Path, file: File) -> io::Result<()> {
        let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
        header.set_metadata(&metadata);
        header.set_mode(0o600);
        self.0.append_data(&mut header, name, file.take(metadata.len()))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.finish()
    }
}
