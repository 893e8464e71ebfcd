//! Objects in Kubernetes that declare applications and schedules.
//!
//! Each object has a task that looks at it, does what is due and writes its status. The task keeps nothing between two
//! looks: what has run is found in the store, by keys that are made from the object's uid. So a manager can be stopped
//! at any point. There are no finalizers. What has lost its object is cancelled when a listing shows that.

mod application;
mod conditions;
mod definitions;
mod object;
mod runs;
mod schedule;
mod spark;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{OptionFuture, join_all};
use kube::api::DynamicObject;
use kube::runtime::watcher::Config;
use stokehold_manager_core::{Declaration, Edit};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

pub use definitions::definitions;
use object::{Kind, Object, Outcome, Watched};

use crate::api::Services;
use crate::audit::SETTINGS_FILE;
use crate::control::{Command, ControlResult, Query, Topic};
use crate::kubernetes::{self, BATCH, Change, Declared, changes, key};
use crate::signals::Listener;

const RETRY: Duration = Duration::from_secs(2);
const LOOKS_AT_ONCE: usize = 16;

/// Returns soon if the settings have no controller.
pub async fn run(services: &Arc<Services>, declared: &watch::Sender<Declared>) -> anyhow::Result<()> {
    let config = services.config();
    let settings = config.kubernetes.as_ref().and_then(|it| it.controller.as_ref());
    let is_watched = |namespace: &str| settings.is_some_and(|it| it.watched().any(|watched| watched == namespace));
    while let Err(error) = remove_unwatched(services, is_watched).await {
        tracing::warn!("cannot remove the schedules of namespaces that are no longer watched, still trying: {error}");
        tokio::time::sleep(RETRY).await;
    }
    let Some(settings) = settings else { return Ok(()) };
    let (own, operators) =
        ([Kind::Application, Kind::Schedule], [Kind::SparkApplication, Kind::ScheduledSparkApplication]);
    let (mut all, turns) = (Vec::new(), Arc::new(Semaphore::new(LOOKS_AT_ONCE)));
    for namespace in settings.watched() {
        let client = kubernetes::client(Some(namespace))?;
        for kind in own.into_iter().chain(operators.into_iter().filter(|_| settings.spark_operator)) {
            let watched = Watched { services: services.clone(), client: client.clone(), kind, turns: turns.clone() };
            all.push(follow(watched.into(), declared));
        }
    }
    join_all(all).await;
    Ok(())
}

/// Only its object can change or delete a declared schedule, so one whose object cannot be seen must not stay.
async fn remove_unwatched(services: &Services, is_watched: impl Fn(&str) -> bool) -> ControlResult<()> {
    for (name, definition) in services.control.ask(Query::Definitions).await? {
        if definition.object.as_ref().is_some_and(|object| !is_watched(&object.namespace)) {
            services.control.change(Command::EditSchedule(name, Edit::Remove(false), SETTINGS_FILE.to_owned())).await?;
        }
    }
    Ok(())
}

async fn follow(watched: Arc<Watched>, declared: &watch::Sender<Declared>) {
    let mut batches = changes(watched.api(watched.kind), Config::default()).ready_chunks(BATCH);
    let mut tasks = HashMap::<String, (watch::Sender<DynamicObject>, AbortOnDropHandle<()>)>::new();
    let (mut is_listed, mut has_complained) = (false, false);
    while let Some(batch) = batches.next().await {
        let (mut gone, mut is_sweep_due) = (Vec::new(), false);
        for change in batch {
            match change {
                Change::Exists(object) if object.metadata.deletion_timestamp.is_none() => {
                    match tasks.get(&key(&object)) {
                        Some((latest, _)) => drop(latest.send_replace(object)),
                        None => {
                            let (uid, (latest, versions)) = (key(&object), watch::channel(object));
                            declared.send_modify(|all| {
                                all.get_mut(watched.namespace()).into_iter().for_each(|all| _ = all.insert(uid.clone()))
                            });
                            tasks.insert(
                                uid,
                                (latest, AbortOnDropHandle::new(tokio::spawn(tend(watched.clone(), versions)))),
                            );
                        }
                    }
                }
                Change::Exists(object) | Change::Deleted(object) => gone.extend(tasks.remove(&key(&object))),
                Change::Listed(keys) => {
                    gone.extend(tasks.extract_if(|uid, _| !keys.contains(uid)).map(|(_, task)| task));
                    (is_listed, is_sweep_due) = (true, true);
                }
                Change::Forbidden if !std::mem::replace(&mut has_complained, true) => {
                    tracing::error!(
                        "the manager may not list and watch {:?}s in {}",
                        watched.kind,
                        watched.namespace()
                    );
                }
                Change::Forbidden => {}
            }
        }
        is_sweep_due |= is_listed && !gone.is_empty();
        // Whatever they have submitted is then ahead of the sweep.
        for (_, task) in gone {
            task.abort();
            drop(task.await);
        }
        if is_sweep_due {
            let living: HashSet<_> = tasks.keys().cloned().collect();
            while let Err(error) = sweep(&watched, &living).await {
                tracing::warn!("cannot cancel what deleted objects had declared, still trying: {error}");
                tokio::time::sleep(RETRY).await;
            }
            if watched.kind == Kind::SparkApplication {
                declared.send_modify(|all| drop(all.insert(watched.namespace().to_owned(), living)));
            }
        }
    }
}

/// Cancels the applications, and removes the schedules, whose objects are no more.
async fn sweep(watched: &Watched, living: &HashSet<String>) -> ControlResult<()> {
    let control = &watched.services.control;
    let is_orphan = |object: &Option<Declaration>| {
        object.as_ref().is_some_and(|it| {
            it.kind == watched.kind.name() && it.namespace == watched.namespace() && !living.contains(&it.uid)
        })
    };
    let (apps, schedules) = tokio::try_join!(control.ask(Query::Unfinished), control.ask(Query::Definitions))?;
    let cancels = apps
        .iter()
        .filter(|(.., it)| is_orphan(&it.origin.object))
        .map(|(id, ..)| Command::Cancel(*id, watched.owner()));
    let removals = schedules.iter().filter(|(_, it)| is_orphan(&it.object));
    let commands = cancels
        .chain(removals.map(|(name, _)| Command::EditSchedule(name.clone(), Edit::Remove(true), watched.owner())));
    join_all(commands.map(|command| control.change(command)).collect::<Vec<_>>()).await.into_iter().collect()
}

/// Looks at an object whenever it changes, or what it stands for does.
async fn tend(watched: Arc<Watched>, mut versions: watch::Receiver<DynamicObject>) {
    let mut cautioned = None;
    loop {
        let turn = watched.turns.acquire().await;
        let object = Object { watched: &watched, found: versions.borrow_and_update().clone() };
        let (mut listener, again_in) = match look(&object, &mut cautioned).await {
            Ok(next) => next,
            Err(error) => {
                tracing::warn!(
                    "cannot tend the {:?} {}/{}, still trying: {error:#}",
                    watched.kind,
                    watched.namespace(),
                    object.name()
                );
                (None, Some(RETRY))
            }
        };
        drop((object, turn));
        tokio::select! {
            Ok(()) = versions.changed() => {}
            Some(()) = OptionFuture::from(listener.as_mut().map(Listener::changed)) => {}
            () = tokio::time::sleep(again_in.unwrap_or(Duration::MAX)) => {}
        }
    }
}

/// `cautioned` is the generation of the object that has last had its caution.
async fn look(
    object: &Object<'_>,
    cautioned: &mut Option<i64>,
) -> anyhow::Result<(Option<Listener<Topic>>, Option<Duration>)> {
    let Outcome { status, news, caution, listener, again_in } = match object.watched.kind {
        Kind::Application => application::look(object).await?,
        Kind::Schedule => schedule::look(object).await?,
        Kind::SparkApplication => spark::look(object).await?,
        Kind::ScheduledSparkApplication => spark::scheduled::look(object).await?,
    };
    if let Some(status) = status
        && object.set_status(status).await?
        && let Some(news) = news
    {
        object.announce(news).await;
    }
    let generation = object.found.metadata.generation;
    if let Some(caution) = caution.filter(|_| *cautioned != generation) {
        *cautioned = generation;
        object.announce(caution).await;
    }
    Ok((listener, again_in))
}
