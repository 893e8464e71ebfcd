//! The node's artifact cache. An artifact crosses the network once, however many containers want it.
//!
//! The cache has no rights of its own: it shows the manager each caller's token, and serves only what that may read.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use stokehold_folders::{ArtifactFolder, DataFolder};
use stokehold_protocol::{Client, Digest, Memory};
use tokio::task::spawn_blocking;
use tokio_util::io::ReaderStream;

use crate::http::{Bearer, Failure};

const MAX_AGE: Duration = Duration::from_secs(7 * 86_400);
const MAX_SIZE: Memory = Memory(4 << 30);

struct Cache {
    manager: Client,
    folder: ArtifactFolder,
    /// The manager's own artifacts, if it is on this machine.
    nearby: Option<PathBuf>,
    downloads: Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>,
    /// Each file's time of change when it was last known to be intact.
    vouched: Mutex<HashMap<Digest, SystemTime>>,
}

pub fn folder(data: &DataFolder) -> PathBuf {
    data.path().join("artifacts")
}

pub fn router(manager: &Client, data: &DataFolder, nearby: Option<PathBuf>) -> std::io::Result<Router> {
    let (folder, (downloads, vouched)) = (ArtifactFolder::open(&folder(data))?, Default::default());
    let cache = Arc::new(Cache { manager: manager.clone(), folder, nearby, downloads, vouched });
    let router = Router::new().route("/api/v1/artifacts/{id}", get(serve)).route("/healthz", get(async || "ok\n"));
    Ok(router.with_state(cache))
}

async fn serve(
    State(cache): State<Arc<Cache>>,
    Path(id): Path<Digest>,
    Bearer(token, pass): Bearer,
) -> Result<Body, Failure> {
    let manager = cache.manager.with_token(&token);
    manager.check_artifact(id).await?;
    pass.grant();
    {
        let turn = cache.download_turn(id);
        let _only_one = turn.lock().await;
        if !cache.has_intact(id).await? {
            cache.download(&manager, id).await?;
        }
        cache.folder.touch(id);
        let changed = cache.folder.path(id).metadata()?.modified()?;
        cache.vouched.lock().unwrap_or_else(PoisonError::into_inner).insert(id, changed);
    }
    let file = tokio::fs::File::open(cache.folder.path(id)).await?;
    Ok(Body::from_stream(ReaderStream::with_capacity(file, 1 << 20)))
}

impl Cache {
    fn download_turn(&self, id: Digest) -> Arc<tokio::sync::Mutex<()>> {
        let mut downloads = self.downloads.lock().unwrap_or_else(PoisonError::into_inner);
        downloads.retain(|_, turn| turn.strong_count() > 0);
        let turn = downloads.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        downloads.insert(id, Arc::downgrade(&turn));
        turn
    }

    /// Programs run from the cached file itself, so one may have written to it. Then it is hashed again.
    async fn has_intact(&self, id: Digest) -> std::io::Result<bool> {
        let vouched = self.vouched.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
        let Ok(file) = self.folder.path(id).metadata() else { return Ok(vouched.is_none() && self.link(id)) };
        let folder = self.folder.clone();
        if vouched == Some(file.modified()?) || spawn_blocking(move || folder.is_intact(id)).await?.unwrap_or(false) {
            return Ok(true);
        }
        tracing::warn!(artifact = %id, "a cached artifact was altered, and is fetched again");
        std::fs::remove_file(self.folder.path(id)).map(|()| false)
    }

    /// The manager has hashed and synced its file, so a second name for it needs neither.
    fn link(&self, id: Digest) -> bool {
        let link = |folder: &PathBuf| std::fs::hard_link(folder.join(id.hex()), self.folder.path(id));
        self.nearby.as_ref().is_some_and(|folder| link(folder).is_ok())
    }

    async fn download(&self, manager: &Client, id: Digest) -> Result<(), Failure> {
        let (mut response, mut incoming) = (manager.download(id).await?, self.folder.receive()?);
        while let Some(piece) = response.next_piece().await? {
            incoming.write(&piece).await?;
        }
        let received = incoming.finish().await?;
        if received.artifact.id != id {
            let message = format!("the manager's copy of {id} is damaged: it hashes to {}", received.artifact.id);
            return Err(Failure(StatusCode::FAILED_DEPENDENCY, message));
        }
        let artifact = self.folder.keep(received).await?;
        tracing::info!(artifact = %id, size = artifact.size, "cached an artifact");
        let folder = self.folder.clone();
        if let Ok(Err(error)) = spawn_blocking(move || folder.trim(MAX_AGE, MAX_SIZE, &HashSet::new())).await {
            tracing::warn!("cannot trim the artifact cache: {error}");
        }
        Ok(())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self(StatusCode::FAILED_DEPENDENCY, format!("the agent cannot use its artifact cache: {error}"))
    }
}
