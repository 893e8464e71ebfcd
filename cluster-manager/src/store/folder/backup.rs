//! A copy of the data folder of a manager that runs, as a tar archive.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::logs::{entries, if_found};
use super::{RECORDS, records};
use crate::store::Backups;

pub struct Folders {
    pub data: PathBuf,
    /// Where the copy of the records waits until it is written.
    pub scratch: PathBuf,
}

impl Backups for Folders {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut archive, copy) = (tar::Builder::new(out), tempfile::tempdir_in(&self.scratch)?);
        records::back_up(&self.data.join(RECORDS), &copy.path().join(RECORDS)).map_err(io::Error::other)?;
        append(&mut archive, copy.path(), Path::new(RECORDS))?;
        for name in ["token", "logs", "artifacts"] {
            append(&mut archive, &self.data, Path::new(name))?;
        }
        archive.finish()
    }
}

/// Logs grow and retention removes while this runs. A file is taken as long as it was when it was opened.
fn append(archive: &mut tar::Builder<impl Write>, root: &Path, name: &Path) -> io::Result<()> {
    let Some(file) = if_found(File::open(root.join(name)))? else { return Ok(()) };
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    if metadata.is_file() {
        header.set_metadata(&metadata);
        header.set_mode(0o600);
        return archive.append_data(&mut header, name, file.take(metadata.len()));
    }
    let entries = entries(&root.join(name))?;
    let mut whole = entries.iter().filter(|entry| entry.file_name() != "partial");
    whole.try_for_each(|entry| append(archive, root, &name.join(entry.file_name())))
}
