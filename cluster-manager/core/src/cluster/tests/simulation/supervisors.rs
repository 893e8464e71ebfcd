//! Supervisors, and the drivers and executors that they run.

use stokehold_protocol::ClientError;

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Claiming,
    /// With the work that a driver has left.
    Running(u32),
    /// An executor that does no work, with the ticks until it exits, if it ever does.
    Sick(Option<u32>),
    Reporting(i32),
    Gone,
}

pub struct Supervisor {
    pub id: ContainerId,
    pub node: usize,
    pub stage: Stage,
}

impl Simulation {
    /// Starts a container's supervisor, and now and then a second one.
    pub fn launch(&mut self, id: ContainerId, node: usize) {
        for _ in 0..1 + u8::from(self.rng.u8(..8) == 0) {
            self.supervisors.push(Supervisor { id, node, stage: Stage::Claiming });
        }
    }

    pub fn crash(&mut self, node: usize) {
        self.supervisors.iter_mut().filter(|own| own.node == node).for_each(|own| own.stage = Stage::Gone);
    }

    /// Every supervisor and driver does what it would do in one tick.
    pub fn supervise(&mut self) {
        for at in 0..self.supervisors.len() {
            let Supervisor { id, node, stage } = self.supervisors[at];
            match stage {
                Stage::Claiming => self.send(node, Message::Claim(id, at)),
                Stage::Running(work) => {
                    self.send(node, Message::Heartbeat(id, at));
                    if self.is_driver(id) {
                        self.drive(at, work);
                    }
                }
                Stage::Sick(Some(0)) => self.supervisors[at].stage = Stage::Reporting(1),
                Stage::Sick(left) => {
                    self.supervisors[at].stage = Stage::Sick(left.map(|left| left - 1));
                    self.send(node, Message::Heartbeat(id, at));
                }
                Stage::Reporting(code) => self.send(node, Message::Exit(id, at, code)),
                Stage::Gone => {}
            }
        }
    }

    /// The worst kind of driver: it gets nothing done unless it has its whole minimum.
    fn drive(&mut self, at: usize, work: u32) {
        let Supervisor { id, node, .. } = self.supervisors[at];
        let Ok(grant) = self.world.grant(id) else { return };
        let least = self.world.books[id.app].spec().executors.reserved();
        let stage_of = |id| self.supervisors.iter().find(|own| own.id == id && matches!(own.stage, Stage::Sick(_)));
        let sick: BTreeMap<_, _> = grant.executors.iter().filter_map(|e| Some((e.id, stage_of(e.id)?.stage))).collect();
        let working = grant.executors.iter().filter(|e| e.state == stokehold_protocol::ContainerState::Running);
        let working = working.filter(|executor| !sick.contains_key(&executor.id));
        if work == 0 {
            let code = i32::from(self.rng.u8(..8) == 0);
            self.runs.insert(id, Some(code));
            self.supervisors[at].stage = Stage::Reporting(code);
        } else if working.count() >= least as usize {
            self.supervisors[at].stage = Stage::Running(work - 1);
        }
        let is_unwanted = |id, notice: bool| notice || sick.get(&id) == Some(&Stage::Sick(None));
        let release = grant.executors.iter().filter(|e| is_unwanted(e.id, e.notice.is_some()) && self.rng.bool());
        let release = release.map(|executor| executor.id).collect();
        let (count, command) = (least + id.app.0 as u32 % 3 * 2, Some(vec!["work".to_owned().into()]));
        let groups = vec![ExecutorGroup { count, command, ..ExecutorGroup::default() }];
        let acknowledge = grant.exits.iter().map(|exit| exit.id).collect();
        self.send(node, Message::Wish(id, Wish { sequence: self.tick, groups, release, acknowledge, seen: None }));
    }

    pub fn receive(&mut self, reply: Reply) {
        match reply {
            Reply::Supervisor(at, next) => self.instruct(at, next),
            Reply::Accepted { outside_driver: Some(id), node, .. } => {
                self.start_program(id);
                self.supervisors.push(Supervisor { id, node, stage: Stage::Running(5) });
            }
            Reply::Accepted { .. } | Reply::Orders { .. } => {}
        }
    }

    /// A supervisor gets a reply, unless that is lost or a proxy answers instead.
    fn instruct(&mut self, at: usize, mut next: Stage) {
        if let Some(rng) = self.mischief.as_mut().filter(|_| self.tick < self.proxy_answers_until) {
            let status = rng.choice([200, 302, 401, 403, 404, 408, 410]).unwrap();
            if (ClientError::Foreign { status, message: String::new() }).is_transient() {
                return;
            }
            next = Stage::Gone;
            assert!(self.world.live_container(self.supervisors[at].id).is_err(), "a proxy ended a program");
        }
        let (is_lost, Supervisor { id, stage, .. }) = (self.is_unlucky(), &self.supervisors[at]);
        let (id, stage) = (*id, *stage);
        if next == Stage::Gone && stage != Stage::Gone {
            // It is right to refuse a supervisor whose container another one has claimed.
            let is_own = |container: &Container| {
                container.external || container.claim.as_ref().is_none_or(|nonce| *nonce == at.to_string())
            };
            assert!(!self.world.store.live_container(id).is_some_and(is_own), "a reply ended {id}, which is live");
        }
        self.supervisors[at].stage = match (stage, next) {
            _ if is_lost => stage,
            (Stage::Claiming, Stage::Running(_)) => {
                self.start_program(id);
                let sickness = if self.is_driver(id) { None } else { self.sicknesses.pop() };
                sickness.map_or(Stage::Running(self.rng.u32(1..8)), Stage::Sick)
            }
            (Stage::Running(_) | Stage::Sick(_), Stage::Reporting(_)) | (_, Stage::Gone) => next,
            _ => stage,
        };
    }

    fn start_program(&mut self, id: ContainerId) {
        assert!(self.runs.insert(id, None).is_none(), "{id} runs twice");
        let is_rival = |other: &Supervisor| {
            other.id.app == id.app && matches!(other.stage, Stage::Running(_)) && self.is_driver(other.id)
        };
        // With `rerunIfLost` the old driver may run on, but the manager no longer listens to it.
        let reruns = self.world.books[id.app].spec().rerun_if_lost == Some(true);
        let is_fenced = |one| reruns && self.world.live_container(one).is_err();
        let mut rivals =
            self.supervisors.iter().filter(|other| is_rival(other) && !is_fenced(other.id) && !is_fenced(id));
        assert!(!self.is_driver(id) || rivals.next().is_none(), "{} has two drivers", id.app);
    }
}
