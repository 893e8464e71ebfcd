//! Finding, starting and ending the users' Spark Connect servers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use stokehold_manager_core::{Submission, Time};
use stokehold_protocol::{AppId, AppState, Application, Container, Runtime, Span, Spec, spark};

use crate::api::error::{ApiError, ApiResult};
use crate::api::whereabouts::live_driver;
use crate::api::{Services, headroom, submit};
use crate::control::{self, Command, ControlError, ControlResult, Query, Topic, now};
use crate::spark_adapter;
use crate::submission::Submitter;

/// The adapter is the server's program too, under this name.
const PROGRAM: &str = "connect-server.jar";
const MAIN_CLASS: &str = "stokehold.spark.ConnectServer";
/// A client makes several calls at once and swallows the errors of some. They all get one server's failure, rather
/// than each start another.
const FAILURE_STANDS: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A user has one server in each queue.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub owner: String,
    pub queue: String,
}

impl Key {
    fn of(submission: &Submission) -> Option<Self> {
        let queue = submission.spec.queue.as_ref().filter(|_| submission.origin.is_connect_server)?;
        Some(Self { owner: submission.owner.clone(), queue: queue.clone() })
    }
}

/// None of this is stored, so a new leader gives every server a full idle time.
#[derive(Default)]
pub struct Servers(Mutex<HashMap<Key, Arc<Slot>>>);

/// Each call that is under way holds its slot.
struct Slot {
    key: Key,
    /// The latest server. It is locked while one is started, so that calls that come together start only one.
    app: tokio::sync::Mutex<Option<AppId>>,
    last_used: Mutex<Time>,
}

/// A call that is under way.
pub struct Visit(Arc<Slot>);

impl Drop for Visit {
    fn drop(&mut self) {
        *lock(&self.0.last_used) = now();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn slot(slots: &mut HashMap<Key, Arc<Slot>>, key: Key) -> &Arc<Slot> {
    let new = |key: &Key| Slot { key: key.clone(), app: Default::default(), last_used: now().into() }.into();
    slots.entry(key).or_insert_with_key(new)
}

impl Servers {
    pub fn visit(&self, key: Key) -> Visit {
        Visit(slot(&mut lock(&self.0), key).clone())
    }

    /// Those of the `running` servers that have had no call for that long.
    fn idle(&self, running: Vec<(AppId, Key)>, timeout: Duration) -> Vec<AppId> {
        let is_idle = |slot: &Arc<Slot>| Arc::strong_count(slot) == 1 && now().since(*lock(&slot.last_used)) >= timeout;
        let mut slots = lock(&self.0);
        let idle = running.into_iter().filter_map(|(id, key)| is_idle(slot(&mut slots, key)).then_some(id)).collect();
        slots.retain(|_, slot| !is_idle(slot));
        idle
    }
}

fn goes_on(app: &Application) -> bool {
    !app.state.is_final() && app.cancelled_by.is_none()
}

async fn running(services: &Services) -> ControlResult<Vec<(AppId, Key)>> {
    let all = services.control.ask(Query::Unfinished).await?;
    Ok(all.into_iter().filter_map(|(id, _, submission)| Some((id, Key::of(&submission)?))).collect())
}

impl Visit {
    /// The caller's server. If there is none, one is started for `submitter`, if that is given.
    pub async fn server(&self, services: &Services, submitter: Option<&Submitter>) -> ApiResult<Application> {
        let (mut known, control) = (self.0.app.lock().await, &services.control);
        let latest = control::each(known.iter().copied().collect(), |id| control.application(id)).await?.pop();
        if let Some(app) = latest.clone().filter(goes_on) {
            return Ok(app);
        }
        let own = running(services).await?.into_iter().filter(|(_, key)| *key == self.0.key).map(|(id, _)| id);
        let found = control::each(own.collect(), |id| control.application(id)).await?.into_iter().find(goes_on);
        let has_just_failed = |app: &Application| {
            app.state == AppState::Failed && app.ended_at.is_some_and(|end| now().since(end.into()) < FAILURE_STANDS)
        };
        let app = match (found, latest, submitter) {
            (Some(app), ..) => app,
            (None, Some(latest), _) if submitter.is_none() || has_just_failed(&latest) => return Err(ended(&latest)),
            (None, _, Some(submitter)) => start(services, submitter, &self.0.key.queue).await?,
            (None, _, None) => return Err(ApiError::new(StatusCode::GONE, "this session's server has ended")),
        };
        *known = Some(app.id);
        Ok(app)
    }
}

async fn start(services: &Services, submitter: &Submitter, queue: &str) -> ApiResult<Application> {
    headroom::check_store(services)?;
    let config = services.config();
    let mut spec = Spec {
        queue: Some(queue.to_owned()),
        artifact: spark_adapter::store(&spark_adapter::read().await?, &services.artifacts).await?.artifact,
        file_name: Some(PROGRAM.to_owned()),
        runtime: Some(Runtime::Spark),
        main_class: Some(MAIN_CLASS.to_owned()),
        ..config.connect.spec.clone()
    };
    spec.name.get_or_insert_with(|| "Spark Connect".to_owned());
    // Spark would otherwise drop a session after an hour, however long its server is kept.
    let idle = format!("{}s", config.connect.idle_timeout.0.as_secs().max(3600));
    spec.conf.entry("spark.connect.session.manager.defaultSessionTimeout".to_owned()).or_insert(idle);
    if config.kubernetes.is_some() {
        spark::leave_room_for_python(&mut spec.conf);
    }
    let mut submission = submit::prepare(services, submitter, spec, None, None).await?;
    submission.origin.is_connect_server = true;
    Ok(services.control.submit(submission).await?)
}

fn ended(app: &Application) -> ApiError {
    let why = match &app.cancelled_by {
        Some(who) => format!("it was cancelled by {who}"),
        None => app.reason.clone().unwrap_or_else(|| "it was stopped".to_owned()),
    };
    ApiError::new(StatusCode::GONE, format!("the Spark Connect server {} has ended: {why}", app.id))
}

/// Waits until a server listens, and returns it with its driver and its port.
pub async fn listening(services: &Services, mut app: Application) -> ApiResult<(Application, Container, u16)> {
    let (control, id) = (&services.control, app.id);
    loop {
        let config = services.config();
        if !goes_on(&app) {
            return Err(ended(&app));
        } else if let Some((driver, port)) = live_driver(&app).and_then(|it| Some((it.clone(), it.connect_port?))) {
            return Ok((app, driver, port));
        }
        let (since, patience) = match app.started_at {
            None => (app.submitted_at, config.connect.wait_timeout),
            Some(start) => (start, Span(config.start_timeout.0 + config.connect.wait_timeout.0)),
        };
        let Some(left) = patience.0.checked_sub(now().since(since.into())) else {
            let why = app.reason.as_deref().unwrap_or("its log may say why");
            let problem =
                format!("the Spark Connect server {id} has not started within {patience}, and goes on waiting: {why}");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, problem));
        };
        let news = |latest: &Application| latest.version != app.version;
        app = control.poll(Topic::App(id), left.min(config.hold()), || control.application(id), news).await?;
    }
}

pub async fn end_idle_servers(services: &Services) -> ! {
    loop {
        let timeout = services.config().connect.idle_timeout;
        let sweep = async {
            for id in services.gateway.servers.idle(running(services).await?, timeout.0) {
                services.control.change(Command::Cancel(id, format!("the idle timeout of {timeout}"))).await?;
            }
            Ok::<_, ControlError>(())
        };
        if let Err(error) = sweep.await {
            tracing::warn!("cannot end idle Spark Connect servers: {error}");
        }
        tokio::time::sleep((timeout.0 / 4).min(LONGEST_PAUSE)).await;
    }
}
