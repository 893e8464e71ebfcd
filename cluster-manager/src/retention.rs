//! Keeps the data folder within bounds, by removing finished applications, oldest first, and unused artifacts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use stokehold_protocol::{AppId, Memory, Span};
use tokio::task::spawn_blocking;

use crate::Services;
use crate::control::State;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How many applications go in one turn of the control loop.
const BATCH: usize = 200;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Retention {
    /// How long a finished application is kept, and an artifact after its last use.
    pub age: Span,
    /// How many finished applications are kept.
    pub applications: usize,
    /// How much all logs and histories may take.
    pub logs: Memory,
    /// How much all artifacts may take.
    pub artifacts: Memory,
}

impl Default for Retention {
    fn default() -> Self {
        let (age, logs, artifacts) = (Duration::from_secs(30 * 86_400), Memory(8 << 30), Memory(8 << 30));
        Self { age: Span(age), applications: 10_000, logs, artifacts }
    }
}

/// Sweeps now, whenever the settings change, and at least once a minute.
pub async fn run(services: Arc<Services>) -> ! {
    let (mut settings, mut sizes) = (services.settings.subscribe(), HashMap::new());
    loop {
        let limits = services.config().retention.clone();
        if let Err(error) = sweep(&services, &limits, &mut sizes).await {
            tracing::error!("cannot remove what is past its retention: {error:#}");
        }
        let pause = limits.age.0.clamp(Duration::from_secs(1), LONGEST_PAUSE);
        drop(tokio::time::timeout(pause, settings.changed()).await);
    }
}

/// `sizes` remembers the folders of finished applications, which no longer change.
async fn sweep(services: &Arc<Services>, limits: &Retention, sizes: &mut HashMap<AppId, u64>) -> anyhow::Result<()> {
    // Listed before the store is read, so that a folder of which the store knows nothing can only be a leftover.
    let folders = services.logs.applications().await?;
    let look = |state: &State| {
        let in_use: HashSet<_> = state.cluster.apps().flat_map(|app| app.spec().artifacts()).collect();
        let unfinished: HashSet<_> = state.cluster.apps().map(|app| app.id).collect();
        state.store.finished().map(|finished| (finished, unfinished, in_use, state.now))
    };
    let (finished, unfinished, in_use, now) = services.control.read(look).await??;

    let mut taken = 0;
    for id in &unfinished {
        taken += services.logs.size(*id).await?;
    }
    let (mut kept, mut expired) = (HashMap::new(), Vec::new());
    for (id, ended_at) in finished {
        let size = match sizes.get(&id) {
            Some(size) => *size,
            None => services.logs.size(id).await?,
        };
        taken += size;
        // One that has just ended may still be being read by whoever waited for it.
        let (age, is_surplus) = (now.since(ended_at), kept.len() >= limits.applications || taken > limits.logs.0);
        if age > limits.age.0 || is_surplus && age > LONGEST_PAUSE {
            expired.push(id);
        } else {
            kept.insert(id, size);
        }
    }
    for batch in expired.chunks(BATCH).map(<[_]>::to_vec) {
        services.control.change(move |state| state.store.remove(&batch)).await??;
    }
    for id in folders.into_iter().filter(|id| !kept.contains_key(id) && !unfinished.contains(id)) {
        services.logs.remove(id).await?;
    }
    *sizes = kept;

    let (artifacts, age, size) = (services.artifacts.clone(), limits.age.0, limits.artifacts);
    Ok(spawn_blocking(move || artifacts.trim(age, size, &in_use)).await??)
}
