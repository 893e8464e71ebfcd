//! The same clusters with two managers on one database, of which one may lead on from a stale view.
//!
//! The standby takes over at any moment. The manager that it deposes is not told. That one may freeze, and then hears
//! messages, fires timers and looks at pods until a check of its epoch fails. Whatever a manager has sent may arrive
//! late. The database restarts, sometimes between storing a commit and saying so.

use super::*;

/// A manager that has lost the lease, and does not know.
struct Deposed {
    cluster: Cluster,
    term: Term,
    frozen_until: u64,
    /// How many of eight messages still go to it.
    share: u8,
    inbox: Vec<Envelope>,
    last_turn: Time,
}

pub struct TwoManagers {
    /// Its `world` has the store, and the cluster of the manager that took the lease last.
    sim: Simulation,
    /// Chance for all that only a run with two managers has.
    rng: Rng,
    checks: Checks,
    /// The term of the manager that took the lease last, until that one knows it is over.
    leader: Option<Term>,
    deposed: Option<Deposed>,
    database_away_until: u64,
    /// Whether the database will restart just after the leader's next commit has landed.
    loses_next_commit_reply: bool,
    /// A run has pods, or else its agents take orders.
    pods: Option<Pods>,
    agents: [Agent; NODES],
    /// What has left a manager, with the tick in which it arrives.
    under_way: Vec<(u64, Output)>,
    audit: Audit,
}

impl TwoManagers {
    pub fn new(seed: u64, checks: Checks) -> Self {
        let mut sim = Simulation { has_standby: true, ..Simulation::mischievous(seed) };
        sim.world.store.lets_any_epoch_write = !checks.writes;
        let mut rng = Rng::with_seed(seed.rotate_left(32) ^ 0x5eed);
        Self {
            sim,
            pods: rng.bool().then(Pods::default),
            rng,
            checks,
            leader: None,
            deposed: None,
            database_away_until: 0,
            loses_next_commit_reply: false,
            agents: Default::default(),
            under_way: Vec::new(),
            audit: Audit::default(),
        }
    }

    pub fn run(mut self) {
        while !self.sim.is_over() {
            if self.sim.tick < STORMY_TICKS {
                self.sim.disturb();
                self.sim.do_mischief();
                self.follow_leaders_turn(Vec::new());
                self.disturb();
            }
            self.report_nodes();
            self.sim.supervise();
            let due = self.sim.take_due();
            let due = self.divert(due);
            self.run_leader(due);
            self.run_deposed();
            self.land();
            self.check_store();
            self.sim.end_tick();
        }
        self.sim.check_results();
    }

    /// True one time in so many, until the storm ends.
    fn happens(&mut self, one_in: u8) -> bool {
        self.sim.tick < STORMY_TICKS && self.rng.u8(..one_in) == 0
    }

    fn disturb(&mut self) {
        let number = self.rng.usize(..NODES);
        match self.rng.u8(..80) {
            0 => self.restart_database(),
            1..3 => self.loses_next_commit_reply = true,
            3 if self.pods.is_none() => self.agents[number].reboot(&mut self.sim, number),
            _ => {}
        }
    }

    /// The leader's term ends with its session. A deposed manager finds out only when it next needs the database.
    fn restart_database(&mut self) {
        self.check_store();
        self.leader = None;
        self.database_away_until = self.database_away_until.max(self.sim.tick + self.rng.u64(1..15));
        self.sim.manager_away_until = self.sim.manager_away_until.max(self.database_away_until);
    }

    fn stored_epoch(&self) -> Option<u64> {
        (self.sim.tick >= self.database_away_until).then_some(self.sim.world.store.epoch)
    }

    fn check_store(&mut self) {
        self.audit.check(&self.sim.world, self.leader.as_ref().map(|term| term.began));
    }

    fn report_nodes(&mut self) {
        for node in 0..NODES {
            let patience = if self.sim.tick < STORMY_TICKS { self.rng.u64(1..6) } else { 1 };
            let number = if self.pods.is_some() { Some(0) } else { self.agents[node].report(self.sim.tick, patience) };
            number.into_iter().for_each(|number| self.sim.report_node(node, number));
        }
    }

    /// Gives the deposed manager its share of the messages, and returns the rest.
    fn divert(&mut self, mut due: Vec<Envelope>) -> Vec<Envelope> {
        self.rng.shuffle(&mut due);
        if let Some(deposed) = self.deposed.as_mut().filter(|_| self.sim.tick < STORMY_TICKS) {
            deposed.inbox.extend(due.extract_if(.., |_| self.rng.u8(..8) < deposed.share));
        }
        due
    }

    /// A manager that stands by takes the lease. If the last leader `lives_on`, it keeps all that it had in memory.
    fn take_over(&mut self, lives_on: bool) {
        self.check_store();
        let (cluster, now) = (self.sim.world.take_over(), self.sim.world.now);
        let last = self.leader.replace(Term::new(self.sim.world.epoch, now, self.checks));
        if let Some(term) = last.filter(|_| lives_on) {
            let frozen_until = self.sim.tick + if self.rng.bool() { self.rng.u64(1..15) } else { 0 };
            let share = self.rng.u8(..5);
            self.deposed = Some(Deposed { cluster, term, frozen_until, share, inbox: Vec::new(), last_turn: now });
        }
        self.sim.world.allow(self.sim.namespace.clone());
        self.follow_leaders_turn(Vec::new());
    }

    fn maybe_take_over(&mut self) {
        if self.deposed.is_none() && self.happens(16) {
            self.take_over(true);
        }
    }

    fn run_leader(&mut self, due: Vec<Envelope>) {
        if self.sim.tick < self.sim.manager_away_until {
            return;
        }
        if self.sim.tick == self.sim.manager_away_until {
            // A leader that was away had crashed, or else was frozen until its lease ran out.
            let lives_on = self.deposed.is_none() && self.rng.bool();
            self.take_over(lives_on);
        }
        for batch in due.chunks(self.rng.usize(4..40)).chain([&[][..]]) {
            self.maybe_take_over();
            let commits = self.sim.world.store.commits;
            let replies = self.sim.world.step(|cluster, now| hear_all(cluster, batch, &self.sim.cores, now));
            if self.sim.world.store.commits > commits && std::mem::take(&mut self.loses_next_commit_reply) {
                self.sim.world.actions.clear();
                return self.restart_database();
            }
            self.follow_leaders_turn(replies);
            if self.rng.bool() {
                self.confirm_leader();
            }
        }
        if let (Some(term), Some(pods)) = (&mut self.leader, &self.pods) {
            term.sweep(pods);
        }
        self.maybe_take_over();
        if !self.happens(8) {
            self.confirm_leader();
        }
        self.sim.check_views_at_times();
    }

    fn follow_leaders_turn(&mut self, replies: Vec<Reply>) {
        let actions = std::mem::take(&mut self.sim.world.actions);
        let Some(term) = &mut self.leader else { return };
        term.carry_out(&self.sim.world, actions, replies);
        let outbox = std::mem::take(&mut term.outbox);
        self.dispatch(outbox);
    }

    fn confirm_leader(&mut self) {
        let stored = self.stored_epoch();
        let term = self.leader.as_mut().unwrap();
        term.confirm(stored).unwrap();
        let outbox = std::mem::take(&mut term.outbox);
        self.dispatch(outbox);
    }

    fn run_deposed(&mut self) {
        let Some(mut deposed) = self.deposed.take_if(|deposed| self.sim.tick >= deposed.frozen_until) else { return };
        let outcome = self.lead_on(&mut deposed);
        self.dispatch(std::mem::take(&mut deposed.term.outbox));
        self.deposed = outcome.is_ok().then_some(deposed);
    }

    /// A tick of the deposed manager, which does what a leader does until it is fenced.
    fn lead_on(&mut self, deposed: &mut Deposed) -> Result<(), Fenced> {
        let Deposed { cluster, term, inbox, last_turn, .. } = deposed;
        let (now, stored) = (self.sim.world.now, self.stored_epoch());
        let pause = now.since(std::mem::replace(last_turn, now));
        // It does not notice a freeze that begins after it has looked at the clock.
        if pause > Duration::from_secs(TICK) && self.rng.bool() {
            cluster.at(now).allow_for_pause(pause);
        }
        self.pods.iter().for_each(|pods| term.sweep(pods));
        for batch in std::mem::take(inbox).chunks(self.rng.usize(1..6)).chain([&[][..]]) {
            let replies = hear_all(cluster, batch, &self.sim.cores, now);
            let effects = cluster.advance(now);
            if stored.is_none() && !is_nothing(&effects.changed) {
                return Err(Fenced);
            }
            self.sim.world.store.commit(term.epoch, cluster, effects.changed)?;
            term.carry_out(cluster, effects.actions, replies);
            if self.rng.u8(..4) == 0 {
                term.confirm(stored)?;
            }
        }
        if self.rng.bool() { term.confirm(stored) } else { Ok(()) }
    }

    fn dispatch(&mut self, outbox: Vec<Output>) {
        for output in outbox {
            let longest = if matches!(output, Output::Reply(_)) { 12 } else { 30 };
            let delay = if self.happens(8) { self.rng.u64(1..longest) } else { 0 };
            self.under_way.push((self.sim.tick + delay, output));
        }
    }

    /// What the managers sent reaches its supervisor, its client, its agent or Kubernetes.
    fn land(&mut self) {
        let (tick, sim) = (self.sim.tick, &mut self.sim);
        let mut due: Vec<_> = self.under_way.extract_if(.., |(arrival, _)| *arrival <= tick).collect();
        self.rng.shuffle(&mut due);
        for (_, output) in due {
            match (output, &mut self.pods) {
                (Output::Launch(id, node), Some(pods)) => pods.create(sim, id, node),
                (Output::Delete(pod), Some(pods)) => pods.delete(sim, pod),
                (Output::Launch(..) | Output::Delete(_), None) => {}
                (Output::Reply(Reply::Orders { node, number, containers }), None) => {
                    self.agents[node].obey(sim, node, number, containers);
                }
                (Output::Reply(reply), _) => {
                    if let Reply::Accepted { id, key, .. } = &reply {
                        self.audit.acknowledge(*id, key.clone());
                    }
                    sim.receive(reply);
                }
            }
        }
    }
}
