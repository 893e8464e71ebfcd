//! The manager, as the driver's allocation sees it: wishes go out, and grants come back late or not at all.

use stokehold_protocol::{
    AppId, ContainerId, ContainerState, ExecutorExit, Exit, ExitCause, Grant, GrantedExecutor, KeeperAddress, NodeName,
    Notice, NoticeCause, Pin, Span, Wish,
};

use super::executor::Executor;
use super::world::{Happening, NODES, TIMEOUT};
use super::*;
use crate::allocation::{MAX_NO_SHOWS, Verdict};
use crate::event_loop::Event;

/// How an executor that has been started fails to register.
#[derive(Clone, Copy)]
pub enum NoShow {
    Hangs,
    CannotReachItsDriver,
}

#[derive(Default)]
pub struct Manager {
    /// Until then a proxy answers in its place, before or after passing the wish on.
    pub hidden_until: Duration,
    /// What becomes of the next executors.
    pub no_shows: Vec<NoShow>,
    started_in_vain: u32,
    wish: Wish,
    exits: BTreeMap<ExecutorId, Exit>,
    /// Whether the driver's last grant is out of date, and whether it is asking.
    has_news: bool,
    is_asked: bool,
}

pub fn container(executor: ExecutorId) -> ContainerId {
    ContainerId { app: AppId(1), attempt: 1, index: executor.0 as u32 }
}

fn name(node: NodeId) -> NodeName {
    format!("n{node}").parse().unwrap()
}

impl World {
    /// The driver's side of its long poll.
    pub fn ask_if_needed(&mut self) {
        self.allocation.set_backlog(self.driver.event_loop.tasks.backlog());
        let has_changed = self.allocation.wish().sequence != self.manager.wish.sequence;
        if !self.manager.is_asked && (has_changed || self.manager.has_news) {
            self.manager.is_asked = true;
            let delay = self.latency();
            self.after(delay, Happening::WishArrives(self.allocation.wish().clone()));
        }
    }

    pub fn hear_wish(&mut self, wish: Wish) {
        let (sequence, hidden_for) = (wish.sequence, self.manager.hidden_until.saturating_sub(self.now()));
        if hidden_for.is_zero() || self.rng.bool() {
            self.manager.exits.retain(|id, _| !wish.acknowledge.contains(&container(*id)));
            for id in wish.release.iter().map(|id| ExecutorId(id.index.into())) {
                self.kill(id, ExitCause::Stopped);
            }
            self.manager.wish = wish;
            self.start_executors();
        }
        self.manager.has_news = false;
        let (grant, delay) = (hidden_for.is_zero().then(|| self.grant()), self.latency() + hidden_for / 2);
        self.after(delay, Happening::ReplyArrives(sequence, grant));
    }

    /// A reply is dropped if it is somebody else's, or if the wish has changed meanwhile.
    pub fn hear_reply(&mut self, sequence: u64, grant: Option<Grant>) {
        self.manager.is_asked = false;
        match grant.filter(|_| sequence == self.allocation.wish().sequence) {
            Some(grant) => {
                let verdicts = self.allocation.granted(grant, self.driver.now);
                self.announce(verdicts);
            }
            None => self.manager.has_news = true,
        }
    }

    pub fn announce(&mut self, verdicts: impl IntoIterator<Item = Verdict>) {
        for verdict in verdicts {
            if matches!(verdict, Verdict::NoExecutors(_)) {
                let is_healthy = |executor: &Executor| executor.has_joined && executor.is_reachable();
                let is_there = |(id, it)| is_healthy(it) && !self.allocation.wish().release.contains(&container(id));
                assert!(
                    !self.executors.iter().map(|(id, it)| (*id, it)).any(is_there),
                    "it gave up beside a healthy one"
                );
                assert!(self.manager.started_in_vain >= MAX_NO_SHOWS, "it gave up too soon");
            }
            self.driver.tell(verdict.into());
        }
    }

    fn grant(&self) -> Grant {
        let live = self.executors.iter().filter(|(_, executor)| !executor.is_known_dead).map(|(&id, executor)| {
            let keeper = name(executor.notice.unwrap_or(executor.node));
            GrantedExecutor {
                id: container(id),
                group: String::new(),
                node: name(executor.node),
                resources: Default::default(),
                state: if executor.has_started { ContainerState::Running } else { ContainerState::Starting },
                notice: executor.notice.map(|_| Notice { cause: NoticeCause::Drained, grace: Span(TIMEOUT) }),
                keepers: vec![KeeperAddress {
                    host: keeper.to_string(),
                    node: keeper,
                    port: 1,
                    key: Some(Pin([0; 32])),
                }],
            }
        });
        let exits = self.manager.exits.iter().map(|(id, exit)| {
            let (node, exit) = (name(self.executors[id].node), exit.clone());
            ExecutorExit { id: container(*id), group: String::new(), node, exit }
        });
        Grant { version: String::new(), executors: live.collect(), exits: exits.collect() }
    }

    /// Follows any change on the manager's side.
    pub fn start_executors(&mut self) {
        self.manager.has_news = true;
        let Some(group) = self.manager.wish.groups.first().cloned() else { return };
        let staying = self.executors.values().filter(|it| !it.is_known_dead && it.notice.is_none()).count();
        for _ in staying..group.count as usize {
            let (id, first) = (ExecutorId(self.executors.len() as u64), self.rng.u64(..NODES));
            let nodes = (first..first + NODES).map(|node| NodeId(node % NODES));
            let node = nodes.min_by_key(|node| group.avoided_nodes.contains(&name(*node))).unwrap();
            self.executors.insert(id, Executor::new(self.limits.slots_per_executor, node));
            let delay = self.latency() * 10;
            self.after(delay, Happening::Starts(id));
        }
    }

    pub fn start_program(&mut self, id: ExecutorId) {
        (self.executor(id).has_started, self.manager.has_news) = (true, true);
        let (no_show, delay) = (self.manager.no_shows.pop(), self.latency());
        self.manager.started_in_vain += u32::from(no_show.is_some());
        match no_show {
            None => self.after(delay, Happening::Dials(id)),
            Some(NoShow::Hangs) => {}
            Some(NoShow::CannotReachItsDriver) => self.after(TIMEOUT, Happening::Dies(id, ExitCause::Exited)),
        }
    }

    /// False if the driver will not have it.
    pub fn register(&mut self, id: ExecutorId) -> bool {
        let Some((node, standing)) = self.allocation.register(container(id), name(self.executors[&id].node)) else {
            return false;
        };
        self.executor(id).has_joined = true;
        self.driver.link(Host { executor: id, node }, self.limits.slots_per_executor);
        self.driver.tell(Event::StandingChanged(id, standing));
        true
    }

    pub fn note_exit(&mut self, id: ExecutorId, cause: ExitCause) {
        self.executor(id).is_known_dead = true;
        self.manager.exits.insert(id, Exit::new(cause, "ended"));
        self.start_executors();
    }
}
