//! The kept files, in one folder and within one limit. Each is named `app.attempt.shuffle.file`.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stokehold_protocol::{AppId, KeptRange, KeptShuffle, Memory};
use tempfile::{NamedTempFile, TempPath};

/// The least that a file counts for, so that the limit also bounds their number.
const DISK_BLOCK: u64 = 4096;
const PIECE: u64 = 256 << 10;

pub struct Files {
    folder: PathBuf,
    limit: Memory,
    used: Arc<AtomicU64>,
    shuffles: Mutex<BTreeMap<KeptShuffle, BTreeMap<u64, Share>>>,
}

/// One file's share of the limit.
struct Share {
    size: u64,
    used: Arc<AtomicU64>,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.fetch_sub(self.size.max(DISK_BLOCK), Ordering::Relaxed);
    }
}

/// A file that is not kept, yet or any more. Dropping it deletes it.
pub struct Loose(TempPath, Share);

fn parse(name: &str) -> Option<(KeptShuffle, u64)> {
    let [app, attempt, shuffle, file] = name.split('.').collect::<Vec<_>>()[..] else { return None };
    let shuffle =
        KeptShuffle { app: app.parse().ok()?, attempt: attempt.parse().ok()?, shuffle: shuffle.parse().ok()? };
    Some((shuffle, file.parse().ok()?))
}

impl Files {
    pub fn open(folder: PathBuf, limit: Memory) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let files = Self { folder, limit, used: Arc::default(), shuffles: Mutex::default() };
        for entry in fs::read_dir(&files.folder)? {
            let entry = entry?;
            match (entry.file_name().to_str().and_then(parse), files.reserve(entry.metadata()?.len())) {
                (Some((shuffle, file)), Ok(room)) => {
                    _ = files.shuffles().entry(shuffle).or_default().insert(file, room)
                }
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(files)
    }

    fn shuffles(&self) -> MutexGuard<'_, BTreeMap<KeptShuffle, BTreeMap<u64, Share>>> {
        self.shuffles.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, KeptShuffle { app, attempt, shuffle }: KeptShuffle, file: u64) -> PathBuf {
        self.folder.join(format!("{app}.{attempt}.{shuffle}.{file}"))
    }

    fn reserve(&self, size: u64) -> io::Result<Share> {
        let add = |used: u64| used.checked_add(size.max(DISK_BLOCK)).filter(|&total| total <= self.limit.0);
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add) {
            Ok(_) => Ok(Share { size, used: Arc::clone(&self.used) }),
            Err(_) => Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                format!("{size} more bytes would pass the agent's --shuffle-limit ({})", self.limit),
            )),
        }
    }

    pub fn applications(&self) -> Vec<AppId> {
        let mut apps: Vec<_> = self.shuffles().keys().map(|shuffle| shuffle.app).collect();
        apps.dedup();
        apps
    }

    pub fn receive(&self, size: u64) -> io::Result<(Loose, File)> {
        let room = self.reserve(size)?;
        let (file, path) = NamedTempFile::new_in(&self.folder)?.into_parts();
        Ok((Loose(path, room), file))
    }

    pub fn keep(&self, shuffle: KeptShuffle, file: u64, Loose(path, room): Loose) -> io::Result<()> {
        let mut shuffles = self.shuffles();
        path.persist(self.path(shuffle, file))?;
        shuffles.entry(shuffle).or_default().insert(file, room);
        Ok(())
    }

    pub fn take(&self, unwanted: impl Fn(KeptShuffle) -> bool) -> Vec<Loose> {
        let mut shuffles = self.shuffles();
        let files = shuffles.extract_if(.., |&shuffle, _| unwanted(shuffle));
        let files = files.flat_map(|(shuffle, files)| files.into_iter().map(move |(file, room)| (shuffle, file, room)));
        files
            .filter_map(|(shuffle, file, room)| {
                Some(Loose(TempPath::try_from_path(self.path(shuffle, file)).ok()?, room))
            })
            .collect()
    }

    /// Checks every range before any is read.
    pub fn read(&self, shuffle: KeptShuffle, ranges: &[KeptRange]) -> io::Result<Reading> {
        let shuffles = self.shuffles();
        let locate = |&KeptRange { file, start, length }| {
            let missing = || io::Error::new(io::ErrorKind::NotFound, format!("it has no file {file}"));
            let size = shuffles.get(&shuffle).and_then(|files| files.get(&file)).ok_or_else(missing)?.size;
            let start = if start < 0 { size.checked_add_signed(start) } else { Some(start.unsigned_abs()) };
            match start.and_then(|start| Some(start..start.checked_add(length)?)) {
                Some(range) if range.end <= size => Ok((self.path(shuffle, file), range)),
                _ => Err(io::Error::new(io::ErrorKind::InvalidInput, format!("a range lies outside file {file}"))),
            }
        };
        ranges.iter().map(locate).collect::<Result<_, _>>().map(Reading)
    }
}

/// The ranges that are still to be sent.
pub struct Reading(VecDeque<(PathBuf, Range<u64>)>);

impl Reading {
    pub fn next_piece(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut piece = Vec::new();
        while (piece.len() as u64) < PIECE
            && let Some((path, range)) = self.0.front_mut()
        {
            let (at, length) = (piece.len(), (range.end - range.start).min(PIECE));
            piece.resize(at + length as usize, 0);
            File::open(path)?.read_exact_at(&mut piece[at..], range.start)?;
            range.start += length;
            self.0.pop_front_if(|(_, range)| range.is_empty());
        }
        Ok(Some(piece).filter(|piece| !piece.is_empty()))
    }
}
