//! The one loop that owns the state machine and the store.
//!
//! Each turn applies every waiting event, schedules once and commits once. Only then does it launch, answer and
//! serve reads, so nothing that anybody has seen can be lost in a crash.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use stokehold_protocol::{AppId, ContainerId};
use tokio::sync::oneshot;

use crate::cluster::{Action, App, Cluster, Effects, Rules, Time};
use crate::launcher::Launcher;
use crate::signals::{Listener, Signals};
use crate::store::{Store, StoreError};
use crate::telemetry::Telemetry;

/// The most requests in one turn, so that a flood cannot hold back a commit.
const BATCH: usize = 1024;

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

type Answer = Box<dyn FnOnce(&State) + Send>;
/// Changes the state, and returns what to do once that is stored.
type Request = Box<dyn FnOnce(&mut State) -> Answer + Send>;

/// A handle on the loop.
#[derive(Clone)]
pub struct Control {
    requests: mpsc::Sender<Request>,
    signals: Signals<Topic>,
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
        let mut turns = Loop {
            state: State { cluster, store, now, telemetry: Telemetry::default() },
            launcher,
            signals: signals.clone(),
        };
        // The launcher must know what should be running before any agent asks it.
        turns.turn(Vec::new())?;
        turns.state.store.take_into_use()?;
        let (done, running) = oneshot::channel();
        std::thread::Builder::new().name("control".into()).spawn(move || done.send(turns.run(&inbox, &clock, tick)))?;
        Ok((Self { requests, signals }, Running(running)))
    }

    /// Applies an event, and returns when its effects are stored.
    pub async fn change<T: Send + 'static>(
        &self,
        event: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        let request = move |state: &mut State| -> Answer {
            let value = event(state);
            Box::new(move |_| drop(reply.send(value)))
        };
        self.requests.send(Box::new(request)).map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }

    /// Applies an event, after those told before it, without waiting.
    pub fn tell(&self, event: impl FnOnce(&mut State) + Send + 'static) {
        drop(self.requests.send(Box::new(|state| {
            event(state);
            Box::new(|_| ())
        })));
    }

    /// Looks at the state as it is stored.
    pub async fn read<T: Send + 'static>(&self, look: impl FnOnce(&State) -> T + Send + 'static) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        let request = move |_: &mut State| -> Answer { Box::new(move |state| drop(reply.send(look(state)))) };
        self.requests.send(Box::new(request)).map_err(|_| Stopped)?;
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
}

impl Loop {
    /// Wakes at least once a `tick`, so that a longer gap can only be a pause of the manager itself.
    fn run(&mut self, inbox: &mpsc::Receiver<Request>, clock: &Clock, tick: Duration) -> anyhow::Result<()> {
        loop {
            let wait = self.state.cluster.next_deadline().map_or(tick, |due| due.since(clock.now()).min(tick));
            let first = match inbox.recv_timeout(wait) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            let now = clock.now();
            if now.since(self.state.now) > tick * 2 {
                self.state.cluster.grant_full_expiry(now);
            }
            self.state.now = now;
            self.turn(first.into_iter().chain(inbox.try_iter()).take(BATCH).collect())?;
        }
    }

    fn turn(&mut self, requests: Vec<Request>) -> anyhow::Result<()> {
        let answers: Vec<Answer> = requests.into_iter().map(|request| request(&mut self.state)).collect();
        let State { cluster, store, now, telemetry } = &mut self.state;
        let started = Instant::now();
        let effects = cluster.advance(*now);
        let deciding = started.elapsed();
        // Memory is now ahead of the disk. If that cannot be mended, the only safe course is a restart from the disk.
        store.save(cluster, &effects).context("cannot write to the store")?;
        telemetry.observe(cluster, &effects, deciding, started.elapsed() - deciding, *now);
        self.carry_out(effects);
        answers.into_iter().for_each(|answer| answer(&self.state));
        Ok(())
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
