//! Keeps a growing file's unwritten pages few. They count against a container's limit, and unlike the rest of the
//! page cache they cannot be reclaimed at once.

use std::fs::File;
use std::io;
use std::ops::Range;

/// Follows one file that is written from start to end. At most two windows of it are ever waiting for the disk.
#[derive(Clone)]
pub struct WriteBehind {
    window: u64,
    /// The bytes that are on their way to the disk.
    in_flight: Range<u64>,
    forgets: bool,
}

impl WriteBehind {
    pub fn new(window: usize) -> Self {
        Self { window: window as u64, in_flight: 0..0, forgets: false }
    }

    /// For a job's output, which must reach the disk anyway and which the executor will not read. Its pages are given
    /// up once they are written, or they would push out shuffle files that need never touch the disk.
    pub fn of_output() -> Self {
        Self { forgets: true, ..Self::new(4 << 20) }
    }

    pub fn grown_to(&mut self, file: &File, len: u64) -> io::Result<()> {
        if len - self.in_flight.end < self.window {
            return Ok(());
        }
        let fresh = self.in_flight.end..len;
        let older = std::mem::replace(&mut self.in_flight, fresh.clone());
        write_out(file, older, fresh, self.forgets)
    }
}

/// Starts on the fresh bytes and waits only for the older ones, so that the disk works while the task does.
#[cfg(target_os = "linux")]
fn write_out(file: &File, older: Range<u64>, fresh: Range<u64>, forget: bool) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let steps = [(fresh, libc::SYNC_FILE_RANGE_WRITE), (older.clone(), libc::SYNC_FILE_RANGE_WAIT_BEFORE)];
    for (range, step) in steps.into_iter().filter(|(range, _)| !range.is_empty()) {
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        if unsafe { libc::sync_file_range(file.as_raw_fd(), range.start as _, (range.end - range.start) as _, step) }
            < 0
        {
            return Err(io::Error::last_os_error());
        }
    }
    if forget && !older.is_empty() {
        // SAFETY: as above. It is only advice, so its result does not matter.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, older.end as _, libc::POSIX_FADV_DONTNEED) };
    }
    Ok(())
}

/// Only Linux has cgroups.
#[cfg(not(target_os = "linux"))]
fn write_out(_: &File, _: Range<u64>, _: Range<u64>, _: bool) -> io::Result<()> {
    Ok(())
}
