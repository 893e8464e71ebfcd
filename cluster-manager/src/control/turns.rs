//! The loop's own thread.
//!
//! Each turn applies every waiting command, schedules once and commits once. Only then does it launch, reply and
//! answer queries, so nothing that anybody has seen can be lost in a crash. Queries get a slice of each turn, so they
//! never hold up a heartbeat or a time-out.
//!
//! If a commit fails for want of space, the loop stands still until that commit succeeds, and only answers queries
//! about what was stored before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Context;
use stokehold_manager_core::{Action, Cluster, Effects, Rules, Time};
use stokehold_protocol::AuditEntry;
use tokio::sync::{oneshot, watch};

use super::command::Change;
use super::{Control, ControlError, Query, Request, Stopped, Topic, now};
use crate::launcher::Launcher;
use crate::signals::Signals;
use crate::store::{Part, Records, Trouble};
use crate::telemetry::Telemetry;

/// The most commands in one turn, so that a flood cannot hold back a commit.
const BATCH: usize = 1024;
/// How long one turn goes on starting to answer queries.
const QUERY_SLICE: Duration = Duration::from_millis(10);

/// Starts the loop. The receiver hears of its end, and dropping the receiver ends it. This call blocks.
pub fn start(
    records: Part<Records>,
    rules: Rules,
    launcher: Arc<dyn Launcher>,
    telemetry: Telemetry,
) -> anyhow::Result<(Control, oneshot::Receiver<anyhow::Result<()>>)> {
    let (now, tick) = (now(), (rules.heartbeat / 4).min(Duration::from_secs(1)));
    let empty = Cluster::restore(rules.clone(), Default::default(), now).into();
    let mut cluster = Cluster::restore(rules, records.0.snapshot().context("cannot read the store")?, now);
    if records.0.is_backup()? {
        cluster.abandon_all(now);
    }
    let ((requests, inbox), (signals, trouble, changes, queries)) = (mpsc::channel(), Default::default());
    let (done, running) = oneshot::channel();
    let mut turns = Loop {
        cluster,
        records: records.0.clone(),
        now,
        telemetry,
        launcher,
        signals,
        inbox,
        changes,
        queries,
        trouble,
        tick,
        done,
    };
    // The launcher must know what should be running before any agent asks it.
    turns.turn()?;
    records.0.take_into_use()?;
    let control =
        Control { requests, signals: turns.signals.clone(), trouble: turns.trouble.subscribe(), records, empty };
    std::thread::Builder::new().name("control".into()).spawn(move || {
        let ended = turns.run();
        turns.done.send(ended)
    })?;
    Ok((control, running))
}

struct Loop {
    cluster: Cluster,
    records: Arc<Records>,
    now: Time,
    telemetry: Telemetry,
    launcher: Arc<dyn Launcher>,
    signals: Signals<Topic>,
    inbox: mpsc::Receiver<Request>,
    changes: VecDeque<Change>,
    queries: VecDeque<Query>,
    trouble: watch::Sender<Option<String>>,
    /// It wakes at least this often, so that a longer gap can only be a pause of the manager itself.
    tick: Duration,
    done: oneshot::Sender<anyhow::Result<()>>,
}

impl Loop {
    fn run(&mut self) -> anyhow::Result<()> {
        loop {
            let due = self.cluster.next_deadline().map_or(self.tick, |due| due.since(now()));
            self.receive(if self.changes.is_empty() { due.min(self.tick) } else { Duration::ZERO })?;
            let now = now();
            let gap = now.since(std::mem::replace(&mut self.now, now));
            if gap > self.tick * 2 {
                self.cluster.at(now).allow_for_pause(gap);
            }
            self.turn()?;
            self.answer_queries();
        }
    }

    /// Takes all that has come. If no query waits, it waits that long for something.
    fn receive(&mut self, wait: Duration) -> Result<(), Stopped> {
        let first = match self.inbox.recv_timeout(if self.queries.is_empty() { wait } else { Duration::ZERO }) {
            Err(RecvTimeoutError::Disconnected) => return Err(Stopped),
            _ if self.done.is_closed() => return Err(Stopped),
            received => received.ok(),
        };
        for request in first.into_iter().chain(self.inbox.try_iter()) {
            match request {
                Request::Change(change) => self.changes.push_back(change),
                Request::Query(query) => self.queries.push_back(query),
            }
        }
        Ok(())
    }

    fn answer_queries(&mut self) {
        let start = Instant::now();
        while let Some(query) = self.queries.pop_front_if(|_| start.elapsed() < QUERY_SLICE) {
            query.answer(&self.cluster, &self.records, self.now);
        }
    }

    fn turn(&mut self) -> anyhow::Result<()> {
        let (changes, mut deeds) = (self.changes.drain(..self.changes.len().min(BATCH)), Vec::new());
        let replies: Vec<_> =
            changes.map(|change| change.apply(&mut self.cluster, &self.records, &mut deeds, self.now)).collect();
        let started = Instant::now();
        let effects = self.cluster.advance(self.now);
        let deciding = started.elapsed();
        self.save(&effects, &deeds)?;
        self.telemetry.observe(&self.cluster, &effects, deciding, started.elapsed() - deciding, self.now);
        self.carry_out(effects);
        replies.into_iter().for_each(|send| send());
        Ok(())
    }

    /// Memory is ahead of the disk until this returns. If that cannot be mended, the only safe course is a restart.
    fn save(&mut self, effects: &Effects, deeds: &[AuditEntry]) -> anyhow::Result<()> {
        let Some(trouble) = self.try_saving(None, effects, deeds)? else { return Ok(()) };
        tracing::error!("{}", ControlError::Unwritable(trouble));
        let snapshot = self.records.snapshot().context("cannot read the store")?;
        let stored = self.cluster.rolled_back(snapshot, self.now);
        let ahead = std::mem::replace(&mut self.cluster, stored);
        while self.try_saving(Some(&ahead), effects, deeds)?.is_some() {
            let since = Instant::now();
            while let Some(wait) = self.tick.checked_sub(since.elapsed()) {
                self.receive(wait)?;
                self.answer_queries();
            }
        }
        self.cluster = ahead;
        tracing::info!("the store can be written again");
        Ok(())
    }

    /// Returns and publishes the trouble, if it is one that may pass. `ahead` stands in for the loop's own cluster.
    fn try_saving(
        &mut self,
        ahead: Option<&Cluster>,
        effects: &Effects,
        deeds: &[AuditEntry],
    ) -> anyhow::Result<Option<String>> {
        let trouble = match self.records.save(ahead.unwrap_or(&self.cluster), &effects.changed, deeds) {
            Ok(()) => None,
            Err(error) if error.trouble == Trouble::Full => Some(error.to_string()),
            Err(error) => return Err(error).context("cannot write to the store"),
        };
        self.trouble.send_replace(trouble.clone());
        Ok(trouble)
    }

    fn carry_out(&mut self, effects: Effects) {
        let cluster = &mut self.cluster;
        effects.demand.into_iter().for_each(|placeholders| self.launcher.show_demand(placeholders));
        for action in effects.actions {
            match action {
                Action::Launch(id) => {
                    if let (Some(app), Ok(container)) = (cluster.app(id.app), cluster.live_container(id)) {
                        tracing::debug!(container = %id, node = %container.node, "launching");
                        self.launcher.launch(app, container);
                    }
                }
                Action::Remove(id, node) => self.launcher.remove(id, &node),
            }
        }
        for (name, node) in effects.changed.nodes.iter().filter_map(|name| Some((name, cluster.node(name)?))) {
            tracing::info!(node = %name, lost = node.record.lost, capacity = %node.record.capacity, "node changed");
        }
        for id in effects.changed.containers {
            self.signals.notify(&Topic::Container(id));
        }
        for name in effects.changed.schedules.into_keys() {
            if cluster.timetable().schedules().get(&name).is_some_and(|schedule| schedule.ready().next().is_some()) {
                self.signals.notify(&Topic::ReadyRuns);
            }
            self.signals.notify(&Topic::Schedule(name));
        }
        for id in effects.changed.apps {
            if cluster.app(id).is_some_and(|app| app.state().is_final() && app.spec().webhook.is_some()) {
                self.signals.notify(&Topic::Deliveries);
            }
            cluster.forget_if_ended(id);
            self.signals.notify(&Topic::App(id));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stokehold_manager_core::App;
    use stokehold_protocol::{ContainerId, NodeState};

    use super::*;
    use crate::control::Command;

    struct Nowhere;

    impl Launcher for Nowhere {
        fn launch(&self, _: &App, _: &stokehold_manager_core::Container) {}
        fn remove(&self, _: ContainerId, _: &stokehold_protocol::NodeName) {}
    }

    #[tokio::test]
    async fn slow_reads_do_not_put_off_a_time_out() {
        let folder = tempfile::tempdir().unwrap();
        let rules = Rules { heartbeat: Duration::from_secs(2), ..crate::config::Config::default().rules().unwrap() };
        let store =
            crate::store::folder::open(stokehold_folders::DataFolder::lock(folder.path()).unwrap().into()).unwrap();
        let (control, _running) = start(store.records, rules, Arc::new(Nowhere), Telemetry::default()).unwrap();
        let report = json!({
            "identity": "", "host": "", "agentUrl": "", "platform": stokehold_protocol::Platform::current(),
            "capacity": {"cpu": 1, "memory": "1Gi"}, "limitsEnforced": true, "containers": [], "ended": [], "wait": false,
        });
        let (name, report) = ("node".parse().unwrap(), serde_json::from_value(report).unwrap());
        control.change(Command::ReportNode(name, report)).await.unwrap();
        let slow_read = || async {
            let (_, nodes) = tokio::try_join!(control.ask(Query::Dawdle), control.nodes(None, 1))?;
            Ok::<_, ControlError>(nodes.iter().all(|node| node.state == NodeState::Lost))
        };
        for _ in 0..10 {
            if futures_util::future::try_join_all((0..30).map(|_| slow_read())).await.unwrap().contains(&true) {
                return;
            }
        }
        panic!("the silent node was never lost");
    }
}
