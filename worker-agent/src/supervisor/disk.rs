//! Watching how much disk a container takes. No file system quota is needed, so a fast writer overshoots a little.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use stokehold_protocol::Memory;
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Returns once the container's `folder` takes more than `limit`, and never if that is zero.
pub async fn exceeded(folder: &Path, limit: Memory) {
    while !limit.is_zero() {
        let (folder, start) = (folder.to_owned(), Instant::now());
        if spawn_blocking(move || usage(&folder)).await.is_ok_and(|usage| usage > limit.0) {
            return;
        }
        // However many files there are, looking takes a tenth of a core at most.
        tokio::time::sleep(LOOK_EVERY.max(start.elapsed() * 9)).await;
    }
    std::future::pending().await
}

/// In bytes of disk blocks, with each file counted once.
fn usage(folder: &Path) -> u64 {
    let device = folder.metadata().map(|folder| folder.dev()).ok();
    let named = WalkDir::new(folder)
        .same_file_system(true)
        .into_iter()
        .filter_map(|entry| entry.ok()?.path().symlink_metadata().ok());
    let files = named.chain(nameless()).filter(|file| Some(file.dev()) == device);
    files.map(|file| (file.ino(), file.blocks() * 512)).collect::<HashMap<_, _>>().into_values().sum()
}

/// The files that the program holds open and that have no name any more, such as spill files.
#[cfg(target_os = "linux")]
fn nameless() -> Vec<Metadata> {
    let lists =
        crate::process_tree::descendants().into_iter().flat_map(|it| std::fs::read_dir(format!("/proc/{}/fd", it.pid)));
    let files = lists.flatten().filter_map(|descriptor| descriptor.ok()?.path().metadata().ok());
    files.filter(|file| file.is_file() && file.nlink() == 0).collect()
}

#[cfg(not(target_os = "linux"))]
fn nameless() -> Vec<Metadata> {
    Vec::new()
}
