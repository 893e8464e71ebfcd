//! Keeps the store within bounds, by removing finished applications, oldest first, unused artifacts, and old
//! audit entries and usage.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use stokehold_manager_core::Time;
use stokehold_protocol::{AppId, Span, Spec};
use tokio::sync::watch;

use crate::config::{Config, Settings};
use crate::control::{Control, Query, now};
use crate::store::Store;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How many applications go in one transaction, for which the control loop may have to wait.
const BATCH: usize = 200;

/// Sweeps now, whenever the settings change, and at least once a minute.
pub async fn run(control: Control, store: Store, mut settings: watch::Receiver<Settings>) -> ! {
    let mut sizes = HashMap::new();
    loop {
        let config = settings.borrow_and_update().config.clone();
        if let Err(error) = sweep(&control, &store, &config, &mut sizes).await {
            tracing::error!("cannot remove what is past its retention: {error:#}");
        }
        let pause = config.retention.age.0.clamp(Duration::from_secs(1), LONGEST_PAUSE);
        drop(tokio::time::timeout(pause, settings.changed()).await);
    }
}

/// `sizes` remembers the folders of finished applications, which no longer change.
async fn sweep(
    control: &Control,
    store: &Store,
    config: &Config,
    sizes: &mut HashMap<AppId, u64>,
) -> anyhow::Result<()> {
    let limits = &config.retention;
    // Listed before the store is read, so that a folder of which the store knows nothing can only be a leftover.
    let folders = store.logs.call(|logs| logs.applications()).await?;
    // And these before the finished ones, so that one that ends in between is not missed by both.
    let apps = control.ask(Query::Unfinished).await?;
    let schedules = control.ask(Query::Definitions).await?;
    let specs = apps.iter().map(|(.., submission)| &submission.spec).chain([&config.connect.spec]);
    let in_use: HashSet<_> =
        specs.chain(schedules.iter().map(|(_, it)| &it.request.spec)).flat_map(Spec::artifacts).collect();
    let unfinished: HashSet<_> = apps.iter().map(|(id, ..)| *id).collect();
    let finished = store.records.call(|records| records.finished()).await?;
    let untold: HashMap<_, _> = store.records.call(|records| records.owed_deliveries()).await?.into_iter().collect();
    let size_of = |id| store.logs.call(move |logs| logs.size(id));

    let mut taken = 0;
    for id in &unfinished {
        taken += size_of(*id).await?;
    }
    let (mut kept, mut expired) = (HashMap::new(), Vec::new());
    for (id, ended_at) in finished {
        let size = match sizes.get(&id) {
            Some(size) => *size,
            None => size_of(id).await?,
        };
        taken += size;
        // One that has just ended may still be being read by whoever waited for it.
        let (age, is_surplus) = (now().since(ended_at), kept.len() >= limits.applications || taken > limits.logs.0);
        if !untold.contains_key(&id) && (age > limits.age.0 || is_surplus && age > LONGEST_PAUSE) {
            expired.push(id);
        } else {
            kept.insert(id, size);
        }
    }
    for batch in expired.chunks(BATCH).map(<[_]>::to_vec) {
        store.records.call(move |records| records.remove(&batch)).await?;
    }
    for id in folders.into_iter().filter(|id| !kept.contains_key(id) && !unfinished.contains(id)) {
        store.logs.call(move |logs| logs.remove(id)).await?;
    }
    *sizes = kept;

    let ago = |span: Span| Time(now().0.saturating_sub(span.0.as_millis().try_into().unwrap_or(u64::MAX)));
    let (audit, usage) = (ago(limits.audit), ago(limits.usage).day());
    store.records.call(move |records| records.trim_audit(audit).and(records.trim_usage(usage))).await?;

    let (age, size) = (limits.age.0, limits.artifacts);
    Ok(store.artifacts.call(move |artifacts| artifacts.trim(age, size, &in_use)).await?)
}
