//! The one loop that owns the state machine and the store.
//!
//! Each turn applies every waiting event, schedules once and commits once. Only then does it launch, answer and
//! serve reads, so nothing that anybody has seen can be lost in a crash. Reads get a slice of each turn, so they never
//! hold up a heartbeat or a time-out.
//!
//! If a commit fails for want of space, the loop stands still until that commit succeeds, and only serves reads of what
//! was stored before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use stokehold_protocol::{AppId, ContainerId};
use tokio::sync::{oneshot, watch};

use crate::cluster::{Action, App, Cluster, Effects, Rules, Time};
use crate::launcher::Launcher;
use crate::signals::{Listener, Signals};
use crate::store::{Store, StoreError};
use crate::telemetry::Telemetry;

/// The most requests in one turn, so that a flood cannot hold back a commit.
const BATCH: usize = 1024;
/// How long one turn goes on starting reads. A read that may take longer is made in several parts.
pub const READ_SLICE: Duration = Duration::from_millis(10);

/// Something whose changes can be waited for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    App(AppId),
    Container(ContainerId),
}

/// What a request sees.
pub struct State {
    pub cluster: Cluster,
    pub store: Store,
    pub now: Time,
    pub telemetry: Telemetry,
}

impl State {
    /// Looks at an application, whether it is in memory or has ended.
    pub fn with_app<T>(&self, id: AppId, look: impl FnOnce(&App) -> T) -> Result<Option<T>, StoreError> {
        match self.cluster.app(id) {
            Some(app) => Ok(Some(look(app))),
            None => Ok(self.store.app(id)?.as_ref().map(look)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the manager is stopping")]
pub struct Stopped;

/// Why an event was not applied.
#[derive(Debug, thiserror::Error)]
pub enum Unchanged {
    #[error(transparent)]
    Stopped(#[from] Stopped),
    #[error("the manager cannot write to its store ({0}); it goes on by itself once its disk has space")]
    Unwritable(String),
}

type Answer = Box<dyn FnOnce(&State) + Send>;
/// Changes the state, and returns what to do once that is stored.
type Change = Box<dyn FnOnce(&mut State) -> Answer + Send>;

enum Request {
    Change(Change),
    Read(Answer),
}

/// A handle on the loop.
#[derive(Clone)]
pub struct Control {
    requests: mpsc::Sender<Request>,
    signals: Signals<Topic>,
    /// Why the store cannot be written, while that is so.
    trouble: watch::Receiver<Option<String>>,
}

/// The loop's thread.
pub struct Running(oneshot::Receiver<anyhow::Result<()>>);

impl Running {
    pub async fn failure(self) -> anyhow::Error {
        self.0.await.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!("the control loop stopped"))
    }
}

impl Control {
    pub fn start(store: Store, rules: Rules, launcher: Arc<dyn Launcher>) -> anyhow::Result<(Self, Running)> {
        let clock = Clock::start();
        let now = clock.now();
        let tick = (rules.heartbeat / 4).min(Duration::from_secs(1));
        let mut cluster = Cluster::restore(rules, store.snapshot().context("cannot read the store")?, now);
        if store.is_backup()? {
            cluster.abandon_all(now);
        }
        let (requests, inbox) = mpsc::channel();
        let signals = Signals::default();
        let (trouble, troubles) = watch::channel(None);
        let mut turns = Loop {
            state: State { cluster, store, now, telemetry: Telemetry::default() },
            launcher,
            signals: signals.clone(),
            inbox,
            changes: VecDeque::new(),
            reads: VecDeque::new(),
            trouble,
            clock,
            tick,
        };
        // The launcher must know what should be running before any agent asks it.
        turns.turn()?;
        turns.state.store.take_into_use()?;
        let (done, running) = oneshot::channel();
        std::thread::Builder::new().name("control".into()).spawn(move || done.send(turns.run()))?;
        Ok((Self { requests, signals, trouble: troubles }, Running(running)))
    }

    /// Applies an event, and returns when its effects are stored.
    pub async fn change<T: Send + 'static>(
        &self,
        event: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Unchanged> {
        let trouble = self.trouble.borrow().clone();
        match trouble {
            Some(cause) => Err(Unchanged::Unwritable(cause)),
            None => Ok(self.insist(event).await?),
        }
    }

    /// The same for news that nobody would bring again. It waits while the store cannot be written.
    pub async fn insist<T: Send + 'static>(
        &self,
        event: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        let request = move |state: &mut State| -> Answer {
            let value = event(state);
            Box::new(move |_| drop(reply.send(value)))
        };
        self.requests.send(Request::Change(Box::new(request))).map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }

    /// Applies an event, after those told before it, without waiting.
    pub fn tell(&self, event: impl FnOnce(&mut State) + Send + 'static) {
        drop(self.requests.send(Request::Change(Box::new(|state| {
            event(state);
            Box::new(|_| ())
        }))));
    }

    /// Looks at the state as it is stored.
    pub async fn read<T: Send + 'static>(&self, look: impl FnOnce(&State) -> T + Send + 'static) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Request::Read(Box::new(move |state| drop(reply.send(look(state)))))).map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }

    /// Looks again after each change of `topic`, until the value is `news` or `hold` has passed.
    pub async fn poll<T: Send + 'static>(
        &self,
        topic: Topic,
        hold: Duration,
        look: impl FnOnce(&State) -> T + Clone + Send + 'static,
        news: impl Fn(&T) -> bool,
    ) -> Result<T, Stopped> {
        let mut listener = self.listen(topic);
        let deadline = tokio::time::Instant::now() + hold;
        loop {
            let value = self.read(look.clone()).await?;
            if news(&value) || tokio::time::timeout_at(deadline, listener.changed()).await.is_err() {
                return Ok(value);
            }
        }
    }

    pub fn listen(&self, topic: Topic) -> Listener<Topic> {
        self.signals.listen(topic)
    }
}

/// The wall clock at the start, carried on by the monotonic one.
struct Clock {
    origin: Time,
    started: Instant,
}

impl Clock {
    fn start() -> Self {
        Self { origin: Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), started: Instant::now() }
    }

    fn now(&self) -> Time {
        self.origin + self.started.elapsed()
    }
}

struct Loop {
    state: State,
    launcher: Arc<dyn Launcher>,
    signals: Signals<Topic>,
    inbox: mpsc::Receiver<Request>,
    changes: VecDeque<Change>,
    reads: VecDeque<Answer>,
    trouble: watch::Sender<Option<String>>,
    clock: Clock,
    /// It wakes at least this often, so that a longer gap can only be a pause of the manager itself.
    tick: Duration,
}

impl Loop {
    fn run(&mut self) -> anyhow::Result<()> {
        loop {
            let due = self.state.cluster.next_deadline().map_or(self.tick, |due| due.since(self.clock.now()));
            self.receive(if self.changes.is_empty() { due.min(self.tick) } else { Duration::ZERO })?;
            let now = self.clock.now();
            let gap = now.since(std::mem::replace(&mut self.state.now, now));
            if gap > self.tick * 2 {
                self.state.cluster.allow_for_pause(gap, now);
            }
            self.turn()?;
            self.serve_reads();
        }
    }

    /// Takes all that has come. If there is nothing to read, it waits that long for something.
    fn receive(&mut self, wait: Duration) -> Result<(), Stopped> {
        let first = match self.inbox.recv_timeout(if self.reads.is_empty() { wait } else { Duration::ZERO }) {
            Err(RecvTimeoutError::Disconnected) => return Err(Stopped),
            received => received.ok(),
        };
        for request in first.into_iter().chain(self.inbox.try_iter()) {
            match request {
                Request::Change(change) => self.changes.push_back(change),
                Request::Read(read) => self.reads.push_back(read),
            }
        }
        Ok(())
    }

    fn serve_reads(&mut self) {
        let start = Instant::now();
        while let Some(read) = self.reads.pop_front_if(|_| start.elapsed() < READ_SLICE) {
            read(&self.state);
        }
    }

    fn turn(&mut self) -> anyhow::Result<()> {
        let changes = self.changes.drain(..self.changes.len().min(BATCH));
        let answers: Vec<Answer> = changes.map(|change| change(&mut self.state)).collect();
        let started = Instant::now();
        let effects = self.state.cluster.advance(self.state.now);
        let deciding = started.elapsed();
        self.save(&effects)?;
        let State { cluster, now, telemetry, .. } = &mut self.state;
        telemetry.observe(cluster, &effects, deciding, started.elapsed() - deciding, *now);
        self.carry_out(effects);
        answers.into_iter().for_each(|answer| answer(&self.state));
        Ok(())
    }

    /// Memory is ahead of the disk until this returns. If that cannot be mended, the only safe course is a restart.
    fn save(&mut self, effects: &Effects) -> anyhow::Result<()> {
        let Some(trouble) = self.try_saving(None, effects)? else { return Ok(()) };
        tracing::error!("{}", Unchanged::Unwritable(trouble));
        let snapshot = self.state.store.snapshot().context("cannot read the store")?;
        let stored = self.state.cluster.rolled_back(snapshot, self.state.now);
        let ahead = std::mem::replace(&mut self.state.cluster, stored);
        while self.try_saving(Some(&ahead), effects)?.is_some() {
            let since = Instant::now();
            while let Some(wait) = self.tick.checked_sub(since.elapsed()) {
                self.receive(wait)?;
                self.serve_reads();
            }
        }
        self.state.cluster = ahead;
        tracing::info!("the store can be written again");
        Ok(())
    }

    /// Returns and publishes the trouble, if it is one that may pass. `ahead` stands in for the state's own cluster.
    fn try_saving(&mut self, ahead: Option<&Cluster>, effects: &Effects) -> anyhow::Result<Option<String>> {
        let trouble = match self.state.store.save(ahead.unwrap_or(&self.state.cluster), effects) {
            Ok(()) => None,
            Err(error) if error.may_pass() => Some(error.to_string()),
            Err(error) => return Err(error).context("cannot write to the store"),
        };
        self.trouble.send_replace(trouble.clone());
        Ok(trouble)
    }

    fn carry_out(&mut self, effects: Effects) {
        let cluster = &mut self.state.cluster;
        for action in effects.actions {
            match action {
                Action::Launch(id) => {
                    if let (Some(app), Ok(container)) = (cluster.app(id.app), cluster.live_container(id)) {
                        tracing::debug!(container = %id, node = %container.node, "launching");
                        self.launcher.launch(app, container);
                    }
                }
                Action::Remove(id, node) => self.launcher.remove(id, &node),
                Action::Demand(placeholders) => self.launcher.show_demand(placeholders),
            }
        }
        for (name, node) in effects.nodes.iter().filter_map(|name| Some((name, cluster.node(name)?))) {
            tracing::info!(node = %name, lost = node.record.lost, capacity = %node.record.capacity, "node changed");
        }
        for id in effects.containers {
            self.signals.notify(&Topic::Container(id));
        }
        for id in effects.apps {
            cluster.forget_if_ended(id);
            self.signals.notify(&Topic::App(id));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Nowhere;

    impl Launcher for Nowhere {
        fn launch(&self, _: &App, _: &crate::cluster::Container) {}
        fn remove(&self, _: ContainerId, _: &stokehold_protocol::NodeName) {}
    }

    #[tokio::test]
    async fn slow_reads_do_not_put_off_a_time_out() {
        let folder = tempfile::tempdir().unwrap();
        let rules = Rules { heartbeat: Duration::from_secs(2), ..crate::Config::default().rules().unwrap() };
        let store = Store::open(&folder.path().join("store")).unwrap();
        let (control, _running) = Control::start(store, rules, Arc::new(Nowhere)).unwrap();
        let report = json!({
            "identity": "", "host": "", "agentUrl": "", "platform": stokehold_protocol::Platform::current(),
            "capacity": {"cpu": 1, "memory": "1Gi"}, "limitsEnforced": true, "containers": [], "ended": [], "wait": false,
        });
        let (name, report) = ("node".parse().unwrap(), serde_json::from_value(report).unwrap());
        control.change(move |state| state.cluster.report_node(&name, report, state.now)).await.unwrap().unwrap();
        let slow_read = || {
            control.read(|state| {
                std::thread::sleep(Duration::from_millis(50));
                state.cluster.nodes().all(|(_, node)| node.record.lost)
            })
        };
        for _ in 0..10 {
            if futures_util::future::try_join_all((0..30).map(|_| slow_read())).await.unwrap().contains(&true) {
                return;
            }
        }
        panic!("the silent node was never lost");
    }
}
