//! The one loop that owns the state machine, and the handle through which everybody else reaches it.
//!
//! A `command` changes the state, and a `query` looks at it. `turns` is the loop itself. An application that has ended
//! is only in the store, so the handle reads it from there, beside the loop.

mod command;
mod query;
mod turns;

use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use stokehold_manager_core::{App, Cluster, Refusal, Submission, Time};
use stokehold_protocol::{AppId, Application, ContainerId, Instruction, Node, NodeName, Role, Schedule};
use tokio::sync::{oneshot, watch};

use command::Change;
pub use command::Command;
pub use query::{LogSource, Query, is_loopback};
pub use turns::start;

use crate::signals::{Listener, Signals};
use crate::store::{Delivery, Filter, Part, Place, Reach, Records, StoreError};

/// How many applications of a list are asked for at a time, so that other queries get their turn between them.
const LISTED_AT_ONCE: usize = 32;

/// Something whose changes can be waited for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    App(AppId),
    Container(ContainerId),
    Schedule(String),
    /// A schedule has a run that may be submitted.
    ReadyRuns,
    /// An application with a webhook has ended.
    Deliveries,
}

#[derive(Debug, thiserror::Error)]
#[error("the manager is stopping, or no longer leads")]
pub struct Stopped;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Stopped(#[from] Stopped),
    #[error("the manager cannot write to its store ({0}); it goes on by itself once the store's disk has space")]
    Unwritable(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the manager cannot use its store: {0}")]
    Store(#[from] StoreError),
    #[error("there is no application {0}")]
    NoSuchApp(AppId),
    #[error("Idempotency-Key {key:?} was used for {app}, which has another program or spec")]
    KeyUsed { key: String, app: AppId },
}

pub type ControlResult<T> = Result<T, ControlError>;
type Reply<T> = oneshot::Sender<T>;

enum Request {
    Change(Change),
    Query(Query),
}

/// The wall clock at the first call, carried on by the monotonic one.
pub fn now() -> Time {
    static START: LazyLock<(Time, Instant)> =
        LazyLock::new(|| (Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));
    START.0 + START.1.elapsed()
}

/// A handle on the loop.
#[derive(Clone)]
pub struct Control {
    requests: mpsc::Sender<Request>,
    signals: Signals<Topic>,
    /// Why the store cannot be written, while that is so.
    trouble: watch::Receiver<Option<String>>,
    records: Part<Records>,
    /// Shows the applications that have ended, which owe nothing to the present state.
    empty: Arc<Cluster>,
}

impl Control {
    /// Applies a command, and returns when its effects are stored.
    pub async fn change(&self, command: Command) -> ControlResult<()> {
        self.check_writable()?;
        Ok(self.request(|reply| Request::Change(Change::Command(command, reply))).await??)
    }

    /// The same for news that nobody would bring again, and that is never refused. It waits while the store cannot be
    /// written.
    pub async fn insist(&self, command: Command) -> Result<(), Stopped> {
        self.request(|reply| Request::Change(Change::Command(command, reply))).await.map(drop)
    }

    /// Applies a command, after those told before it, without waiting.
    pub fn tell(&self, command: Command) {
        drop(self.requests.send(Request::Change(Change::Command(command, oneshot::channel().0))));
    }

    /// Queues an application, unless it repeats an earlier one, and returns it once it is stored.
    pub async fn submit(&self, submission: Submission) -> ControlResult<Application> {
        self.check_writable()?;
        self.application(self.request(|reply| Request::Change(Change::Submit(submission.into(), reply))).await??).await
    }

    /// Fails if a submission would be refused.
    pub async fn check(&self, submission: &Submission) -> ControlResult<()> {
        self.ask(|reply| Query::Check(submission.clone().into(), reply)).await?.map(drop)
    }

    pub fn check_writable(&self) -> ControlResult<()> {
        self.trouble.borrow().clone().map_or(Ok(()), |cause| Err(ControlError::Unwritable(cause)))
    }

    /// Looks at the state as it is stored.
    pub async fn ask<T>(&self, query: impl FnOnce(Reply<T>) -> Query) -> ControlResult<T> {
        Ok(self.request(|reply| Request::Query(query(reply))).await?)
    }

    pub async fn instruction(&self, id: ContainerId) -> ControlResult<(Role, Instruction)> {
        Ok(self.ask(|reply| Query::Instruction(id, reply)).await??)
    }

    pub async fn nodes(&self, after: Option<NodeName>, count: usize) -> ControlResult<Vec<Node>> {
        self.ask(|reply| Query::Nodes(after, count, reply)).await
    }

    pub async fn application(&self, id: AppId) -> ControlResult<Application> {
        self.about(id, |reply| Query::Application(id, reply), |app| self.empty.show_app(&app, now())).await
    }

    pub async fn submission(&self, id: AppId) -> ControlResult<Arc<Submission>> {
        self.about(id, |reply| Query::Submission(id, reply), |app| app.submission).await
    }

    pub async fn log_source(&self, id: AppId, wanted: Option<ContainerId>) -> ControlResult<LogSource> {
        self.about(id, |reply| Query::LogSource(id, wanted, reply), |app| LogSource::of(&app, wanted)).await
    }

    /// The application that was submitted with an idempotency key.
    pub async fn find(&self, owner: String, key: String) -> ControlResult<Option<(AppId, Arc<Submission>)>> {
        let found = self.records.call(move |records| records.app_with_key(&owner, &key)).await?;
        Ok(found.map(|app| (app.id, app.submission)))
    }

    pub async fn delivery(&self, id: AppId) -> ControlResult<Option<Delivery>> {
        Ok(self.records.call(move |records| records.delivery(id)).await?)
    }

    pub async fn schedule(&self, name: &str) -> ControlResult<Option<Schedule>> {
        self.ask(|reply| Query::Schedule(name.to_owned(), reply)).await
    }

    /// The newest applications that are older than `after`.
    pub async fn search(
        &self,
        reach: Reach,
        filter: Filter,
        after: Option<AppId>,
        limit: u32,
    ) -> ControlResult<Vec<AppId>> {
        Ok(self.records.call(move |records| records.list(&reach, &filter, after, limit)).await?)
    }

    /// Where that page of a search lies.
    pub async fn place(&self, reach: Reach, filter: Filter, after: Option<AppId>, limit: u32) -> ControlResult<Place> {
        Ok(self.records.call(move |records| records.place(&reach, &filter, after, limit)).await?)
    }

    /// The latest applications before this one that have its name and have ended.
    pub async fn earlier_runs(&self, reach: Reach, app: &Application, limit: u32) -> ControlResult<Vec<Application>> {
        let (id, name) = (app.id, app.name.clone());
        let ids = self.records.call(move |records| records.earlier_runs(&reach, id, &name, limit)).await?;
        each(ids, |id| self.application(id)).await
    }

    /// Looks again after each change of `topic`, until the value is `news` or `hold` has passed.
    pub async fn poll<T, F: Future<Output = ControlResult<T>>>(
        &self,
        topic: Topic,
        hold: Duration,
        look: impl Fn() -> F,
        news: impl Fn(&T) -> bool,
    ) -> ControlResult<T> {
        let mut listener = self.listen(topic);
        let deadline = tokio::time::Instant::now() + hold;
        loop {
            let value = look().await?;
            if news(&value) || tokio::time::timeout_at(deadline, listener.changed()).await.is_err() {
                return Ok(value);
            }
        }
    }

    pub fn listen(&self, topic: Topic) -> Listener<Topic> {
        self.signals.listen(topic)
    }

    /// Asks the loop about an application, or if it has ended, gets the same answer `from_store`.
    async fn about<T>(
        &self,
        id: AppId,
        query: impl FnOnce(Reply<Option<T>>) -> Query,
        from_store: impl FnOnce(App) -> T,
    ) -> ControlResult<T> {
        if let Some(answer) = self.ask(query).await? {
            return Ok(answer);
        }
        // One that has not ended was submitted only after the loop had answered.
        let ended = self.records.call(move |records| records.app(id)).await?.filter(|app| app.state().is_final());
        ended.map(from_store).ok_or(ControlError::NoSuchApp(id))
    }

    async fn request<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }
}

/// Looks at each of some applications, in order, and skips any that retention has removed meanwhile.
pub async fn each<T, F: Future<Output = ControlResult<T>>>(
    ids: Vec<AppId>,
    look: impl Fn(AppId) -> F,
) -> ControlResult<Vec<T>> {
    let found = stream::iter(ids).map(look).buffered(LISTED_AT_ONCE);
    found.filter(|found| std::future::ready(!matches!(found, Err(ControlError::NoSuchApp(_))))).try_collect().await
}
