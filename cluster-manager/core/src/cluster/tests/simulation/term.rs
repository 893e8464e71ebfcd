//! One manager's time as the leader, or as one that believes it leads, and the epoch checks on what it sends.

use super::*;

/// Which of the checks of the epoch the managers make.
#[derive(Debug, Clone, Copy)]
pub struct Checks {
    /// In the transaction of each commit.
    pub writes: bool,
    /// After a reply is made, and before it leaves.
    pub replies: bool,
    /// After an unwanted pod is seen, and before it is deleted.
    pub deletions: bool,
}

impl Checks {
    pub const ALL: Self = Self { writes: true, replies: true, deletions: true };
}

/// What a manager sends out.
pub enum Output {
    Reply(Reply),
    Launch(ContainerId, usize),
    Delete(Pod),
}

pub struct Term {
    pub epoch: u64,
    pub began: Time,
    checks: Checks,
    /// The containers that its launcher was told should exist, with their nodes.
    wanted: BTreeMap<ContainerId, usize>,
    /// What may leave only once the epoch is confirmed.
    unconfirmed: Vec<Output>,
    /// What may leave now.
    pub outbox: Vec<Output>,
}

impl Term {
    pub fn new(epoch: u64, began: Time, checks: Checks) -> Self {
        Self { epoch, began, checks, wanted: BTreeMap::new(), unconfirmed: Vec::new(), outbox: Vec::new() }
    }

    /// Follows a turn whose changes, if it had any, are stored. A launch needs no further check.
    pub fn carry_out(&mut self, cluster: &Cluster, actions: Vec<Action>, replies: Vec<Reply>) {
        for action in actions {
            match action {
                Action::Launch(id) => {
                    let node = node_of(cluster, id);
                    self.wanted.insert(id, node);
                    self.outbox.push(Output::Launch(id, node));
                }
                Action::Remove(id, _) => drop(self.wanted.remove(&id)),
            }
        }
        for mut reply in replies {
            if let Reply::Orders { node, containers, .. } = &mut reply {
                containers.extend(self.wanted.iter().filter(|(_, on)| *on == node).map(|(id, _)| *id));
            }
            let queue = if self.checks.replies { &mut self.unconfirmed } else { &mut self.outbox };
            queue.push(Output::Reply(reply));
        }
    }

    /// Looks for pods that it does not want.
    pub fn sweep(&mut self, pods: &Pods) {
        let queue = if self.checks.deletions { &mut self.unconfirmed } else { &mut self.outbox };
        queue.extend(pods.list().filter(|pod| !self.wanted.contains_key(&pod.id)).map(Output::Delete));
    }

    /// Asks the database for its epoch, if anything waits for that. `stored` is `None` while the database is away.
    pub fn confirm(&mut self, stored: Option<u64>) -> Result<(), Fenced> {
        if !self.unconfirmed.is_empty() && stored != Some(self.epoch) {
            return Err(Fenced);
        }
        self.outbox.append(&mut self.unconfirmed);
        Ok(())
    }
}
