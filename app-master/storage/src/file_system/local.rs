//! The files of this machine, read on the task's own thread.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use bytes::Bytes;

use super::{Entry, FileSystem, StagedFile, Version, changed, if_found};
use crate::write_behind::WriteBehind;

pub(super) struct Local;

impl FileSystem for Local {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let metadata = fs::metadata(path)?;
        Ok(match metadata.file_type() {
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_file() => Entry::File(version(path, &metadata)),
            _ => Entry::Other("it is not a regular file".into()),
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        // A broken link matters only if it is to be read.
        let entry = |path: &Path| self.entry(path).unwrap_or_else(|error| Entry::Other(error.to_string()));
        fs::read_dir(folder)?.map(|item| item.map(|item| (item.file_name(), entry(&item.path())))).collect()
    }

    fn read(&self, file: &Path, listed: &Version, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
        let mut file = File::open(file)?;
        let now = file.metadata()?;
        let (stamp, ends) = listed.tag.split_once(' ').unwrap_or_default();
        // It may have grown, and each node may have a copy of its own, so neither time nor inode tells by itself.
        let was_edited =
            now.len() == listed.len && stamp.starts_with(&format!("{}/", now.ino())) && stamp != stamp_of(&now);
        if now.len() < listed.len || was_edited || ends_of(&file, listed.len)? != ends {
            return Err(changed());
        }
        file.seek(SeekFrom::Start(range.start))?;
        let buffer = (range.end - range.start).clamp(4 << 10, 128 << 10) as usize;
        Ok(Box::new(BufReader::with_capacity(buffer, Exactly(file.take(listed.len - range.start)))))
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::create_dir(folder)
    }

    fn touch(&self, file: &Path) -> io::Result<()> {
        let folder = File::open(file.parent().unwrap_or(file))?;
        folder.sync_all()?;
        File::create(file)?;
        folder.sync_all()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn stage(&self, staged: &Path, _: &Path) -> io::Result<Box<dyn StagedFile>> {
        Ok(Box::new(Staged { file: File::create_new(staged)?, len: 0, write_behind: WriteBehind::of_output() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_all(&self, path: &Path) -> io::Result<()> {
        let Some(metadata) = if_found(fs::symlink_metadata(path))? else { return Ok(()) };
        if !metadata.is_dir() {
            return fs::remove_file(path);
        }
        // An attempt that has not yet noticed its kill may add a file meanwhile. Each does so once, so a few passes
        // win.
        let mut passes = std::iter::repeat_with(|| fs::remove_dir_all(path)).take(16);
        let settled =
            |pass: &io::Result<()>| !matches!(pass, Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty);
        passes.find(settled).unwrap_or_else(|| Err(io::ErrorKind::DirectoryNotEmpty.into()))
    }

    fn remove_if_empty(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }
}

fn version(path: &Path, metadata: &Metadata) -> Version {
    // A file that cannot be read matters only if it is to be read.
    let ends = File::open(path).and_then(|file| ends_of(&file, metadata.len())).unwrap_or_default();
    Version { len: metadata.len(), tag: format!("{} {ends}", stamp_of(metadata)) }
}

fn stamp_of(metadata: &Metadata) -> String {
    format!("{}/{}.{}", metadata.ino(), metadata.mtime(), metadata.mtime_nsec())
}

/// A hash of the first and the last 4 KiB of the first `len` bytes.
fn ends_of(file: &File, len: u64) -> io::Result<String> {
    let size = len.min(4 << 10);
    let mut ends = vec![0; 2 * size as usize];
    let (head, tail) = ends.split_at_mut(size as usize);
    file.read_exact_at(head, 0).and_then(|()| file.read_exact_at(tail, len - size))?;
    Ok(twox_hash::XxHash3_64::oneshot(&ends).to_string())
}

/// Fails if the file is cut short while it is being read.
struct Exactly(io::Take<File>);

impl Read for Exactly {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(changed()),
            read => Ok(read),
        }
    }
}

/// Goes to the disk while it is written, so that little is left to wait for at its end.
struct Staged {
    file: File,
    len: u64,
    write_behind: WriteBehind,
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.len += written as u64;
        self.write_behind.grown_to(&self.file, self.len).map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl StagedFile for Staged {
    fn finish(self: Box<Self>) -> io::Result<Bytes> {
        self.file.sync_data().map(|()| Bytes::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_file_may_grow_but_not_shrink_or_be_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (path, other) = (folder.path().join("file"), folder.path().join("other"));
        fs::write(&path, "ab").unwrap();
        let listed = version(&path, &path.metadata().unwrap());
        let open = || Local.read(&path, &listed, 0..2);

        fs::write(&path, "abc").unwrap();
        assert_eq!(io::read_to_string(open().unwrap()).unwrap(), "ab");
        let opened_before = open().unwrap();
        fs::write(&path, "a").unwrap();
        assert!(io::read_to_string(opened_before).is_err() && open().is_err());

        fs::write(&path, "xyz").unwrap();
        assert!(open().is_err());
        for (replacement, is_a_copy) in [("ab", true), ("xy", false), ("xyz", false)] {
            fs::write(&other, replacement).unwrap();
            fs::rename(&other, &path).unwrap();
            assert_eq!(open().is_ok(), is_a_copy, "{replacement}");
        }
    }
}
