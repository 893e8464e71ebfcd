//! Noticing that files have changed. They are polled, because Kubernetes and editors replace a file rather than write
//! to it.

use std::path::PathBuf;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct WatchedFiles {
    paths: Vec<PathBuf>,
    /// What they held when they were last reported.
    known: Vec<Option<Vec<u8>>>,
}

impl WatchedFiles {
    /// Call it before reading the files for the first time, so that no change is missed.
    pub fn new(paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        let watched = Self { paths: paths.into_iter().map(Into::into).collect(), known: Vec::new() };
        Self { known: watched.read(), ..watched }
    }

    fn read(&self) -> Vec<Option<Vec<u8>>> {
        self.paths.iter().map(|path| std::fs::read(path).ok()).collect()
    }

    /// Returns once they have changed and then stood still, since they are not written at one instant.
    pub async fn changed(&mut self) {
        let mut seen = self.known.clone();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let before = std::mem::replace(&mut seen, self.read());
            if seen == before && seen != self.known {
                return self.known = seen;
            }
        }
    }
}
